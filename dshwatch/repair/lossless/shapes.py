"""Brings a row to the shape that its format accepts, wherever that takes no guess."""

from collections.abc import Iterator
from typing import Any

from dshwatch.check.deviations import problem_code, source_path, value_at
from dshwatch.formats.lines import CHUNK_TYPES, Json, Line, as_object, is_name
from dshwatch.formats.messages import result_body
from dshwatch.formats.rows import format_of
from dshwatch.formats.shapes.language import Deviation, List, Path
from dshwatch.formats.shapes.late_events import CATALOG_ENTRY
from dshwatch.formats.shapes.legacy import modernise
from dshwatch.formats.traits import Traits
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged
from dshwatch.repair.lossless.fill_ins import filling, is_newer
from dshwatch.repair.lossless.sources import mend_source
from dshwatch.repair.lossless.streams import clear_stream

BOOKKEEPING = (
    *CHUNK_TYPES,
    "approval/asked",
    "approval/decided",
    "assistant/attempt",
    "hook/invoked",
    "hook/result",
    "llm/retry",
    "llm/retry-started",
    "request/context",
    "session-log-deepseek/delivery-accepted",
    "session/title-llm-request",
    "web/deepseek-search-llm-request",
)
"""Rows that hold neither a message nor a setting, and go to the audit record if beyond mending."""
_FOR_THE_CALL_REPAIR = (Code.TOOL_CALL_ID_EMPTY, Code.TOOL_CALL_NAME_EMPTY)
_MEANINGFUL = (
    "toolFilter",
    "allow",
    "deny",
    "removedCount",
    "headerSeq",
    "persona",
    "system",
    "tools",
    "seedLength",
)
"""Optional members without which a row would say something else."""
_ROLES = {"assistant/message": "assistant", "system/message": "system", "developer/message": "developer"}
_MAX_PASSES = 8


def _deviations(row: Json, case: Case) -> list[Deviation]:
    version = case.version
    found = format_of(version).read(row)[1]
    if row["type"] == "subagent/catalog":
        CATALOG_ENTRY.read(row.get("data"), ("data",), found)
    elif row["type"] == "agent/inbox/spliced" and not case.traits.closed_payloads and not found:
        List(format_of(version).prompt).read(row["data"]["inserted"], ("data", "inserted"), found)
    return [one for one in found if one.code not in _FOR_THE_CALL_REPAIR and not is_newer(one, case)]


def _put(row: Json, path: Path, value: Any) -> bool:
    holder = value_at(row, path[:-1])
    if (type(holder), type(path[-1])) not in ((list, int), (dict, str)):
        return False
    holder[path[-1]] = value
    return True


def _remove(row: Json, path: Path) -> bool:
    return as_object(value_at(row, path[:-1])).pop(str(path[-1]), row) is not row


@each_flagged
def conform(line: Line, case: Case) -> Iterator[Line]:
    finding, seq = case.flagged[line.number]
    if not is_name(line.row.get("type")):
        return
    row = line.edit(finding.code)
    row.update(modernise(row, case.version, case.session_id))
    _respell(line, case.traits)
    for _ in range(_MAX_PASSES):
        found = _deviations(row, case)
        # What is missing first: an unexpected member may be where it went.
        urgent = [deviation for deviation in found if deviation.kind != "extra"] or found
        in_stream = [one for one in urgent if problem_code(row, one, case.version) == Code.STREAM_INVALID]
        rest = [one for one in urgent if problem_code(row, one, case.version) != Code.STREAM_INVALID]
        if [deviation for deviation in rest if _fix(row, deviation, case, seq)]:
            continue  # a stream goes last, as it may hold what the reply lacks
        if not in_stream:
            break
        yield from clear_stream(line, finding.code)
    if not _deviations(row, case):
        return
    if line.type in BOOKKEEPING or (line.type == "session/title" and not line.data.get("title")):
        line.rewrite(line.raw)
        line.mark("remove", finding.code)


def _respell(line: Line, traits: Traits) -> None:
    """What a plugin wrote in another format's spelling, and members that must agree with each other."""
    row, data, kind = line.row, line.data, line.type
    operation, message = as_object(row.get("surfaceOp")), as_object(data.get("message"))
    for spellings, new in zip((("start", "startSeq"), ("end", "endSeq")), traits.range_keys, strict=True):
        old = next(one for one in spellings if one != new)
        if old in operation and new not in operation:
            operation[new] = operation.pop(old)
    if kind == "user/message" and message and "content" not in data:
        row["data"] = message
    elif kind == "tool/result" and message:
        _respell_result(line, message, traits)
    elif kind == "request/header" and not traits.closed_payloads:
        for name, empty in (("tools", list[Any]()), ("adapterDefaults", {})):
            if as_object(data.get("header")).get(name) == empty:
                del data["header"][name]
    elif kind == "subagent/descriptor" and data.get("version") == 1:
        data.setdefault("mode", "continuable")
    elif kind in CHUNK_TYPES and type(data.get("dt")) is list and len(data["dt"]) != line.width - 1:
        data["dt"] = [0] * (line.width - 1)


def _respell_result(line: Line, message: Json, traits: Traits) -> None:
    body = result_body(line)
    if traits.result_is_message and body is not message and len(message["content"]) == 1:
        message.update({key: value for key, value in body.items() if key != "type"}, role="tool")
    elif not traits.result_is_message and body is message and "content" in message:
        call_id = message.pop("toolCallId", as_object(message.get("source")).get("callId"))
        failed = {"isError": message.pop("isError")} if "isError" in message else {}
        message["content"] = [
            {"type": "tool-result", "toolCallId": call_id, "content": message["content"], **failed}
        ]
    if line.data.get("error") is not None:
        result_body(line)["isError"] = True
    else:
        line.data.pop("error", None)


def _fix(row: Json, deviation: Deviation, case: Case, seq: int) -> bool:
    path, kind = deviation.path, row["type"]
    name, value, code = path[-1], value_at(row, path), problem_code(row, deviation, case.version)
    if deviation.kind == "extra":
        return _remove(row, path)
    if code in (Code.MESSAGE_INCOMPLETE, Code.INCOMPLETE_INSERTED):
        role = "tool" if kind == "tool/result" and case.traits.result_is_message else _ROLES.get(kind, "user")
        return _put(row, path, role if name == "role" else case.derive("restored-", seq, path))
    if code == Code.STALE_DESCRIPTOR:
        return value in (1, 2) and _put(row, path, 3)
    if deviation.optional == path and (name not in _MEANINGFUL or value is None):
        return _remove(row, path)
    if source := source_path(kind, path):
        return _put(row, source, mend_source(value_at(row, source), case))
    if found := filling(row, path, case, seq):
        return _put(row, *found)
    optional = deviation.optional
    return optional is not None and optional[-1] not in _MEANINGFUL and _remove(row, optional)
