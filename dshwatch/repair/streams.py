"""Makes a reply's recorded stream agree with it. The reply, which the model is shown, never changes."""

from collections.abc import Iterable, Iterator

from dshwatch.repair.call_ids import set_identity, stream_copies
from dshwatch.repair.lines import Case, Json, Line, as_object, each_flagged, objects_in
from dshwatch.repair.messages import call_blocks, message_of, pieces, with_attempts

_CODE = "stream-mismatch"


def cite_chunks(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for part, chunks in with_attempts(lines):
        if part[-1].number in case.flagged:
            seqs = [(chunk.seq or 0) + at for chunk in chunks for at in range(chunk.width)]
            part[-1].edit("chunk-citations")["sourceEventSeqs"] = seqs
        yield from part


def _carry(holder: Json, name: str, reply: Json) -> None:
    if name in reply:
        holder[name] = reply[name]
    else:
        holder.pop(name, None)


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
                    _carry(piece, "usage", reply.data)
                elif kind == "finish":
                    _carry(piece, "replayState", as_object(message.get("source")))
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
