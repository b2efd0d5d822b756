"""Calls that a program makes from inside a tool call. Their ids must be unique in the whole log."""

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules, digest
from dshwatch.problems.variants import Variant

STARTS = ("tool/code-dispatch-start", "tool/ptc-dispatch-start")
SETTLES = ("tool/code-dispatch", "tool/ptc-dispatch")


class SubCalls(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._roots: dict[int, int] = {}
        """The hash of each id, and of the id of the call that it belongs to."""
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
        root = hash(data.rootCallId)
        if hash(data.subCallId) in self._roots:
            self.report(Variant.SUB_CALL_REPEATED)
        elif data.parentCallId != data.rootCallId and self._roots.get(hash(data.parentCallId)) != root:
            self.report(Variant.SUB_CALL_OTHER_ROOT)
        self._roots[hash(data.subCallId)] = root
        self._unsettled[data.subCallId] = self._fingerprint(data)

    def _settle(self, row: Row) -> None:
        data = row.data
        started = self._unsettled.pop(data.subCallId, None)
        if data.rootCallId and data.parentCallId and started != self._fingerprint(data):
            self.report(Variant.SUB_CALL_NOT_STARTED if started is None else Variant.SUB_CALL_DIFFERS)
