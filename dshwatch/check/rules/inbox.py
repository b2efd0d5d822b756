"""The inbox of prompts that wait for a turn or a step, which the harness rebuilds on resuming."""

from types import SimpleNamespace
from typing import Any

from dshwatch.check import deviations
from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.check.rules.content import Content
from dshwatch.formats.rows import format_of
from dshwatch.formats.shapes.language import Deviation
from dshwatch.problems.codes import Code


def _stops_turn(row: dict[str, Any], deviation: Deviation) -> bool:
    """A bad id, and most bad roles, do no harm until the message is in the log. They are reported then."""
    if deviation.path[3:] == ("role",):
        return deviation.kind == "missing" or deviations.value_at(row, deviation.path) == "tool"
    return deviation.path[3:] != ("id",)


class Inbox(Rules):
    def __init__(self, ledger: Ledger, content: Content) -> None:
        super().__init__(ledger)
        self._content = content
        self._pending: dict[str, list[Any]] = {"next-turn": [], "next-step": []}
        self._unusual: dict[Any, tuple[Place, dict[str, Any], int]] = {}
        """By id, the pending messages that came the slow way: their place, row and index in it."""

    def handlers(self) -> Handlers:
        return {"agent/inbox/spliced": self._splice}

    def _splice(self, row: Row) -> None:
        data = row.data
        queue = self._pending.setdefault(data.target, [])
        end = data.start + (data.removedCount or 0)
        if end > len(queue):
            self.report(Code.INBOX_INVALID, "it reaches past what is pending")
        for identity in queue[data.start : end] if self._unusual else ():
            self._unusual.pop(identity, None)
        # Before v3 a blank id has been reported already. An object as id equals no other.
        queue[data.start : end] = [
            object() if type(one.id) in (dict, list) or (self.version < 3 and not one.id) else one.id
            for one in data.inserted
        ]
        if data.inserted:
            added = slice(data.start, data.start + len(data.inserted))
            waiting = [identity for pending in self._pending.values() for identity in pending]
            if len(set(waiting)) < len(waiting):
                self.report(Code.INBOX_INVALID, "a message is pending twice")
                queue[added] = [object() for _ in data.inserted]
            for at, identity in enumerate(queue[added] if self._content.suspect else ()):
                self._unusual[identity] = self.ledger.here, self._content.suspect, at

    def conclude(self, ledger: Ledger) -> None:
        """What is still pending is sent with the next request, so it must be fit to be a message."""
        content = Content(ledger)
        for (ledger.row, ledger.seq), row, at in self._unusual.values():
            path = ("data", "inserted", at)
            found: list[Deviation] = []
            message = format_of(self.version).prompt.read(deviations.value_at(row, path), path, found)
            if self.version > 2:
                deviations.report(ledger, row, [one for one in found if _stops_turn(row, one)], upgrade=False)
            content.suspect = row
            content.inspect(SimpleNamespace(type="user/message", seq=ledger.seq), message.content)
        content.conclude(ledger)
        ledger.row, ledger.seq = self.ledger.here  # later rules read where the log ends
