"""Turns and steps open and close in order, and events lie inside their own."""

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.problems.codes import Code
from dshwatch.problems.variants import Variant

STEP_EVENTS = ("system/message", "developer/message", "assistant/attempt", "assistant/message", "tool/call")
TURN_EVENTS = (
    "request/header",
    "request/context",
    "tool/code-dispatch-start",
    "tool/code-dispatch",
    "tool/ptc-dispatch-start",
    "tool/ptc-dispatch",
)


class Turns(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self.turn = self.step = 0
        """The open ones, or 0."""
        self.last_turn = self.last_step = 0
        self.step_seq = -1
        """Where the latest step started."""
        self._turn_at = self._step_at = (0, 0)
        self._queued_at = -1
        self._faulted = False

    def handlers(self) -> Handlers:
        return {
            "turn/start": self._turn_start,
            "turn/end": self._turn_end,
            "step/start": self._step_start,
            "step/end": self._step_end,
            "tool/result": self._result,
            "agent/inbox/spliced": self._spliced,
            **dict.fromkeys(STEP_EVENTS, self._in_step),
            **dict.fromkeys(TURN_EVENTS, self._in_turn),
        }

    def fault(self, variant: Variant, subject: str = "") -> None:
        """Only the first in a turn is news."""
        if not self._faulted:
            self.report(variant, subject)
        self._faulted = True

    def _spliced(self, row: Row) -> None:
        if row.data.inserted and row.data.target == "next-turn":
            self._queued_at = self.ledger.row

    def _turn_start(self, row: Row) -> None:
        number = row.data.turn
        # Old releases left a turn open when a new prompt interrupted it. Migration closes those.
        restarted = self.traits.migrates and not self.step and self._queued_at == self.ledger.row - 1
        if self.turn and not restarted:
            self.fault(Variant.TURN_NOT_CLOSED)
        elif number != self.last_turn + 1:
            self.fault(Variant.TURN_MISNUMBERED)
        self.turn = self.last_turn = number or -1
        self.step = self.last_step = 0
        self._turn_at, self._faulted = self.ledger.here, False
        self.ledger.in_damaged_turn = False

    def _turn_end(self, row: Row) -> None:
        if not self.turn or row.data.turn != self.turn or self.step:
            self.fault(Variant.BAD_TURN_END)
        self.turn = self.step = 0

    def _step_start(self, row: Row) -> None:
        data = row.data
        if self.step or not self.turn or data.turn != self.turn or data.step != self.last_step + 1:
            self.fault(Variant.BAD_STEP_START)
        self.step = self.last_step = data.step or -1
        self.step_seq = row.seq
        self._step_at = self.ledger.row, row.seq

    def _step_end(self, row: Row) -> None:
        data = row.data
        if not self.step or data.step != self.step or data.turn != self.turn:
            self.fault(Variant.OUTSIDE_STEP, row.type)
        self.step = 0

    def _in_step(self, row: Row) -> None:
        data = row.data
        if data.step != self.step or data.turn != self.turn:
            self.fault(Variant.OUTSIDE_STEP, row.type)

    def _in_turn(self, row: Row) -> None:
        if not self.turn:
            self.fault(Variant.OUTSIDE_TURN, row.type)

    def _result(self, row: Row) -> None:
        data = row.data
        if row.surfaceOp != "append":
            self._in_turn(row)
        elif data.step != self.step or data.turn != self.turn:
            self.fault(Variant.OUTSIDE_STEP, row.type)

    def conclude(self, ledger: Ledger) -> None:
        if self.turn:
            ledger.report(Code.TURN_OPEN, at=self._turn_at)
        if self.step:
            ledger.report(Code.STEP_OPEN, at=self._step_at)
