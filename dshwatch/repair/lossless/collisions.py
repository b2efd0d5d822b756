"""Untangles writers that used the same seqs, where no turn has two versions."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from dshwatch.formats.inbox import removal
from dshwatch.formats.lines import Line, objects_in
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case
from dshwatch.repair.engine.roles import Role, role_of
from dshwatch.repair.engine.writers import Piece, Tree, row_key

_CODE = Code.SEQ_GAP
_MOVABLE = (Role.ASIDE, Role.NOTE)
_OTHER_WINDOW = "written in another window"


def _is_unbroken(pieces: list[Piece]) -> bool:
    return all(one.end == following.seq for one, following in pairwise(pieces))


class Sides:
    """What lies off the main path, which is the conversation with the most turns."""

    def __init__(self, lines: Iterable[Line], case: Case) -> None:
        self.tree = tree = Tree(lines, case)
        self._on_main = set(tree.main)
        self._keys = {key for piece in tree.main for key in piece.keys}
        self.speaking: set[Piece] = set()
        """Those with a message that the main path lacks, and the pieces that lead up to them."""
        self.rests: dict[int, list[Piece]] = {}
        """The sides that only finish a turn, by the line of the first crash closer that each stands for."""
        self.rivals: list[Piece] = []
        """Where each side ends that is a conversation of its own."""
        following = {piece.parent: piece.first for piece in tree.main}
        for leaf in self._speaking_leaves():
            pieces = self._rest_of_turn(leaf)
            closer = following.get(pieces[0].parent, 0) if pieces else 0
            if closer in tree.closers and closer not in self.rests:
                self.rests[closer] = pieces
            else:
                self.rivals.append(leaf)
        self.kept = self._on_main.union(*self.rests.values())

    def _speaking_leaves(self) -> Iterator[Piece]:
        best: dict[Piece, Piece] = {}
        for piece in (one for one in reversed(self.tree.pieces) if one not in self._on_main):
            leaf = best.get(piece, piece)
            if piece not in self.speaking and not self._keys.issuperset(piece.messages):
                self.speaking.add(piece)
                yield leaf
            if piece.parent and piece.parent not in self._on_main:
                best[piece.parent] = max(leaf, best.get(piece.parent, leaf), key=lambda one: one.weight)
                self.speaking.update([piece.parent] if piece in self.speaking else [])

    def _rest_of_turn(self, leaf: Piece) -> list[Piece]:
        """Its pieces off the main path, if they lack no row, start no turn and queue no prompt."""
        pieces = [leaf]
        while pieces[-1] not in self._on_main:
            parent = pieces[-1].parent
            if not parent or parent.turns < leaf.turns or pieces[-1].queues_prompt:
                return []
            pieces.append(parent)
        return pieces[-2::-1] if _is_unbroken(pieces[::-1]) else []

    def sift(self, lines: Iterable[Line], case: Case) -> Iterator[Line]:
        """Take out what is not kept. Asides lose only their seq, as renumbering would hide holes."""
        unnumbered: list[Line] = []
        expected = 0
        for line, piece in self.tree.walk(lines):
            if piece in self._on_main:
                if line.seq == expected:  # before a hole, they would pass for the rows that are missing
                    yield from unnumbered
                    unnumbered = []
                expected = (line.seq or 0) + line.width
            if piece is None or piece in self.kept:
                yield line
            elif piece in self.speaking:
                yield line.mark("shelve", _OTHER_WINDOW)
            elif (role := role_of(line, case.version)) not in _MOVABLE or row_key(line) in self._keys:
                yield line.mark("remove", _CODE)
            else:
                line.edit(_CODE)["seq"] = None
                unnumbered += [line, _cancel(line)] if role is Role.NOTE else [line]
        yield from unnumbered


def _cancel(note: Line) -> Line:
    """The writer that went on never knew of the note, and counts the inbox without it."""
    note.data["start"] = 0
    line = removal(note.data.get("target"), 0, len(objects_in(note.data["inserted"])), _CODE, canceled=True)
    line.row["time"] = note.time
    return line


def has_silent_sides(case: Case) -> bool:
    sides = case.survey(Sides)
    return not sides.rivals and (sides.tree.has_repeats or len(sides.kept) < len(sides.tree.pieces))


def drop_collisions(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    return case.survey(Sides).sift(lines, case)


def has_only_rests(case: Case) -> bool:
    sides = case.survey(Sides)
    return bool(sides.rests) and not sides.rivals and not has_silent_sides(case)


def has_only_rests_and_no_hole(case: Case) -> bool:
    """The renumbering would hide that rows are missing."""
    main = case.survey(Sides).tree.main
    return has_only_rests(case) and not main[0].seq and _is_unbroken(main)


def _rows_of_rests(lines: Iterable[Line], case: Case) -> dict[Piece, list[bytes]]:
    sides = case.survey(Sides)
    rows = {piece: list[bytes]() for pieces in sides.rests.values() for piece in pieces}
    for line, piece in sides.tree.walk(lines):
        if piece and piece in rows:
            rows[piece].append(line.raw)
    return rows


def finish_turns(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A second harness closed a turn that the first went on with. The real rows take the closers' place."""
    sides, rows = case.survey(Sides), case.survey(_rows_of_rests)
    last_closer = 0
    for line, piece in sides.tree.walk(lines):
        if rest := sides.rests.get(line.number):
            last_closer = sides.tree.closers[line.number]
            yield from (Line(raw).mark("move", _CODE) for one in rest for raw in rows[one])
        if piece not in rows:
            yield line.mark("remove", _CODE) if piece and line.number <= last_closer else line
