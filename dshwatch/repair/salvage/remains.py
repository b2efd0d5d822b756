"""The last steps of a salvage: what no lossless repair can place is kept as text, or set aside."""

from collections.abc import Iterable, Iterator

from dshwatch import jsontext
from dshwatch.check.rules.content import SENDABLE, SENDABLE_ELSEWHERE
from dshwatch.formats.lines import Json, Line, as_object, as_text, is_name, objects_in, text_blocks
from dshwatch.formats.messages import call_blocks, message_of, plain_text, result_body
from dshwatch.formats.rows import SURFACE_TYPES
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged, steps
from dshwatch.repair.salvage.holes import new_reply


def _note(line: Line, case: Case) -> Json:
    """The text of a message, as one that dshwatch passes on."""
    text = f"[Salvaged from a damaged {line.type} event]\n{plain_text(message_of(line).get('content'))}"
    content = text_blocks(jsontext.whole_characters(text))
    return case.own_message(case.derive("salvaged-", line.seq, line.type), content)


def announce_calls(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A call whose reply is gone still says what the model asked for."""
    for step in steps(lines):
        if any(line.number in case.flagged for line in step):
            made = [
                block.get("id")
                for line in step
                if line.type == "assistant/message"
                for block in call_blocks(line)
            ]
            calls = [
                line for line in step if line.type == "tool/call" and line.data.get("callId") not in made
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


def retell_halves(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """What a compaction left of a call or its results is replaced on the surface by its text."""
    start, end = ("start", "end") if case.version < 3 else ("startSeq", "endSeq")
    halves = {seq for _, seq in case.flagged.values()}
    notes = []
    for line in lines:
        if line.type in SURFACE_TYPES and line.seq in halves:
            operation = {"op": "replace", start: line.seq, end: line.seq}
            reason = "half of a compacted tool call, kept as text"
            notes.append(
                Line.new(
                    "user/message", _note(line, case), reason, surfaceOp=operation, sourceEventSeqs=[line.seq]
                )
            )
        yield line
    yield from notes


def describe_blocks(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A block that cannot be sent becomes text that says what it was."""
    missing = {f"sha256:{digest}" for digest in case.hints.missing_images}
    for line in lines:
        if line.number in case.flagged or (
            missing and b'"attachmentId"' in line.raw and line.type in SURFACE_TYPES
        ):
            messages = objects_in(line.data.get("inserted")) or [result_body(line)]
            for block in [block for message in messages for block in objects_in(message.get("content"))]:
                lost = str(as_object(block.get("attachment")).get("attachmentId")) in missing
                empty = block.get("type") in ("image", "file") and block.get("attachment") is None
                if lost or empty or block.get("type") not in SENDABLE.get(line.type, SENDABLE_ELSEWHERE):
                    text = "[An image that is no longer available]" if lost else as_text(block)
                    yield Line.loss(f"{'an image' if lost else 'the form of a block'} at seq {line.seq}")
                    line.edit(Code.CONTENT_UNSENDABLE)
                    block.clear()
                    block.update(type="text", text=text)
        yield line


def forget_fork(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line in lines:
        if not line.number:
            yield Line.loss("where the inherited part of this fork ends")
            header = line.edit(Code.FORK_INVALID)
            header.pop("seedLength", None)
            header.update({"isSeeded": False} if case.version > 1 else {})
        elif line.type == "session/end-seed":
            line.edit(Code.FORK_INVALID)["data"] = {}
        yield line


@each_flagged
def set_aside(line: Line, case: Case) -> None:
    code = case.flagged[line.number][0].code
    if not line.number:
        return
    # The harness writes its system prompt anew.
    if line.type == "system/message" or ("surfaceOp" not in line.row and line.type not in SURFACE_TYPES):
        line.mark("remove", code)
    elif (
        line.type == "user/message"
        and type(line.row.get("surfaceOp")) is dict
        and code != Code.PAYLOAD_INVALID
    ):
        row = line.edit(code)
        row.update(surfaceOp="append", data=line.data | {"source": case.plugin_source("dshwatch")})
        row.pop("sourceEventSeqs", None)
    elif plain_text(message_of(line).get("content")) and message_of(line) != (note := _note(line, case)):
        row = line.edit(f"{code}, kept as text")
        kept = {key: row.get(key) for key in ("seq", "time")}
        row.clear()
        row.update(type="user/message", **kept, data=note, surfaceOp="append")
    else:
        line.mark("remove", code)
