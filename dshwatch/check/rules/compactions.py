"""A compaction opens, summarises a span of the surface, replaces it and closes, all within one turn."""

from typing import Any

from msgspec import UNSET, Struct

from dshwatch.check.header import Identity
from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules, same
from dshwatch.check.rules.surface import Surface
from dshwatch.check.rules.turns import Turns
from dshwatch.formats.traits import Traits
from dshwatch.problems.variants import Variant

_REPLACING_TYPES = ("user/message", "system/message", "tool/result")


class _Open(Struct):
    id: Any
    command: Any
    turn: int | None
    seq: int
    summarised: bool = False
    crossed: Place | None = None
    """A turn boundary inside it, which is forgiven if a seed marker ends it: the harness had crashed."""


def is_checkpoint(source: Row, traits: Traits) -> bool:
    named = not traits.plugins_own_kinds and source.kind == "plugin" and source.plugin == "compact"
    return bool(named or source.kind == "compact-checkpoint")


class Compactions(Rules):
    def __init__(self, ledger: Ledger, identity: Identity, turns: Turns, surface: Surface) -> None:
        super().__init__(ledger)
        self._cut, self._turns, self._surface = identity.seed_length, turns, surface
        surface.on_change.append(self._replacement)
        self._open: _Open | None = None
        self._announced: tuple[int, int, int] | None = None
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
        }

    def _current(self) -> _Open | None:
        """In v0 and v1, the end of a fork's inherited part counts as a seed marker."""
        if self._open and self._cut is not None and self._open.seq < self._cut <= self.ledger.seq:
            self._open = None
        return self._open

    def _owner(self, member: Row, subject: str) -> _Open | None:
        current = self._current()
        nameless = member.compactionId is UNSET and not self.traits.names_compactions
        if current is None:
            self.report(Variant.COMPACTION_NOT_OPEN, subject)
        elif not (
            (nameless or same(member.compactionId, current.id))
            and same(member.sourceCommandId, current.command)
        ):
            self.report(Variant.OTHER_COMPACTION, subject)
        return current

    def _in_turn(self, turn: int | None, row: Row) -> None:
        if turn != (self._turns.turn or None):
            self.report(Variant.COMPACTION_OTHER_TURN, row.type)

    def _start(self, row: Row) -> None:
        data = row.data
        if current := self._current():
            self.report(Variant.COMPACTION_LEFT_OPEN if current.crossed else Variant.COMPACTIONS_OVERLAP)
        self._in_turn(data.turn, row)
        self._open = _Open(data.compactionId, data.sourceCommandId, data.turn, row.seq)

    def _summary(self, row: Row) -> None:
        self._span(row)
        if current := self._owner(row.data, row.type):
            self._in_turn(current.turn, row)
            if current.summarised:
                self.report(Variant.SUMMARY_REPEATED)
            current.summarised = True

    def _span(self, row: Row) -> None:
        bounds, seqs = row.data.shadowedRange, row.data.shadowedSeqs
        if (bounds.start, bounds.end) != (seqs[0], seqs[-1]):
            self.report(Variant.BAD_SPAN_ENDS)
        elif not self._surface.is_span(seqs):
            self.report(Variant.NOT_A_SPAN)
        elif self._surface.head == seqs[0]:
            self.report(Variant.PROMPT_COMPACTED)
        self._announced = self.ledger.row + 1, bounds.start, bounds.end

    def _end(self, row: Row) -> None:
        if current := self._owner(row.data, row.type):
            if current.crossed:
                self.report(Variant.COMPACTION_LEFT_OPEN, at=current.crossed)
            elif current.turn != (self._turns.turn or None):
                self.report(Variant.COMPACTION_OTHER_TURN, row.type)
            elif current.turn != row.data.turn:
                self.report(Variant.COMPACTION_CHANGES_TURN)
            elif row.data.error is UNSET and not current.summarised:
                self.report(Variant.NO_SUMMARY)
        self._open = None

    def _seed(self, row: Row) -> None:
        self._open = None

    def _boundary(self, row: Row) -> None:
        if current := self._current():
            current.crossed = current.crossed or self.ledger.here

    def _message(self, row: Row) -> None:
        source, traits = row.data.source, self.traits
        if not is_checkpoint(source, traits):
            return
        if row.surfaceOp != "append":
            self._owner(source, "a checkpoint")
        elif (
            traits.closed_payloads
            and not source.compactionId
            and (traits.names_compactions or not self._current())
        ):
            self.report(Variant.NAMELESS_CHECKPOINT)

    def _replacement(self, row: Row) -> None:
        announced = self._announced
        if not announced or announced[0] != self.ledger.row or row.type not in _REPLACING_TYPES:
            return
        if announced[1:] != (row.surfaceOp.start, row.surfaceOp.end) or row.type == "system/message":
            self.report(Variant.OTHER_RANGE)

    def conclude(self, ledger: Ledger) -> None:
        current = self._open
        ended_by_cut = current and self._cut is not None and current.seq < self._cut
        if current and current.crossed and not ended_by_cut:
            ledger.report(Variant.COMPACTION_LEFT_OPEN, at=current.crossed)
