"""The last steps of a salvage: a message that no repair can place is kept as a note, or set aside."""

from collections.abc import Iterable, Iterator

from dshwatch import jsontext
from dshwatch.formats.inbox import SPLICE
from dshwatch.formats.lines import Json, Line, as_object, as_text, objects_in, text_blocks
from dshwatch.formats.messages import message_of, plain_text
from dshwatch.formats.surface import SHOWN_TYPES, replacing
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged
from dshwatch.repair.engine.losses import Loss
from dshwatch.repair.lossless.last_resorts import blocks_of, turn_into_text


def _text_of(line: Line) -> str:
    messages = objects_in(line.data.get("inserted")) or [message_of(line)]
    return plain_text([message.get("content") for message in messages])


def _note(line: Line, case: Case) -> Json:
    """The text of a message, as one that dshwatch passes on."""
    text = f"[Salvaged from a damaged {line.type} event]\n{_text_of(line)}"
    content = text_blocks(jsontext.whole_characters(text))
    return case.own_message(case.derive("salvaged-", line.seq, line.type), content)


def retell_halves(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """What a compaction left of a call or its results is replaced on the surface by its text."""
    halves = {seq for _, seq in case.flagged.values()}
    notes = []
    for line in lines:
        if line.type in SHOWN_TYPES and (seq := line.seq) is not None and seq in halves:
            reason = "half of a compacted tool call, kept as text"
            notes.append(Line.new("user/message", _note(line, case), reason, **replacing([seq], case.traits)))
        yield line
    case.losses[Loss.RETOLD] += len(notes)
    yield from notes


def note_missing_images(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    missing = {f"sha256:{digest}" for digest in case.hints.missing_images}
    for line in lines:
        if line.number in case.flagged or (
            missing and line.type in SHOWN_TYPES and b'"attachmentId"' in line.raw
        ):
            for block in blocks_of(line):
                lost = str(as_object(block.get("attachment")).get("attachmentId")) in missing
                if lost or (block.get("type") in ("image", "file") and block.get("attachment") is None):
                    yield case.lose(Loss.IMAGE, f"an image or a file, in event {line.seq}")
                    line.edit(Code.CONTENT_UNSENDABLE)
                    turn_into_text(
                        block, "[An image that is no longer available]" if lost else as_text(block)
                    )
        yield line


@each_flagged
def retell(line: Line, case: Case) -> None:
    code = case.flagged[line.number][0].code
    if not line.number:
        return
    shown = line.type in (*SHOWN_TYPES, SPLICE) or "surfaceOp" in line.row
    already = str(message_of(line).get("id")).startswith("salvaged-") and line.type == "user/message"
    if shown and _text_of(line) and not already:
        case.losses[Loss.RETOLD] += 1
        row = {"type": "user/message", "seq": line.seq, "time": line.time, "data": _note(line, case)}
        line.edit(f"{code}, kept as text").clear()
        line.row.update(row, surfaceOp="append")
    else:
        case.losses[Loss.SET_ASIDE] += 1
        line.mark("remove", code)
