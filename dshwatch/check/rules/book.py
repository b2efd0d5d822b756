"""All the rules for one log, wired together."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from dshwatch.check.header import Identity
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.attachments import Attachments
from dshwatch.check.rules.base import Row, Rules
from dshwatch.check.rules.calls import Calls
from dshwatch.check.rules.compactions import Compactions
from dshwatch.check.rules.content import Content
from dshwatch.check.rules.inbox import Inbox
from dshwatch.check.rules.lineage import Lineage
from dshwatch.check.rules.markers import Commands, Titles
from dshwatch.check.rules.newer import Newer
from dshwatch.check.rules.refusals import Refusals
from dshwatch.check.rules.requests import Requests
from dshwatch.check.rules.settings import Settings
from dshwatch.check.rules.streams import ChunkRows, RecordedStreams
from dshwatch.check.rules.sub_calls import SubCalls
from dshwatch.check.rules.surface import Surface
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome


class RuleBook:
    def __init__(self, ledger: Ledger, identity: Identity, header: dict[str, Any]) -> None:
        self._ledger = ledger
        self._time: int | None = None
        turns, calls = Turns(ledger), Calls(ledger)
        self.chunks = chunks = ChunkRows(ledger, identity, turns)
        self._attachments = Attachments(ledger)
        self.content = Content(ledger, self._attachments.collect)
        self._surface = surface = Surface(ledger, turns, calls, self.content, chunks)
        self._refusals = Refusals(ledger, turns, surface)
        # For one row, rules run in this order: what ends with a step is settled before the step closes.
        relating: list[Rules] = [
            chunks if ledger.traits.streams_as_rows else RecordedStreams(ledger, self.content),
            calls,
            Compactions(ledger, identity, turns, surface),
            turns,
            surface,
            self.content,
            Titles(ledger),
            Inbox(ledger, self.content),
            Requests(ledger, identity, turns),
            SubCalls(ledger),
            Commands(ledger, chunks.has_chunk),
            Lineage(ledger, identity, chunks),
        ]
        self._rules = [*relating, Settings(ledger), self._refusals, self._attachments, Newer(ledger, header)]
        self._relating = relating
        self.handlers: defaultdict[str, list[Callable[[Row], None]]] = defaultdict(list)
        for rules in self._rules:
            for kind, handle in rules.handlers().items():
                self.handlers[kind].append(handle)

    @functools.cached_property
    def _related(self) -> set[str]:
        return {kind for rules in self._relating for kind in rules.handlers()}

    def relates(self, kind: str) -> bool:
        """Whether other rows are judged by what a row of this type holds."""
        return kind in self._related

    def handle_raw(self, row: Row, raw: dict[str, Any]) -> None:
        """For a row that came the slow way."""
        self._attachments.collect(row)
        self.content.raw_row = raw
        try:
            for handle in self.handlers[row.type]:
                handle(row)
        except RecursionError:
            self._ledger.report(Code.NOT_CHECKED, "a row is nested too deeply")
        self.content.raw_row = {}

    def handle_foreign(self, row: Row, skipped: bool) -> None:
        """For a row of a type that the format does not know."""
        self._attachments.collect(row)
        if row.surfaceOp and not skipped:
            self._surface.foreign(row)
        if self._ledger.traits.still_growing and not self.relates(row.type):
            for handle in self.handlers.get(row.type, ()):
                handle(row)

    def rest(self, last: Row) -> None:
        """A batch of rows has been fed."""
        if last is not None and last.time:
            self._time = last.time
        self._refusals.drop_bodies(beyond=8)

    def fill(self, outcome: Outcome, whole: bool) -> None:
        """Add what the rows came to. Unless the `whole` log was read, nothing follows from where it ends."""
        closing = self._ledger.fork()
        outcome.updated_at = self._time or outcome.updated_at
        for rules in self._rules:
            if whole:
                rules.conclude(closing)
            rules.describe(outcome)
        found = self._ledger.findings() + closing.findings()
        outcome.findings[:0] = [one for one in found if not one.unknown] if outcome.newer else found
