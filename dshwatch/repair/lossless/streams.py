"""Makes a reply's recorded stream agree with it. What the model is shown never changes."""

from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Json, Line, as_object, objects_in
from dshwatch.formats.messages import call_blocks, message_of, pieces, streamed_blocks, with_attempts
from dshwatch.jsontext import whole_characters
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged, step_of
from dshwatch.repair.lossless.call_ids import set_identity, stream_copies

_CODE = Code.STREAM_MISMATCH


def _only_streamed(reply: Line, recorded: list[Line]) -> list[Json]:
    """The text and reasoning in a stream that its reply does not have."""
    said = [
        whole_characters(str(block.get("text"))) for block in objects_in(message_of(reply).get("content"))
    ]
    blocks = [
        {"type": "reasoning" if block.get("type") == "reasoning" else "text", "text": block["text"]}
        for block in streamed_blocks(recorded)
        if type(block.get("text")) is str and block["text"].strip()
    ]
    return [one for one in blocks if not any(whole_characters(one["text"]) in text for text in said)]


def _stream_of(blocks: list[Json], time: int) -> list[Json]:
    chunks = [
        chunk
        for index, block in enumerate(blocks)
        for chunk in (
            {"type": "block-start", "index": index, "blockType": block["type"]},
            {"type": f"{block['type']}-delta", "index": index, "text": block["text"]},
            {"type": "block-end", "index": index, "block": block},
        )
    ]
    return [{"type": "chunk", "time": time, "chunk": chunk} for chunk in chunks]


def cite_chunks(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for part, chunks in with_attempts(lines):
        if part[-1].number in case.flagged:
            seqs = [(chunk.seq or 0) + at for chunk in chunks for at in range(chunk.width)]
            part[-1].edit(Code.CHUNK_CITATIONS)["sourceEventSeqs"] = seqs
        yield from part


def follow_reply(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Not where the stream says more than the reply: that would be overwritten."""
    for part, chunks in with_attempts(lines):
        if (reply := part[-1]).number in case.flagged:
            recorded = [reply] if "stream" in reply.data else chunks
            if not _only_streamed(reply, recorded):
                _carry_over(reply, recorded)
        yield from part


def _carry_over(reply: Line, recorded: list[Line]) -> None:
    message, calls = message_of(reply), call_blocks(reply)
    if len(streams := stream_copies(recorded, _CODE)) == len(calls):
        for block, copies in zip(calls, streams, strict=True):
            set_identity(copies, block.get("id", ""), block.get("name"))
    ends = []
    for line, kind, piece in pieces(recorded):
        line.edit(_CODE)
        if kind == "block-end":
            ends.append(piece)
        elif kind == "usage":
            # Older releases cannot open a log in which this chunk has no counts.
            counts = {"inputTokens": 0, "outputTokens": 0} | as_object(piece.get("usage"))
            reply.edit(_CODE)
            piece["usage"] = reply.data.setdefault("usage", counts)
        elif kind == "finish" and "replayState" in (source := as_object(message.get("source"))):
            piece["replayState"] = source["replayState"]
        elif kind == "finish":
            piece.pop("replayState", None)
    if len(blocks := objects_in(message.get("content"))) == len(ends):
        for piece, block in zip(ends, blocks, strict=True):
            piece["block"] = block


def clear_stream(line: Line, reason: str) -> Iterator[Line]:
    """Text that only the stream had stays in the log as an attempt, which the model is not shown."""
    kept = _stream_of(_only_streamed(line, [line]), line.time)
    is_attempt = line.type == "assistant/attempt"
    line.edit(reason)
    line.data["stream"] = kept if is_attempt else []
    if kept and not is_attempt:
        yield Line.new("assistant/attempt", step_of(line) | {"stream": kept}, reason)


@each_flagged
def detach(line: Line, case: Case) -> Iterator[Line]:
    """The last resort: the reply stands without a stream, as one that a migration finds no chunks for."""
    code = case.flagged[line.number][0].code
    if case.traits.streams_as_rows:
        line.edit(code)["sourceEventSeqs"] = []
    else:
        yield from clear_stream(line, code)
