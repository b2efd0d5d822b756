"""A compaction opens, summarises a span of the surface, replaces it and closes, all within one turn."""

from typing import Any

from msgspec import UNSET, Struct

from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Identity, Row, Rules, same
from dshwatch.check.rules.surface import Surface
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.codes import Code


class _Open(Struct):
    id: Any
    command: Any
    turn: int | None
    seq: int
    summarised: bool = False
    crossed: Place | None = None
    """A turn boundary inside it, which is forgiven if a seed marker ends it: the harness had crashed."""


def is_checkpoint(source: Row, version: int) -> bool:
    named = version < 4 and source.kind == "plugin" and source.plugin == "compact"
    return bool(named or source.kind == "compact-checkpoint")


class Compactions(Rules):
    def __init__(self, ledger: Ledger, identity: Identity, turns: Turns, surface: Surface) -> None:
        super().__init__(ledger)
        self._cut, self._turns, self._surface = identity.seed_length, turns, surface
        self._open: _Open | None = None
        self._priced: tuple[int, int, int] | None = None
        """The row that must come next to a summary or prune to replace its range, and that range."""

    def handlers(self) -> Handlers:
        return {
            "compaction/start": self._start,
            "compaction/summary": self._summary,
            "compaction/prune": self._span,
            "compaction/end": self._end,
            "session/end-seed": self._seed,
            "turn/start": self._boundary,
            "turn/end": self._boundary,
            "user/message": self._message,
            "system/message": self._replacement,
            "tool/result": self._replacement,
        }

    def _fault(self, detail: str, at: Place | None = None) -> None:
        self.report(Code.COMPACTION_INVALID, detail, at=at)

    def _current(self) -> _Open | None:
        """In v0 and v1, the end of a fork's inherited part counts as a seed marker."""
        if self._open and self._cut is not None and self._open.seq < self._cut <= self.ledger.seq:
            self._open = None
        return self._open

    def _owner(self, member: Row, subject: str) -> _Open | None:
        current = self._current()
        if current is None:
            self._fault(f"{subject} has no compaction/start")
        elif not (
            (same(member.compactionId, current.id) or (self.version == 0 and member.compactionId is UNSET))
            and same(member.sourceCommandId, current.command)
        ):
            self._fault(f"{subject} names another compaction")
        return current

    def _start(self, row: Row) -> None:
        data = row.data
        if self._current():
            self._fault("a compaction was left open")
        if data.turn != (self._turns.turn or None):
            self._fault("compaction/start names another turn")
        self._open = _Open(data.compactionId, data.sourceCommandId, data.turn, row.seq)

    def _summary(self, row: Row) -> None:
        self._span(row)
        if current := self._owner(row.data, row.type):
            if current.summarised or current.turn != (self._turns.turn or None):
                self._fault("a summary is repeated or outside its turn")
            current.summarised = True

    def _span(self, row: Row) -> None:
        bounds, seqs = row.data.shadowedRange, row.data.shadowedSeqs
        if self._surface.span(bounds.start, bounds.end) != seqs or self._surface.head in seqs:
            self._fault("shadowedSeqs are not a span of the surface after the system prompt")
        self._priced = self.ledger.row + 1, bounds.start, bounds.end

    def _end(self, row: Row) -> None:
        if current := self._owner(row.data, row.type):
            if current.crossed:
                self._fault("a compaction was left open", current.crossed)
            elif not current.turn == row.data.turn == (self._turns.turn or None):
                self._fault("compaction/end names another turn")
            elif row.data.error is UNSET and not current.summarised:
                self._fault("it ends well without a summary")
        self._open = None

    def _seed(self, row: Row) -> None:
        self._open = None

    def _boundary(self, row: Row) -> None:
        if current := self._current():
            current.crossed = current.crossed or self.ledger.here

    def _message(self, row: Row) -> None:
        self._replacement(row)
        source = row.data.source
        if is_checkpoint(source, self.version):
            if row.surfaceOp != "append":
                self._owner(source, "a checkpoint")
            elif self.version < 3 and not source.compactionId and not (self.version == 0 and self._current()):
                self._fault("a checkpoint names no compaction")

    def _replacement(self, row: Row) -> None:
        priced, operation = self._priced, row.surfaceOp
        if not priced or operation == "append" or priced[0] != self.ledger.row:
            return
        if priced[1:] != (operation.start, operation.end) or row.type == "system/message":
            self.report(Code.SURFACE_INVALID, "it replaces another range than the one just summarised")

    def conclude(self, ledger: Ledger) -> None:
        current = self._open
        ended_by_cut = current and self._cut is not None and current.seq < self._cut
        if current and current.crossed and not ended_by_cut:
            ledger.report(Code.COMPACTION_INVALID, "a compaction was left open", at=current.crossed)
