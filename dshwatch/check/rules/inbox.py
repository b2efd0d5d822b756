"""The inbox of prompts that wait for a turn or a step, which the harness rebuilds on resuming."""

from types import SimpleNamespace
from typing import Any

from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.check.rules.content import Content
from dshwatch.formats.rows import format_of
from dshwatch.formats.shapes.language import Deviation
from dshwatch.problems.variants import Variant
lazy from dshwatch.check import deviations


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
        self._ids: set[Any] = set()
        self._unusual: dict[Any, tuple[Place, dict[str, Any], int]] = {}
        """By id, the pending messages that came the slow way: their place, row and index in it."""

    def handlers(self) -> Handlers:
        return {"agent/inbox/spliced": self._splice}

    def _splice(self, row: Row) -> None:
        data, ids, raw = row.data, self._ids, self._content.raw_row
        queue = self._pending.setdefault(data.target, [])
        end = data.start + (data.removedCount or 0)
        if end > len(queue):
            self.report(Variant.SPLICE_TOO_LONG)
        for identity in queue[data.start : end]:
            self._unusual.pop(identity, None)
            ids.remove(identity)
        added = []
        for at, message in enumerate(data.inserted):
            identity = message.id
            # In a closed payload a blank id has been reported already. An object as id equals no other.
            if type(identity) in (dict, list) or (self.traits.closed_payloads and not identity):
                identity = object()
            elif identity in ids:
                self.report(Variant.PENDING_TWICE)
                identity = object()
            ids.add(identity)
            added.append(identity)
            if raw:
                self._unusual[identity] = self.ledger.here, raw, at
        queue[data.start : end] = added

    def conclude(self, ledger: Ledger) -> None:
        """What is still pending is sent with the next request, so it must be fit to be a message."""
        if not self._unusual:
            return
        content = Content(ledger)
        for (ledger.row, ledger.seq), row, at in self._unusual.values():
            path = ("data", "inserted", at)
            found: list[Deviation] = []
            message = format_of(self.traits.version).prompt.read(deviations.value_at(row, path), path, found)
            if not self.traits.closed_payloads:
                deviations.report(ledger, row, [one for one in found if _stops_turn(row, one)], in_use=True)
            content.raw_row = row
            content.inspect(SimpleNamespace(type="user/message", seq=ledger.seq), message.content)
        content.conclude(ledger)
        ledger.row, ledger.seq = self.ledger.here  # later rules read where the log ends
