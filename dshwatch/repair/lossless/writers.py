"""Untangles two writers that used the same seqs, where one of them added nothing to the conversation."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from msgspec import Struct

from dshwatch.check.rules.base import digest
from dshwatch.formats.lines import Line, as_object
from dshwatch.formats.messages import is_closer
from dshwatch.formats.rows import format_of
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case

_REORDER_WINDOW = 1000
_ASIDES = (
    "agent-preset/selected",
    "approval/policy",
    "feedback/",
    "model/selection",
    "permission/preset",
    "sandbox/mode",
    "session/title",
)


class _Claim(Struct, gc=False):
    number: int
    seq: int
    end: int
    content: int
    yields: bool
    """It can give up its seq: it is synthetic, or an aside."""


class Run(Struct):
    """Lines whose seqs follow on from each other."""

    first: int
    seq: int
    end: int


def _is_synthetic(line: Line) -> bool:
    """What a harness writes on finding a log that it takes for crashed."""
    if line.type == "turn/end":
        return as_object(line.data.get("reason")).get("kind") == "interrupted"
    if line.type == "session/end-seed":
        return not line.data.get("inherited")
    return line.type == "step/end" or is_closer(line)


def _is_aside(line: Line, version: int) -> bool:
    """A title, a setting or a plugin's record, which says the same under any seq."""
    foreign = not format_of(version).knows(line.type)
    return "surfaceOp" not in line.row and (foreign or line.type.startswith(_ASIDES))


def runs(lines: Iterable[Line], case: Case) -> list[Run]:
    found: list[Run] = []
    for line in lines:
        if line.number and (seq := line.seq) is not None:
            if not found or found[-1].end != seq:
                found.append(Run(line.number, seq, seq))
            found[-1].end += line.width
    return found


def _contested(lines: Iterable[Line], case: Case) -> list[list[_Claim]]:
    """Per run, its rows whose seqs some other run has too."""
    all_runs = case.ahead(runs)
    overlaps: list[tuple[int, int]] = []
    highest = 0
    for run in all_runs:
        if run.seq < highest:
            overlaps.append((run.seq, highest))
        highest = max(highest, run.end)
    overlaps.sort()
    merged: list[list[int]] = []
    for start, end in overlaps:
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    starts = {run.first for run in all_runs}
    claims: list[list[_Claim]] = []
    for line in lines:
        claims += [[]] if line.number in starts else []
        if claims and (seq := line.seq) is not None and _touches(merged, seq, seq + line.width):
            content = digest([line.type, line.row.get("data"), line.row.get("surfaceOp")])
            yields = _is_synthetic(line) or _is_aside(line, case.version)
            claims[-1].append(_Claim(line.number, seq, seq + line.width, content, yields))
    return claims


def _touches(spans: list[list[int]], start: int, end: int) -> bool:
    at = bisect_left(spans, [end])
    return at > 0 and spans[at - 1][1] > start


def drop_collisions(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """An aside only loses its seq: renumbering it now would also close any real hole, unnoticed."""
    kept: list[_Claim] = []
    repeats: set[int] = set()
    losers: set[int] = set()
    for run in case.ahead(_contested):
        at = bisect_left(kept, run[0].seq + 1, key=lambda claim: claim.end) if run else len(kept)
        same = 0
        for old, new in zip(kept[at:], run, strict=False):
            if (old.seq, old.content) != (new.seq, new.content):
                break
            same += 1
        repeats.update(claim.number for claim in run[:same])
        at, run = at + same, run[same:]
        rivals = [claim for claim in run if kept and claim.seq < kept[-1].end]
        old_yields = all(claim.yields for claim in kept[at:])
        if rivals and all(claim.yields for claim in (run if old_yields else rivals)):
            losers.update(claim.number for claim in rivals)
            run = run[len(rivals) :]
        elif rivals and old_yields:
            losers.update(claim.number for claim in kept[at:])
            del kept[at:]
        elif rivals:
            case.obstacles.add("two writers each added real rows")
            break
        kept += run
    for line in lines:
        if line.number in losers and not _is_synthetic(line):
            line.edit(Code.SEQ_GAP)["seq"] = None
        elif line.number in losers or line.number in repeats:
            line.mark("remove", Code.SEQ_GAP)
        yield line


def reorder(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Rows that were only written out of order."""
    early: dict[int, Line] = {}
    expected = 0
    for line in lines:
        seq = line.seq
        if seq is not None and seq > expected and seq not in early and len(early) < _REORDER_WINDOW:
            early[seq] = line
            continue
        if seq is not None and seq != expected:
            yield from early.values()
            early.clear()
        yield line
        expected = expected if seq is None else seq + line.width
        while expected in early:
            yield (held := early.pop(expected).mark("move", Code.SEQ_GAP))
            expected += held.width
    yield from early.values()
