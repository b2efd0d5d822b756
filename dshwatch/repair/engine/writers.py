"""Tells apart the writers of a log in which seqs are used twice.

Each writer numbers its rows on from its own last one, so the log is a tree. Every path from the root to a
leaf is the conversation as one writer saw it.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct, field

from dshwatch.check.rules.base import digest
from dshwatch.formats.lines import Line
from dshwatch.repair.engine.case import Case
from dshwatch.repair.engine.roles import Role, role_of
from dshwatch.repair.engine.standpoints import Clues, Needs, Standpoint

_RIVALS = 4
"""How many of the writers that last stopped at a seq are thought able to go on from it."""


class Run(Struct):
    """Lines whose seqs follow on from each other."""

    first: int
    seq: int
    end: int
    lines: int = 0
    turns: list[int] = field(default_factory=list)
    """The seqs at which turns start."""


class Runs:
    def __init__(self, found: list[Run]) -> None:
        self.all = found
        self._contested: list[list[int]] = []
        highest = 0
        for run in sorted(found, key=lambda run: run.seq):
            end = min(run.end, highest)
            if self._contested and run.seq <= self._contested[-1][1]:
                self._contested[-1][1] = max(end, self._contested[-1][1])
            elif run.seq < end:
                self._contested.append([run.seq, end])
            highest = max(highest, run.end)

    def is_contested(self, seq: int) -> bool:
        """Whether two runs have it."""
        at = bisect_left(self._contested, [seq + 1])
        return at > 0 and self._contested[at - 1][1] > seq


def runs(lines: Iterable[Line], case: Case) -> Runs:
    found: list[Run] = []
    run = Run(0, -1, -1)
    for line in lines:
        if line.number and (seq := line.seq) is not None:
            if run.end != seq:
                found.append(run := Run(line.number, seq, seq))
            run.end, run.lines = run.end + line.width, run.lines + 1
            if line.type == "turn/start":
                run.turns.append(seq)
    return Runs(found)


class Piece(Struct, eq=False):
    """Part of a run. A piece ends wherever any run starts or ends, so no writer changes inside one."""

    run: Run
    first: int
    seq: int
    end: int
    contested: bool
    keys: list[int] = field(default_factory=list)
    """If it is contested, a hash of each row's seq and content."""
    messages: list[int] = field(default_factory=list)
    """The keys of the rows that hold messages. If it is not contested, one zero stands for all."""
    exact: int = 0
    """If it is contested, a hash of its bytes."""
    queues_prompt: bool = False
    needs: Needs = field(default_factory=Needs)
    parent: Piece | None = None
    standpoint: Standpoint = field(default_factory=Standpoint)
    # These three count from the root, once it has its parent.
    turns: int = 0
    work: int = 0
    quiet_since: int = 0

    @property
    def weight(self) -> tuple[int, int, int]:
        return self.turns, self.work, self.first

    def path(self) -> list[Piece]:
        pieces = [self]
        while parent := pieces[-1].parent:
            pieces.append(parent)
        return pieces[::-1]


def row_key(line: Line) -> int:
    row = Line(line.raw).row
    return digest([line.seq, line.type, row.get("data"), row.get("surfaceOp")])


