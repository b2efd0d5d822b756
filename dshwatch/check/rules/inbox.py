"""The inbox of prompts that wait for a turn or a step, which the harness rebuilds on resuming."""

from typing import Any

from dshwatch.check.findings import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules


class Inbox(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._pending: dict[str, list[Any]] = {"next-turn": [], "next-step": []}

    def handlers(self) -> Handlers:
        return {"agent/inbox/spliced": self._splice}

    def _splice(self, row: Row) -> None:
        data = row.data
        queue = self._pending.setdefault(data.target, [])
        end = data.start + (data.removedCount or 0)
        if end > len(queue):
            self.report("inbox-invalid", "it reaches past what is pending")
        # Before v3 a blank id has been reported already. An object as id equals no other.
        queue[data.start : end] = [
            object() if type(one.id) in (dict, list) or (self.version < 3 and not one.id) else one.id
            for one in data.inserted
        ]
        if data.inserted:
            waiting = [identity for pending in self._pending.values() for identity in pending]
            if len(set(waiting)) < len(waiting):
                self.report("inbox-invalid", "a message is pending twice")
                queue[data.start : data.start + len(data.inserted)] = [object() for _ in data.inserted]
