"""Rows that point at other rows or sessions: titles, commands, deliveries, subagents and seed markers."""

from collections.abc import Callable

from msgspec import UNSET

from dshwatch.check import deviations
from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Identity, Row, Rules
from dshwatch.formats.shapes.language import Deviation
from dshwatch.formats.shapes.late_events import CATALOG_ENTRY
from dshwatch.problems.codes import Code

_TITLE_PLUGIN = "dsh-session-title-llm"


class Titles(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self.title: str | None = None
        self._human: set[int] = set()

    def handlers(self) -> Handlers:
        return {
            "user/message": self._message,
            "session/title": self._title,
            "session/title-llm-request": self._request,
        }

    def _message(self, row: Row) -> None:
        if row.data.source.kind == "user":
            self._human.add(row.seq)

    def _cites_humans(self, seqs: list[int]) -> bool:
        return self._human.issuperset(seqs) and len(set(seqs)) == len(seqs)

    def _title(self, row: Row) -> None:
        data = row.data
        if type(data.title) is str:
            self.title = data.title[:200]
        if not self._cites_humans(data.messageSeqs) or (data.source.kind == "user") == bool(data.messageSeqs):
            self.report(Code.TITLE_INVALID)

    def _request(self, row: Row) -> None:
        message = row.data.messages[0]
        source = message.source
        if not (
            self._cites_humans(row.data.messageSeqs)
            and (source.plugin if source.kind == "plugin" else source.kind) == _TITLE_PLUGIN
            and message.role == "user"
            and [block.type for block in message.content] == ["text"]
        ):
            self.report(Code.TITLE_INVALID)


class Commands(Rules):
    def __init__(self, ledger: Ledger, is_chunk: Callable[[int], bool]) -> None:
        super().__init__(ledger)
        self._is_chunk = is_chunk
        self._ids: set[str] = set()
        self._seqs: set[int] = set()

    def handlers(self) -> Handlers:
        return {"command/run": self._run, "command/done": self._done}

    def _run(self, row: Row) -> None:
        if row.data.commandId in self._ids:
            self.report(Code.MARKER_INVALID, "a command's id is repeated")
        self._ids.add(row.data.commandId)
        self._seqs.add(row.seq)

    def _done(self, row: Row) -> None:
        data, cited = row.data, row.data.sourceEventSeq
        if data.commandId not in self._ids:
            self.report(Code.MARKER_INVALID, "a command ends that never ran")
        elif cited is not UNSET and (
            data.kind != "success" or cited >= row.seq or cited in self._seqs or self._is_chunk(cited)
        ):
            self.report(Code.MARKER_INVALID, "a command cites what it cannot have made")
        self._seqs.add(row.seq)


class Lineage(Rules):
    """A fork inherits its parent's markers, so those are judged only once it is known what was inherited."""

    def __init__(self, ledger: Ledger, identity: Identity) -> None:
        super().__init__(ledger)
        self._identity = identity
        self._marked = False
        self._foreign: list[Place] = []
        self._children: list[tuple[Place, Row]] = []

    def handlers(self) -> Handlers:
        return {
            "session-log-deepseek/delivery-accepted": self._delivery,
            "subagent/catalog": self._catalog,
            **({"session/end-seed": self._seed} if self.version > 1 else {}),
        }

    def _seed(self, row: Row) -> None:
        if row.data.inherited is True:
            self._marked = True
            self._children.clear()
            if self._identity.has_parent:
                self._foreign.clear()
            if not self._identity.seeded:
                self.report(Code.FORK_INVALID, "a session that is not a fork has an inherited part")

    def _delivery(self, row: Row) -> None:
        data, identity = row.data, self._identity
        version = getattr(data, "sessionFormatVersion", 0) or 0
        if self.version < version <= 4 and version > 2:
            self.report(Code.MARKER_INVALID, "a delivery claims a later format")
        if not self.version <= version <= (self.version if self.version > 2 else 2):
            return
        through, named = data.throughSeq, data.sessionId
        if type(through) not in (int, float) or through % 1 or not 0 <= through < row.seq:
            self.report(Code.MARKER_INVALID, "a delivery does not name an earlier event")
        elif not named or type(named) is not str:
            self.report(Code.MARKER_INVALID, "a delivery names no session")
        elif named != identity.id and not (identity.has_parent and row.seq < (identity.seed_length or 0)):
            self._foreign.append(self.ledger.here)

    def _catalog(self, row: Row) -> None:
        self._children.append((self.ledger.here, row.data))

    def conclude(self, ledger: Ledger) -> None:
        identity = self._identity
        if identity.seeded and not self._marked:
            ledger.report(Code.FORK_INVALID, "a fork has no marker where its inherited part ends", at=(0, 0))
            return
        if (identity.seed_length or 0) > ledger.seq + 1:
            ledger.report(Code.FORK_INVALID, "seedLength is past the last event", at=(0, 0))
        for place in self._foreign:
            ledger.report(Code.MARKER_INVALID, "a delivery names another session", at=place)
        seen = set()
        for place, data in self._children:
            found: list[Deviation] = []
            child = CATALOG_ENTRY.read(data, ("data",), found).childId
            if found:
                ledger.row, ledger.seq = place
                deviations.report(ledger, {"type": "subagent/catalog", "data": data}, found)
            elif child in seen:
                ledger.report(Code.MARKER_INVALID, "a subagent is listed twice", at=place)
            seen.add(child)
