"""What can stand in for a missing or malformed member without a guess."""

from typing import Any

from dshwatch.check.deviations import value_at
from dshwatch.check.shapes.language import Path
from dshwatch.repair.lines import Case, Json, as_object, is_name, objects_in, text_blocks

Filling = tuple[Path, Any] | None
"""Where to put what. The place may lie around the member that deviates."""


def _envelope(row: Json, path: Path, seq: int) -> Filling:
    value = value_at(row, path)
    may_replace = row["type"] == "user/message" and "sourceEventSeqs" in row
    match path:
        case ("seq" | "seq0",):
            return path, seq
        case ("time" | "time0",):
            return path, round(value) if type(value) is float and abs(value) < 2**53 else 0
        case ("surfaceOp",) if value is None and not may_replace:
            return path, "append"
        case ("data",) if row["type"] in ("session/end-seed", "step/start", "step/end", "turn/start"):
            return path, {}
        case ("data", "turn" | "step") if not row["type"].startswith("compaction/"):
            return path, 1  # the repair of turns and steps then sets the right number
    return None


def _recorded_content(row: Json) -> list[Any]:
    """The blocks of a reply's stream, if they can be its content."""
    chunks = [as_object(record.get("chunk")) for record in objects_in(value_at(row, ("data", "stream")))]
    blocks = [chunk.get("block") for chunk in chunks if chunk.get("type") == "block-end"]
    content = value_at(row, ("data", "message", "content"))
    return blocks if type(content) is not list or len(content) == len(blocks) else []


def _message(row: Json, path: Path, case: Case) -> Filling:
    value = value_at(row, path)
    match row["type"], path:
        case _, (*_, "content" | "summary") if type(value) in (str, dict):
            return path, text_blocks(value) if type(value) is str else [value]
        case _, (*_, "content", int()) if type(value) is str:
            return path, text_blocks(value)[0]
        case _, ("data", "message", "content", *rest) if blocks := _recorded_content(row):
            return path, value_at(blocks, tuple(rest))
        case _, (*_, "usage", "inputTokens" | "outputTokens") if value is None:
            return path, 0
        case "tool/result", ("data", "message", "source"):
            return path, {"kind": "tool"}
        case "tool/result" | "assistant/message" as kind, ("data", "message", "source", "kind"):
            return path, "tool" if kind == "tool/result" else "model"
        case "system/message", ("data", "message", "source", *_):
            return path[:3], case.system_source()
    return None


def _bookkeeping(row: Json, path: Path, seq: int) -> Filling:
    """These say nothing to the model, so a neutral value will do."""
    value = value_at(row, path)
    match row["type"], path:
        case "turn/end", ("data", "reason", "reason"):
            return path, {"kind": value if is_name(value) else "legacy"}
        case "turn/end", ("data", "reason", "reason", *_):
            return path[:3], {"kind": "legacy"}
        case "turn/end", ("data", "reason", "error"):
            return path, {"message": value}
        case "turn/end", ("data", "reason", "error", "code" | "message"):
            return path, "UNKNOWN"
        case "request/header", ("data", "reason"):
            return path, "change"
        case "session/title", ("data", "messageSeqs", *_):
            return path[:2], [seq]  # the repair of titles then cites the right rows
        case "session/title", ("data", "source", *_):
            return path[:2], {"kind": "fallback" if row["data"].get("messageSeqs") else "user"}
    return None


def filling(row: Json, path: Path, case: Case, seq: int) -> Filling:
    return _envelope(row, path, seq) or _message(row, path, case) or _bookkeeping(row, path, seq)
