"""What can stand in for a missing or malformed member without a guess."""

import contextlib
import copy
from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from dshwatch.check.deviations import value_at
from dshwatch.formats.inbox import SPLICE
from dshwatch.formats.lines import Json, Line, as_object, as_text, is_name, objects_in, text_blocks
from dshwatch.formats.messages import pieces, plain_text, with_attempts
from dshwatch.formats.rows import format_of
from dshwatch.formats.shapes.language import Deviation, Path
from dshwatch.repair.engine.case import Case

Filling = tuple[Path, Any] | None
"""Where to put what. The place may lie around the member that deviates."""
_SETTLED = ("done", "complete", "cancelled", "canceled", "skipped")


def _count(value: Any) -> int:
    """A number that was written as a fraction or a string of digits. Otherwise 0."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if 0 <= float(value) < 2**53:
            return round(float(value))
    return 0


def milliseconds(value: Any) -> int:
    """A time, which may also have been written as an ISO date."""
    with contextlib.suppress(ValueError, OverflowError):
        if type(value) is str and "-" in value:
            moment = datetime.fromisoformat(value)
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
    return _count(value)


def is_newer(deviation: Deviation, case: Case) -> bool:
    """Whether it is no fault, but something that the release which wrote the log may know."""
    return case.newer and deviation.kind in ("extra", "unknown") and not deviation.code


def _envelope(row: Json, path: Path, version: int, seq: int) -> Filling:
    value = value_at(row, path)
    may_replace = row["type"] == "user/message" and "sourceEventSeqs" in row
    match path:
        case ("seq" | "seq0",):
            return path, seq
        case ("time" | "time0",):
            return path, milliseconds(value)
        case ("surfaceOp",) if value is None and not may_replace:
            return path, "append"
        case ("data",) if row["type"] in ("session/end-seed", "step/start", "step/end", "turn/start"):
            return path, {}
        case ("data",) if not format_of(version).knows(row["type"]):
            return path, {}
        case ("data", "turn" | "step") if not row["type"].startswith("compaction/"):
            return path, 1  # the repair of turns and steps then sets the right number
    return None


def _recorded_blocks(lines: Iterable[Line], case: Case) -> dict[int, list[Any]]:
    """By the seq of each flagged reply. Its stream lies in it, or in the rows before it."""
    return {
        case.flagged[reply.number][1]: [
            piece.get("block") for _, kind, piece in pieces(chunks or [reply]) if kind == "block-end"
        ]
        for part, chunks in with_attempts(lines)
        if (reply := part[-1]).number in case.flagged and reply.type == "assistant/message"
    }


def _recorded_content(row: Json, case: Case, seq: int) -> list[Any]:
    """The blocks of a reply's stream, if they can be its content."""
    is_reply = row["type"] == "assistant/message"
    blocks = copy.deepcopy(case.ahead(_recorded_blocks).get(seq, [])) if is_reply else []
    content = value_at(row, ("data", "message", "content"))
    return blocks if type(content) is not list or len(content) == len(blocks) else []


def _requests(lines: Iterable[Line], case: Case) -> list[tuple[int, Json]]:
    return [
        (line.seq or 0, as_object(value_at(line.data, ("header", "config"))))
        for line in lines
        if line.type == "request/header"
    ]


def requested(member: str, case: Case, seq: int) -> str | None:
    """The provider or model that the request before `seq` went to."""
    requests = case.survey(_requests)
    at = bisect_left(requests, seq, key=lambda request: request[0])
    name = requests[at - 1][1].get(member) if at else None
    return name if is_name(name) else None


def _damaged_prompts(lines: Iterable[Line], case: Case) -> set[str]:
    return {repr(line.data.get("id")) for line in lines if line.number in case.flagged}


def _queued_prompts(lines: Iterable[Line], case: Case) -> dict[str, Any]:
    wanted = case.ahead(_damaged_prompts)
    queued = (one for line in lines if line.type == SPLICE for one in objects_in(line.data.get("inserted")))
    return {
        repr(one["id"]): one.get("content") for one in queued if one.get("id") and repr(one["id"]) in wanted
    }


def _queued_content(row: Json, case: Case) -> list[Json]:
    """A prompt is written to the inbox first, so one that has lost its words has them there."""
    if plain_text(row["data"].get("content")):
        return []
    return copy.deepcopy(objects_in(case.ahead(_queued_prompts).get(repr(row["data"].get("id")))))


