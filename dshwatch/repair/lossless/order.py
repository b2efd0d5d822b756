"""Puts right single rows that have the wrong seq, or were written at the wrong time."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from dshwatch.formats.lines import Line
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case
from dshwatch.repair.engine.roles import Role, role_of
from dshwatch.repair.engine.writers import Run, runs

_CODE = Code.SEQ_GAP
_REORDER_WINDOW = 1000


def _misnumbered(_: Iterable[Line], case: Case) -> dict[int, int]:
    """By line number, the seq that the rows on both sides leave for a row that has another."""
    found = [Run(0, -1, 0), *case.survey(runs).all]
    taken = {run.seq for run in found}
    reached = accumulate((run.end for run in found), max)
    return {
        run.first: before.end
        for highest, before, run, after in zip(reached, found, found[1:], found[2:], strict=False)
        if before.end == highest
        if run.lines == 1 and before.end + run.end - run.seq == after.seq and before.end not in taken
    }


def has_misnumbered(case: Case) -> bool:
    return bool(case.survey(_misnumbered))


def restore_seqs(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Not for a row that could be an old one again, or another writer's: then the right row is missing.

    Those have a seq that the log has passed. Before the first turn, no message is at stake either way.
    """
    places, previous, begun = case.survey(_misnumbered), Line(b""), False
    for line in lines:
        begun |= line.type == "turn/start"
        own = line.number in places and (
            not begun
            or (line.seq or 0) > places[line.number]
            or line.type == "step/end"
            or role_of(line, case.version) in (Role.MESSAGE, Role.WORK)
        )
        if own and line.time >= previous.time and line.data != previous.data:
            line.edit(_CODE)["seq0" if "seq0" in line.row else "seq"] = places[line.number]
        previous = line
        yield line


def has_late_rows(case: Case) -> bool:
    found = case.survey(runs)
    return any(
        run.seq < before.end and not found.is_contested(run.seq) for before, run in pairwise(found.all)
    )


def reorder(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Rows that were only written out of order. One whose seq is used twice may be another writer's."""
    found = case.survey(runs)
    written_at = {run.seq: run.first for run in found.all if not found.is_contested(run.seq)}
    early: dict[int, Line] = {}
    expected = 0
    for line in lines:
        seq = line.seq if line.number else None
        if seq is None:
            yield line
            continue
        alone, overtakes = not found.is_contested(seq), written_at.get(expected, 0) > line.number
        if alone and seq > expected and overtakes and len(early) < _REORDER_WINDOW:
            early[seq] = line
            continue
        if seq != expected or not alone:
            yield from early.values()
            early.clear()
        yield line
        expected = max(expected, seq + line.width)
        while expected in early:
            yield (held := early.pop(expected).mark("move", _CODE))
            expected += held.width
    yield from early.values()
