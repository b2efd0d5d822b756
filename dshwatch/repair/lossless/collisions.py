"""Untangles writers that used the same seqs, where no turn has two versions."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from dshwatch.formats.inbox import removal
from dshwatch.formats.lines import Line, objects_in
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case
from dshwatch.repair.engine.roles import Role, role_of
from dshwatch.repair.engine.writers import Piece, Tree, row_key, runs

_CODE = Code.SEQ_GAP
_REORDER_WINDOW = 1000


class Sides:
    """What lies off the main path, which is the conversation with the most turns."""

    def __init__(self, lines: Iterable[Line], case: Case) -> None:
        self.tree = tree = Tree(lines, case)
        self.on_main = set(tree.main)
        self._keys = {key for piece in tree.main for key in piece.keys}
        off_main = [piece for piece in tree.pieces if piece not in self.on_main]
        self.speaking: set[Piece] = set()
        """Those with a message that the main path lacks, and the pieces that lead up to them."""
        self.leaves: list[Piece] = []
        """Where each side ends that has such a message."""
        best: dict[Piece, Piece] = {}
        for piece in reversed(off_main):
            leaf = best.get(piece, piece)
            if piece not in self.speaking and not self._keys.issuperset(piece.messages):
                self.speaking.add(piece)
                self.leaves.append(leaf)
            if piece.parent and piece.parent not in self.on_main:
                best[piece.parent] = max(leaf, best.get(piece.parent, leaf), key=lambda one: one.weight)
                self.speaking.update([piece.parent] if piece in self.speaking else [])

    def own_pieces(self, leaf: Piece) -> list[Piece]:
        pieces = [leaf]
        while (parent := pieces[-1].parent) and parent not in self.on_main:
            pieces.append(parent)
        return pieces[::-1]

    def give_way(self, line: Line, case: Case) -> Iterator[Line]:
        """What is kept only loses its seq: renumbering it now would also close any real hole, unnoticed."""
        role = role_of(line, case.version)
        if role not in (Role.ASIDE, Role.NOTE) or row_key(line) in self._keys:
            yield line.mark("remove", _CODE)
            return
        line.edit(_CODE)["seq"] = None
        if role is Role.NOTE:
            line.data["start"] = 0
        yield line
        if role is Role.NOTE:  # the writer that went on never knew of it, and counts the inbox without it
            count = len(objects_in(line.data["inserted"]))
            cancel = removal(line.data.get("target"), 0, count, _CODE, canceled=True)
            cancel.row["time"] = line.time
            yield cancel


def one_writer_spoke(case: Case) -> bool:
    return not case.survey(Sides).leaves


def drop_collisions(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    sides = case.survey(Sides)
    for line, piece in sides.tree.walk(lines):
        if piece is None or piece in sides.on_main:
            yield line
        else:
            yield from sides.give_way(line, case)


def _rests_of_turns(_: Iterable[Line], case: Case) -> dict[int, list[Piece]]:
    """By the line of the first crash closer that it stands for, each side, if all only finish a turn."""
    sides = case.survey(Sides)
    main, found = sides.tree.main, dict[int, list[Piece]]()
    if main[0].seq or any(one.end != following.seq for one, following in pairwise(main)):
        return {}  # the renumbering would hide that rows are missing
    following = {piece.parent: piece for piece in main}
    for leaf in sides.leaves:
        pieces = sides.own_pieces(leaf)
        fork, closer = pieces[0].parent, following.get(pieces[0].parent)
        if not fork or not closer or closer.first not in sides.tree.closers or closer.first in found:
            return {}
        whole = all(one.end == later.seq for one, later in pairwise([fork, *pieces]))
        if not whole or leaf.turns > fork.turns or any(piece.queues_prompt for piece in pieces):
            return {}
        found[closer.first] = pieces
    return found


def old_writer_only_finished(case: Case) -> bool:
    return bool(case.survey(Sides).leaves and case.survey(_rests_of_turns))


def _rows_of_rests(lines: Iterable[Line], case: Case) -> dict[Piece, list[bytes]]:
    rows = {piece: list[bytes]() for pieces in case.survey(_rests_of_turns).values() for piece in pieces}
    for line, piece in case.survey(Sides).tree.walk(lines):
        if piece and piece in rows:
            rows[piece].append(line.raw)
    return rows


def finish_turns(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A second harness closed a turn that the first went on with. The real rows take the closers' place."""
    sides, rests, rows = case.survey(Sides), case.survey(_rests_of_turns), case.survey(_rows_of_rests)
    last_closer = 0
    for line, piece in sides.tree.walk(lines):
        if line.number in rests:
            last_closer = sides.tree.closers[line.number]
            yield from (Line(raw).mark("move", _CODE) for one in rests[line.number] for raw in rows[one])
        if line.number and line.number <= last_closer and piece:
            yield line.mark("remove", _CODE)
        elif piece is None or piece in sides.on_main:
            yield line
        elif piece not in rows:
            yield from sides.give_way(line, case)


def _misnumbered(_: Iterable[Line], case: Case) -> dict[int, int]:
    """By line number, the seq that the rows on both sides leave for a row that has another."""
    found = case.survey(runs).all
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
    """Not for a row that could be an old one again, or another writer's: then the right row is missing."""
    places, previous = case.survey(_misnumbered), Line(b"")
    for line in lines:
        own = line.number in places and (
            line.type == "step/end" or role_of(line, case.version) in (Role.MESSAGE, Role.WORK)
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
    is_contested = case.survey(runs).is_contested
    early: dict[int, Line] = {}
    expected = 0
    for line in lines:
        seq = line.seq if line.number else None
        if seq is None:
            yield line
            continue
        if seq > expected and not is_contested(seq) and len(early) < _REORDER_WINDOW:
            early[seq] = line
            continue
        if seq != expected or is_contested(seq):
            yield from early.values()
            early.clear()
        yield line
        expected = seq + line.width
        while expected in early:
            yield (held := early.pop(expected).mark("move", _CODE))
            expected += held.width
    yield from early.values()
