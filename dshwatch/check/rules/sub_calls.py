"""Calls that a program makes from inside a tool call. Their ids must be unique in the whole log."""

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules, digest
from dshwatch.problems.codes import Code

STARTS = ("tool/code-dispatch-start", "tool/ptc-dispatch-start")
SETTLES = ("tool/code-dispatch", "tool/ptc-dispatch")


class SubCalls(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._roots: dict[str, str] = {}
        self._unsettled: dict[str, int] = {}

    def handlers(self) -> Handlers:
        return dict.fromkeys(STARTS, self._start) | dict.fromkeys(SETTLES, self._settle)

    @staticmethod
    def _fingerprint(data: Row) -> int:
        return digest([data.rootCallId, data.parentCallId, data.name, data.arguments])

    def _start(self, row: Row) -> None:
        data = row.data
        if not data.rootCallId or not data.parentCallId:
            return
        if data.subCallId in self._roots:
            self.report(Code.SUB_CALL_INVALID, "its id is repeated")
        elif data.rootCallId not in (data.parentCallId, self._roots.get(data.parentCallId)):
            self.report(Code.SUB_CALL_INVALID, "its parent belongs to another call")
        self._roots[data.subCallId] = data.rootCallId
        self._unsettled[data.subCallId] = self._fingerprint(data)

    def _settle(self, row: Row) -> None:
        data = row.data
        started = self._unsettled.pop(data.subCallId, None)
        if data.rootCallId and data.parentCallId and started != self._fingerprint(data):
            self.report(Code.SUB_CALL_INVALID, "it does not match one start")
