"""The inbox of prompts that wait for a turn or a step, which the harness rebuilds on resuming."""

from typing import Any

from dshwatch.check.deviations import value_at
from dshwatch.check.findings import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.check.rules.content import Content, has_lone_surrogate


class Inbox(Rules):
    def __init__(self, ledger: Ledger, content: Content) -> None:
        super().__init__(ledger)
        self._content = content
        self._pending: dict[str, list[Any]] = {"next-turn": [], "next-step": []}
        self._halves: dict[Any, Place] = {}
        """By id, messages with half an emoji. One that is still pending is sent with the next request."""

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
            if self._halves or self._content.suspect:
                self._note_halves(queue[data.start : data.start + len(data.inserted)])

    def _note_halves(self, ids: list[Any]) -> None:
        for at, identity in enumerate(ids):
            blocks = value_at(self._content.suspect, ("data", "inserted", at, "content"))
            self._halves.pop(identity, None)
            if type(blocks) is list and any(
                value_at(block, ("type",)) == "text" and has_lone_surrogate(block.get("text"))
                for block in blocks
            ):
                self._halves[identity] = self.ledger.here

    def conclude(self, ledger: Ledger) -> None:
        for identity, place in self._halves.items():
            if any(identity in pending for pending in self._pending.values()):
                ledger.report("lone-surrogate", at=place)