def _output_blocks(value: Any) -> list[Json]:
    """What a tool returned where blocks were due."""
    blocks, pending = list[Json](), [value]
    while pending:
        if type(value := pending.pop()) is list:
            pending += reversed(value)
        else:
            blocks += [value] if is_name(as_object(value).get("type")) else text_blocks(as_text(value))
    return blocks


def _message(row: Json, path: Path, case: Case, seq: int) -> Filling:
    value = value_at(row, path)
    match row["type"], path:
        case _, (*_, "arguments") if type(value) is dict:
            return path, as_text(value)
        case "tool/result", (*_, "text") if value is not None:
            return path, as_text(value)
        case "tool/result", (*_, "content") if value is not None and type(value) is not list:
            return path, _output_blocks(value)
        case "tool/result", (*_, "content", int()) if value is not None and type(value) is not dict:
            return path[:-1], _output_blocks(value_at(row, path[:-1]))
        case _, (*_, "content" | "summary") if type(value) in (str, dict):
            return path, text_blocks(value) if type(value) is str else [value]
        case _, (*_, "content", int()) if type(value) is str:
            return path, text_blocks(value)[0]
        case _, ("data", "message", "content", *rest) if blocks := _recorded_content(row, case, seq):
            return path, value_at(blocks, tuple(rest))
        case "user/message", ("data", "content", *_) if queued := _queued_content(row, case):
            return path[:2], queued
        case _, (*_, "usage", "inputTokens" | "outputTokens"):
            return path, _count(value)
        case _, (*_, "content") if type(said := value_at(row, (*path[:-1], "text"))) is str:
            others = {key: member for key, member in value_at(row, path[:-1]).items() if key != "text"}
            return path[:-1], others | {"content": text_blocks(said)}
        case _, ("data", "inserted", int()) if type(value) is str:
            return path, {"content": text_blocks(value), "source": case.plugin_source("dshwatch")}
        case _, ("data", "inserted", int()) if type(value) is not dict:
            return path[:2], [one for one in row["data"]["inserted"] if type(one) in (dict, str)]
        case _, ("data", "texts" | "args", int()):
            return path, ""
        case "tool/result", ("data", "message", "source"):
            return path, {"kind": "tool"}
        case "assistant/message", ("data", "message", "source"):
            return path, as_object(value) | {"kind": "model"}
        case "assistant/message", ("data", "message", "source", "provider" | "model" as member):
            return (path, asked) if (asked := requested(member, case, seq)) else None
        case "tool/result" | "assistant/message" as kind, ("data", "message", "source", "kind"):
            return path, "tool" if kind == "tool/result" else "model"
        case "system/message", ("data", "message", "source", *_):
            return path[:3], case.system_source()
    return None


def _bookkeeping(row: Json, path: Path, seq: int) -> Filling:
    """These say nothing to the model, so a neutral value will do."""
    value = value_at(row, path)
    match row["type"], path:
        case "turn/end", ("data", "reason") if type(value) is not dict:
            return path, {"kind": value if is_name(value) else "interrupted"}
        case "turn/end", ("data", "reason", "reason"):
            return path, {"kind": value if is_name(value) else "legacy"}
        case "turn/end", ("data", "reason", "reason", *_):
            return path[:3], {"kind": "legacy"}
        case "turn/end", ("data", "reason", "error"):
            return path, {"message": value}
        case "turn/end", ("data", "reason", "error", "code" | "message"):
            return path, "UNKNOWN"
        case "request/header", ("data", "header", "tools", int()) if value is None:
            return path[:3], [tool for tool in value_at(row, path[:3]) if tool is not None]
        case "request/header", ("data", "header", "tools", int(), "description"):
            return path, ""
        case "todo/write", ("data", "todos", int(), "status"):
            return path, "completed" if value in _SETTLED else "pending"
        case "command/run", ("data", "source", *_):
            return path[:2], {"kind": "user"}
        case "request/header", ("data", "reason"):
            return path, "change"
        case "session/title", ("data", "messageSeqs", *_):
            return path[:2], [seq]  # the repair of titles then cites the right rows
        case "session/title", ("data", "source", *_):
            return path[:2], {"kind": "fallback" if row["data"].get("messageSeqs") else "user"}
    return None


def filling(row: Json, path: Path, case: Case, seq: int) -> Filling:
    return (
        _envelope(row, path, case.version, seq)
        or _message(row, path, case, seq)
        or _bookkeeping(row, path, seq)
    )
