"""Makes a reply's recorded stream agree with it. What the model is shown never changes."""

from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Line, as_object, objects_in
from dshwatch.formats.messages import call_blocks, message_of, pieces, with_attempts
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged
from dshwatch.repair.lossless.call_ids import set_identity, stream_copies

_CODE = Code.STREAM_MISMATCH


def cite_chunks(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for part, chunks in with_attempts(lines):
        if part[-1].number in case.flagged:
            seqs = [(chunk.seq or 0) + at for chunk in chunks for at in range(chunk.width)]
            part[-1].edit(Code.CHUNK_CITATIONS)["sourceEventSeqs"] = seqs
        yield from part


def follow_reply(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for part, chunks in with_attempts(lines):
        if (reply := part[-1]).number in case.flagged:
            recorded = [reply] if "stream" in reply.data else chunks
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
                    piece["usage"] = reply.edit(_CODE)["data"].setdefault("usage", counts)
                elif kind == "finish" and "replayState" in (source := as_object(message.get("source"))):
                    piece["replayState"] = source["replayState"]
                elif kind == "finish":
                    piece.pop("replayState", None)
            if len(blocks := objects_in(message.get("content"))) == len(ends):
                for piece, block in zip(ends, blocks, strict=True):
                    piece["block"] = block
        yield from part


@each_flagged
def detach(line: Line, case: Case) -> None:
    """The last resort: the reply stands without a stream, as one that a migration finds no chunks for."""
    row = line.edit(case.flagged[line.number][0].code)
    if case.version < 2:
        row["sourceEventSeqs"] = []
    else:
        row["data"] = line.data | {"stream": []}