class Tree:
    def __init__(self, lines: Iterable[Line], case: Case) -> None:
        self.pieces: list[Piece] = []
        """In the order of the file, without those that repeat another byte for byte."""
        self.closers: dict[int, int] = {}
        """By the line number of each crash closer, that of the one which ends its turn."""
        self.undecided = 0
        self._runs = case.survey(runs)
        self._restarts = {run.seq: run.first for run in self._runs.all}
        self._ending_at: dict[int, list[Piece]] = {}
        self._ends: list[int] = []
        self._continued: set[Piece] = set()
        self._all = self._cut(lines, case.version)
        for later, earlier in pairwise(reversed(self._all)):
            if later.run is earlier.run:
                earlier.needs = earlier.needs.or_else(later.needs)
        self._link()
        self.has_repeats = len(self.pieces) < len(self._all)
        self.main = max(self.pieces, key=lambda piece: piece.weight).path() if self.pieces else []

    def _cut(self, lines: Iterable[Line], version: int) -> list[Piece]:
        starts = {run.first: run for run in self._runs.all}
        cuts = {seq for run in self._runs.all for seq in (run.seq, run.end)}
        pieces: list[Piece] = []
        clues = Clues()
        closers: list[int] = []
        for line in lines:
            if not line.number or (seq := line.seq) is None:
                continue
            if seq in cuts:
                if pieces:
                    pieces[-1].needs, pieces[-1].standpoint = clues.read()
                run = starts.get(line.number) or pieces[-1].run
                pieces.append(Piece(run, line.number, seq, seq, self._runs.is_contested(seq)))
                clues = Clues()
            role = role_of(line, version)
            _take(pieces[-1], line, role)
            clues.see(line)
            if role is not Role.CLOSER or line.number in starts:
                closers.clear()
            if role is Role.CLOSER:
                closers.append(line.number)
                if line.type == "turn/end":
                    self.closers |= dict.fromkeys(closers, line.number)
                    closers.clear()
        if pieces:
            pieces[-1].needs, pieces[-1].standpoint = clues.read()
        return pieces

    def _link(self) -> None:
        written: dict[int, Piece] = {}
        current = other = None
        alternating = False
        for piece in self._all:
            if piece.contested and (twin := written.setdefault(piece.exact, piece)) is not piece:
                current = twin
                continue
            likeliest = self._likeliest_parents(piece, current, other)
            parent = current if current in likeliest else likeliest[-1] if likeliest else None
            if len(likeliest) > 1:
                self.undecided += 1
                alternating = parent is current and (alternating or self._both_go_on(piece))
                parent = (
                    next(one for one in reversed(likeliest) if one is not current) if alternating else parent
                )
            self._attach(piece, parent)
            current, other = piece, other if parent is current else current

    def _likeliest_parents(self, piece: Piece, current: Piece | None, other: Piece | None) -> list[Piece]:
        ending = self._ending_at.get(piece.seq, [])[-_RIVALS:]
        stopped = [one for one in ending if one is current or one not in self._continued]
        behind = [one for one in (other, current) if one and one.end < piece.seq]
        if not ending:  # rows are missing before it
            at = bisect_right(self._ends, piece.seq)
            nearest = self._ending_at[self._ends[at - 1]][-1:] if at else []
            return sorted([*behind, *nearest], key=lambda one: (one.standpoint.fit(piece.needs), one.end))[
                -1:
            ]
        if not stopped and piece.work and not any(one.standpoint.allows(piece.needs) for one in ending):
            # No writer can have begun here, so it is one that had fallen behind, and has lost rows.
            stopped = [one for one in behind if one.messages][-1:]
        scores = {one: (one.standpoint.fit(piece.needs), one.quiet_since) for one in stopped or ending}
        best = [one for one, score in scores.items() if score == max(scores.values())]
        idle = all(one.quiet_since <= one.seq for one in best)
        return best[-1:] if idle or not stopped else best

    def _both_go_on(self, piece: Piece) -> bool:
        """If two windows go on from one seq, a turn at most, the one that waited longer is first."""
        turns = len(piece.run.turns) - bisect_left(piece.run.turns, piece.seq)
        return self._restarts.get(piece.seq, 0) > piece.first and turns <= 1

    def _attach(self, piece: Piece, parent: Piece | None) -> None:
        if parent:
            self._continued.add(parent)
            piece.parent, piece.standpoint = parent, piece.standpoint.after(parent.standpoint)
            piece.turns, piece.work = piece.turns + parent.turns, piece.work + parent.work
            piece.quiet_since = piece.quiet_since or parent.quiet_since
        if piece.end not in self._ending_at:
            insort(self._ends, piece.end)
        self._ending_at.setdefault(piece.end, []).append(piece)
        self.pieces.append(piece)

    def walk(self, lines: Iterable[Line]) -> Iterator[tuple[Line, Piece | None]]:
        """Each line with its piece. A line without a seq has none."""
        starts = {piece.first: piece for piece in self._all}
        piece = None
        for line in lines:
            piece = starts.get(line.number, piece)
            yield line, piece if line.seq is not None else None


def _take(piece: Piece, line: Line, role: Role) -> None:
    piece.end += line.width
    piece.turns += line.type == "turn/start"
    piece.queues_prompt |= role is Role.PROMPT
    if role in (Role.MESSAGE, Role.PROMPT, Role.WORK):
        piece.work, piece.quiet_since = piece.work + 1, piece.end
    if piece.contested:
        piece.keys.append(row_key(line))
        piece.exact = hash((piece.exact, line.raw))
    if role in (Role.MESSAGE, Role.PROMPT) and (piece.contested or not piece.messages):
        piece.messages.append(piece.keys[-1] if piece.contested else 0)
