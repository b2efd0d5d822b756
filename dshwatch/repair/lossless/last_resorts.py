"""What still keeps every message, in its own role, once no repair can restore a row as it was meant."""

from collections.abc import Iterable, Iterator

from dshwatch.check.rules.content import SENDABLE, SENDABLE_ELSEWHERE
from dshwatch.formats.lines import Json, Line, as_object, as_text, is_name, objects_in, text_blocks
from dshwatch.formats.messages import call_blocks, message_of, plain_text, result_body
from dshwatch.formats.rows import format_of
from dshwatch.formats.surface import SHOWN_TYPES
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged, step_of, steps
from dshwatch.repair.lossless.fill_ins import requested

_STRICTEST = {"sandbox/mode": {"mode": "read-only"}, "approval/policy": {"policy": "ask"}}
"""Without such a row an earlier one would be in force again, and might allow more than the user wanted."""


def new_reply(content: list[Json], place: Line, case: Case, reason: str) -> Line:
    route = {key: requested(key, case, place.seq or 0) or "unknown" for key in ("provider", "model")}
    identity = case.derive("salvaged-", place.seq)
    message = {"id": identity, "role": "assistant", "content": content, "source": {"kind": "model", **route}}
    data = step_of(place) | {"message": message}
    if case.traits.streams_as_rows:
        return Line.new("assistant/message", data, reason, sourceEventSeqs=[], surfaceOp="append")
    return Line.new("assistant/message", data | {"stream": []}, reason, surfaceOp="append")


def announce_calls(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A call that is in no reply still says what was asked for."""
    for step in steps(lines):
        if any(line.number in case.flagged for line in step):
            replies = [line for line in step if line.type == "assistant/message"]
            made = {repr(block.get("id")) for reply in replies for block in call_blocks(reply)}
            calls = [
                one for one in step if one.type == "tool/call" and repr(one.data.get("callId")) not in made
            ]
            blocks = {
                call.data["callId"]: {"type": "tool-call", "id": call.data["callId"]}
                | {key: call.data[key] for key in ("name", "arguments")}
                for call in calls
                if all(is_name(call.data.get(key)) for key in ("callId", "name", "arguments"))
            }
            if blocks:
                reply = new_reply(list(blocks.values()), calls[0], case, "a reply recovered from its calls")
                step.insert(step.index(calls[0]), reply)
        yield from step


def blocks_of(line: Line) -> list[Json]:
    messages = objects_in(line.data.get("inserted")) or [result_body(line)]
    return [block for message in messages for block in objects_in(message.get("content"))]


def turn_into_text(block: Json, text: str) -> None:
    block.clear()
    block.update(type="text", text=text)


@each_flagged
def spell_out_blocks(line: Line, case: Case) -> None:
    """A block that cannot be sent becomes text that holds all of it."""
    for block in [] if case.newer else blocks_of(line):
        if block.get("type") not in SENDABLE.get(line.type, SENDABLE_ELSEWHERE):
            line.edit(Code.CONTENT_UNSENDABLE)
            turn_into_text(block, as_text(block))


def delivered(lines: Iterable[Line], case: Case) -> set[str]:
    return {repr(line.data.get("id")) for line in lines if line.type == "user/message"}


def _holds_only_copy(line: Line, case: Case) -> bool:
    """Whether it queues a message that never left the inbox."""
    queued = [one for one in objects_in(line.data.get("inserted")) if plain_text(one.get("content"))]
    return any(repr(message.get("id")) not in case.survey(delivered) for message in queued)


@each_flagged
def set_aside(line: Line, case: Case) -> None:
    """A row that holds no message goes to the audit record. A message only loses what it says of others."""
    code, kind = case.flagged[line.number][0].code, line.type
    if not line.number or not format_of(case.version).knows(kind) or _holds_only_copy(line, case):
        return
    if kind in _STRICTEST and line.data != _STRICTEST[kind]:
        line.edit(code)["data"] = dict(_STRICTEST[kind])
    elif kind == "system/message":
        _restate_prompt(line, case, code)
    elif kind not in SHOWN_TYPES or (kind == "developer/message" and not plain_text(message_of(line))):
        line.mark("remove", code)
    elif kind == "user/message" and code in (Code.SURFACE_INVALID, Code.COMPACTION_INVALID):
        row = line.edit(code)
        if as_object(line.data.get("source")).get("kind") != "user":
            row["data"] = line.data | {"source": case.plugin_source("dshwatch")}
        if code == Code.SURFACE_INVALID:
            _append(row)


def _append(row: Json) -> None:
    row["surfaceOp"] = "append"
    row.pop("sourceEventSeqs", None)


def _restate_prompt(line: Line, case: Case, code: Code) -> None:
    """Its text is all that matters, and the harness writes that anew at the next turn."""
    row, text = line.edit(code), plain_text(message_of(line).get("content"))
    message = case.system_message(case.derive("system-", line.seq), text_blocks(text) if text else [])
    place = {
        key: number if type(number) is int and number > 0 else 1 for key, number in step_of(line).items()
    }
    if code == Code.SURFACE_INVALID or line.data == place | {"message": message}:
        _append(row)
    row["data"] = place | {"message": message}
