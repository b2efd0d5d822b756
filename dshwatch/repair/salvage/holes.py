"""The first steps of a salvage: get past unreadable lines, choose between branches, and close the holes."""

import re
from collections.abc import Iterable, Iterator

from msgspec import UNSET

from dshwatch.formats.lines import CHUNK_TYPES, Json, Line, as_object, is_name, objects_in
from dshwatch.formats.messages import pieces
from dshwatch.formats.rows import header_deviations, parse_header
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case
from dshwatch.repair.lossless.evident import first_time
from dshwatch.repair.lossless.writers import runs
from dshwatch.text import plural

OTHER_BRANCH = "the shorter of two branches"
_CODE = Code.SEQ_GAP
_ROW_START = re.compile(rb'(?=\{"type":"[^"]{1,100}","seq0?":\d)')


def skip_unreadable(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Whole rows that were glued to a broken one are kept."""
    for line in lines:
        if not line.number or line.number not in case.flagged or is_name(line.row.get("type")):
            yield line
            continue
        if line.seq is not None and "surfaceOp" in line.row:
            line.edit(Code.ROW_UNREADABLE)["type"] = "untyped"  # a later round keeps its text
            yield line
            continue
        yield line.mark("remove", "an unreadable line")
        parts = (Line(part.rstrip() + b"\n") for part in _ROW_START.split(line.raw))
        yield from (part for part in parts if is_name(part.row.get("type")))


def rebuild_header(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    lines = iter(lines)
    first = next(lines, Line(b""))
    old = parse_header(first.raw)
    if not old and case.hints.cwd is UNSET:
        case.obstacles.add("nothing tells which folder the session worked in")
        yield first
    else:
        header = Line(b"").mark("change", "the header was rebuilt")
        header.row.update(
            type="session",
            version=case.version,
            id=case.session_id,
            createdAt=first_time(case),
            delegationDepth=0,
        )
        header.row.update({"isSeeded": False} if case.version > 1 else {})
        header.row.update({"cwd": cwd} if (cwd := case.hints.cwd) else {})
        unsound = {deviation.path[0] for deviation in header_deviations(old, case.version)}
        header.row.update({key: value for key, value in old.items() if key not in unsound})
        yield header
        if first.raw:
            yield first if first.seq is not None else first.mark("remove", Code.HEADER_INVALID)
    yield from lines


def keep_longer_branch(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Each run of seqs continues the branch that ends nearest before it, or else forks the latest."""
    branches: list[list[tuple[int, int, int]]] = [[]]
    """Each is pieces of runs: the first line of the run, and the seqs taken from it."""
    for run in case.ahead(runs):
        ends = [branch[-1][2] if branch else 0 for branch in branches]
        if run.seq in ends or run.seq > max(ends):
            at = ends.index(run.seq if run.seq in ends else max(ends))
            branch = branches.pop(at)
        else:
            parent = next(one for one in reversed(branches) if one[-1][2] > run.seq)
            branch = [(first, seq, min(end, run.seq)) for first, seq, end in parent if seq < run.seq]
        branch.append((run.first, run.seq, run.end))
        branches.append(branch)
    longest = max(reversed(branches), key=lambda branch: sum(end - seq for _, seq, end in branch))
    kept = {first: end for first, _, end in longest}
    starts = {first for branch in branches for first, _, _ in branch}
    end = 0
    for line in lines:
        end = kept.get(line.number, 0) if line.number in starts else end
        yield (
            line.mark("remove", OTHER_BRANCH) if line.number and (line.seq or 0) + line.width > end else line
        )


def _delivered(lines: Iterable[Line], case: Case) -> set[str]:
    return {repr(line.data.get("id")) for line in lines if line.type == "user/message"}


class _Prompts:
    """A prompt is written twice, to the inbox and to the surface, so one copy may outlive the other."""

    def __init__(self, case: Case) -> None:
        self._delivered = case.ahead(_delivered)
        self._inbox: dict[str, list[Json]] = {}
        self._claimed: list[Json] = []

    def _take_out(self, identity: object) -> Iterator[Line]:
        for target, queue in self._inbox.items():
            for at in [at for at, message in enumerate(queue) if message.get("id") == identity][:1]:
                del queue[at]
                splice = {"target": target, "start": at, "removedCount": 1, "inserted": []}
                yield Line.new("agent/inbox/spliced", splice, _CODE)

    def see(self, line: Line) -> Iterator[Line]:
        if line.type == "agent/inbox/spliced":
            data = line.data
            queue = self._inbox.setdefault(str(data.get("target")), [])
            start, count = data.get("start"), data.get("removedCount") or 0
            if type(start) is int is type(count):
                self._claimed += [] if data.get("outcome") else queue[start : start + count]
                queue[start : start + count] = objects_in(data.get("inserted"))
        elif line.type == "user/message":
            yield from self._take_out(line.data.get("id"))  # or it would be run again on resuming
        elif line.type == "turn/end":
            self._claimed = []

    def recover(self) -> Iterator[Line]:
        for message in [*self._claimed, *(one for queue in self._inbox.values() for one in queue)]:
            if repr(message.get("id")) not in self._delivered:
                yield from self._take_out(message.get("id"))
                yield Line.new(
                    "user/message", message, "a prompt recovered from the inbox", surfaceOp="append"
                )
        self._claimed = []


def new_reply(content: list[Json], place: Line, case: Case, reason: str) -> Line:
    source = {"kind": "model", "provider": "unknown", "model": "unknown"}
    message = {
        "id": case.derive("salvaged-", place.seq),
        "role": "assistant",
        "content": content,
        "source": source,
    }
    data = {"turn": place.data.get("turn"), "step": place.data.get("step"), "message": message}
    if case.version < 2:
        return Line.new("assistant/message", data, reason, sourceEventSeqs=[], surfaceOp="append")
    return Line.new("assistant/message", data | {"stream": []}, reason, surfaceOp="append")


def _reply_from(chunks: list[Line], case: Case) -> Iterator[Line]:
    blocks: dict[str, Json] = {}
    for _, kind, piece in pieces(chunks):
        index = repr(piece.get("index"))
        if kind == "block-end":
            blocks[index] = as_object(piece.get("block"))
        elif kind.startswith(("text-", "reasoning-")):
            block = blocks.setdefault(index, {"type": kind.partition("-")[0], "text": ""})
            block["text"] = str(block.get("text")) + "".join(
                map(str, piece.get("texts") or [piece.get("text", "")])
            )
    if blocks:
        yield new_reply(list(blocks.values()), chunks[-1], case, "a reply recovered from its chunks")


def close_holes(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    prompts, expected = _Prompts(case), 0
    chunks: list[Line] = []
    cut_off = False
    for line in lines:
        seq = line.seq if line.number else None
        if seq is not None and seq > expected:
            yield Line.loss(f"{plural(seq - expected, 'event')}, seqs {expected} to {seq - 1}")
            yield from prompts.recover()
            cut_off = True
        expected = expected if seq is None else seq + line.width
        is_chunk = line.type in CHUNK_TYPES
        same_step = bool(cut_off and chunks) and all(
            line.data.get(k) == chunks[-1].data.get(k) for k in ("turn", "step")
        )
        if cut_off and not (same_step and is_chunk):
            if not (same_step and line.type == "assistant/message"):
                yield from _reply_from(chunks, case)
            chunks, cut_off = [], False
        if is_chunk:
            chunks.append(line)
        else:
            chunks = []
        yield from prompts.see(line)
        yield line
