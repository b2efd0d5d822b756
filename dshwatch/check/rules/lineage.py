"""Rows that point at other sessions: seed markers, deliveries and subagents."""

import zlib
from typing import Any

from msgspec import UNSET

from dshwatch.check.header import Identity
from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules, member
from dshwatch.check.rules.streams import ChunkRows
from dshwatch.formats.shapes.language import Deviation
from dshwatch.formats.shapes.late_events import CATALOG_ENTRY
from dshwatch.formats.traits import TRAITS
from dshwatch.problems.findings import Child, Outcome, Role
from dshwatch.problems.variants import Variant
lazy from dshwatch.check import deviations


def _role(mode: Any, label: Any) -> Role:
    return Role(str(mode)[:20], None if label is UNSET else zlib.crc32(ascii(label).encode()))


class Lineage(Rules):
    """A fork inherits its parent's markers, so those are judged only once it is known what was inherited."""

    def __init__(self, ledger: Ledger, identity: Identity, chunks: ChunkRows) -> None:
        super().__init__(ledger)
        self._identity, self._chunks = identity, chunks
        self._marked = False
        self._foreign: list[Place] = []
        self._children: dict[str, Child] = {}
        self._repeated: list[Place] = []
        self._malformed: list[tuple[Place, Any, list[Deviation]]] = []
        self._descriptors = 0
        self._own_role: Role | None = None

    def handlers(self) -> Handlers:
        return {
            "session-log-deepseek/delivery-accepted": self._delivery,
            "subagent/catalog": self._catalog,
            "subagent/descriptor": self._descriptor,
            **({} if self.traits.seed_in_header else {"session/end-seed": self._seed}),
        }

    def _seed(self, row: Row) -> None:
        if row.data.inherited is True:
            self._marked, self._descriptors = True, 0
            self._children, self._repeated, self._malformed = {}, [], []
            if self._identity.has_parent:
                self._foreign.clear()
            if not self._identity.seeded:
                self.report(Variant.NOT_A_FORK)

    def _delivery(self, row: Row) -> None:
        data, identity = row.data, self._identity
        version = member(data, "sessionFormatVersion") or 0
        if version in self.traits.refused_deliveries:
            self.report(Variant.DELIVERY_TOO_NEW)
        if version not in self.traits.judged_deliveries:
            return
        through, named = data.throughSeq, data.sessionId
        own_seq = row.seq if TRAITS[version].streams_as_rows else row.seq - self._chunks.folded
        if type(through) not in (int, float) or through % 1 or not 0 <= through < own_seq:
            self.report(Variant.DELIVERY_AHEAD)
        elif not named or type(named) is not str:
            self.report(Variant.DELIVERY_NAMELESS)
        elif named != identity.id and not (identity.has_parent and row.seq < (identity.seed_length or 0)):
            self._foreign.append(self.ledger.here)

    def _catalog(self, row: Row) -> None:
        found: list[Deviation] = []
        entry = CATALOG_ENTRY.read(row.data, ("data",), found)
        # An entry of a version that we do not know may have any members, and need not list a new child.
        found = [one for one in found if one.kind == "unknown" and one.path == ("data", "version")] or found
        if found:
            self._malformed.append((self.ledger.here, row.data, found))
        elif entry.childId in self._children:
            self._repeated.append(self.ledger.here)
        else:
            role = _role(entry.mode, entry.label)
            self._children[entry.childId] = Child(entry.childId, entry.childCreatedAt, row.seq, role)

    def _descriptor(self, row: Row) -> None:
        if row.seq < (self._identity.seed_length or 0):
            return
        self._descriptors += 1
        version = member(row.data, "version")
        role = _role("continuable" if version == 1 else member(row.data, "mode"), member(row.data, "label"))
        self._own_role = role if version in (1, 2, 3) else None

    def conclude(self, ledger: Ledger) -> None:
        identity = self._identity
        if identity.seeded and not self._marked:
            ledger.report(Variant.NO_FORK_MARKER, at=(0, 0))
            return
        if (identity.seed_length or 0) > ledger.seq + 1:
            ledger.report(Variant.SEED_TOO_LONG, at=(0, 0))
        for place in self._foreign:
            ledger.report(Variant.DELIVERY_FOREIGN, at=place)
        for place in self._repeated:
            ledger.report(Variant.CHILD_TWICE, at=place)
        for (ledger.row, ledger.seq), data, found in self._malformed:
            deviations.report(ledger, {"type": "subagent/catalog", "data": data}, found)
        ledger.row, ledger.seq = self.ledger.here

    def describe(self, outcome: Outcome) -> None:
        outcome.children = list(self._children.values()) if self.traits.migrates else []
        outcome.role = self._own_role if self._descriptors == 1 else None
