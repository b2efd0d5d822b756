"""Rows that point at other rows: titles and commands."""

from collections.abc import Callable

from msgspec import UNSET

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.problems.findings import Outcome
from dshwatch.problems.variants import Variant

_TITLE_PLUGIN = "dsh-session-title-llm"


class Titles(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._latest: str | None = None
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

    def _miscited(self, row: Row) -> None:
        seqs = row.data.messageSeqs
        if max(seqs) >= row.seq:
            self.report(Variant.TITLE_CITES_LATER)
        else:
            self.report(
                Variant.TITLE_CITES_TWICE if len(set(seqs)) < len(seqs) else Variant.TITLE_CITES_OTHERS
            )

    def _title(self, row: Row) -> None:
        data = row.data
        if type(data.title) is str:
            self._latest = data.title[:200]
        if (data.source.kind == "user") == bool(data.messageSeqs):
            self.report(Variant.TITLE_SOURCE)
        elif not self._cites_humans(data.messageSeqs):
            self._miscited(row)

    def _request(self, row: Row) -> None:
        message = row.data.messages[0]
        source = message.source
        if not self._cites_humans(row.data.messageSeqs):
            self._miscited(row)
        elif not (
            (source.plugin if source.kind == "plugin" else source.kind) == _TITLE_PLUGIN
            and message.role == "user"
            and [block.type for block in message.content] == ["text"]
        ):
            self.report(Variant.TITLE_REQUEST)

    def describe(self, outcome: Outcome) -> None:
        outcome.title = self._latest


class Commands(Rules):
    def __init__(self, ledger: Ledger, has_chunk: Callable[[int, int], bool]) -> None:
        super().__init__(ledger)
        self._has_chunk = has_chunk
        self._ids: set[str] = set()
        self._seqs: set[int] = set()

    def handlers(self) -> Handlers:
        return {"command/run": self._run, "command/done": self._done}

    def _run(self, row: Row) -> None:
        if row.data.commandId in self._ids:
            self.report(Variant.COMMAND_REPEATED)
        self._ids.add(row.data.commandId)
        self._seqs.add(row.seq)

    def _done(self, row: Row) -> None:
        data, cited = row.data, row.data.sourceEventSeq
        if cited is not UNSET and cited >= row.seq:
            self.report(Variant.COMMAND_CITES_LATER)
        elif data.commandId not in self._ids:
            self.report(Variant.COMMAND_NEVER_RAN)
        elif cited is not UNSET and (
            data.kind != "success" or cited in self._seqs or self._has_chunk(cited, cited)
        ):
            self.report(Variant.COMMAND_CITES)
        self._seqs.add(row.seq)
