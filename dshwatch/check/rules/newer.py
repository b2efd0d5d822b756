"""Notices what only a later release writes."""

from typing import Any

from msgspec import UNSET

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules, member
from dshwatch.formats.additions import BY_SUBJECT, Addition
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.problems.variants import Variant


def _holds(value: Any, addition: Addition) -> bool:
    if addition.unless and member(value, addition.unless) is not UNSET:
        return False
    for name in addition.path:
        value = member(value, name)
    return value is not UNSET and (addition.value is UNSET or value == addition.value)


class Newer(Rules):
    def __init__(self, ledger: Ledger, header: dict[str, Any]) -> None:
        super().__init__(ledger)
        self._names: dict[str, None] = {}
        self._refused = False
        self._seqs: dict[int, int] = {}
        """By line number."""
        if self.traits.still_growing:
            self._look("header", header)

    def handlers(self) -> Handlers:
        if not self.traits.still_growing:
            return {}
        return {
            **{subject: self._payload for subject in BY_SUBJECT if "/" in subject},
            "user/message": self._prompt,
            "system/message": self._message,
            "developer/message": self._message,
            "agent/inbox/spliced": self._spliced,
        }

    def _look(self, subject: str, value: Any, skipped: bool = False) -> None:
        for addition in BY_SUBJECT.get(subject, ()):
            if _holds(value, addition):
                self._names[addition.name] = None
                self._refused |= addition.refused and not (skipped and not addition.path)
                self._seqs[self.ledger.row] = self.ledger.seq

    def _payload(self, row: Row) -> None:
        self._look(row.type, row.data, row.ignorable is True)

    def _source(self, message: Row) -> None:
        self._look(f"source:{message.source.kind}", message.source)

    def _prompt(self, row: Row) -> None:
        self._source(row.data)

    def _message(self, row: Row) -> None:
        self._source(row.data.message)

    def _spliced(self, row: Row) -> None:
        for message in row.data.inserted:
            self._source(message)

    def describe(self, outcome: Outcome) -> None:
        if not self._names:
            return
        outcome.newer = list(self._names)
        variant = Variant.NEWER_REFUSED if self._refused else Variant.NEWER_TOLERATED
        finding = Finding(
            Code.NEWER_HARNESS,
            variant.way.detail.format(", ".join(outcome.newer[:5])),
            count=len(self._seqs),
            seqs=[seq for row, seq in self._seqs.items() if row],
            rows=list(self._seqs),
            variant=variant,
            quote=CATALOGUE[Code.HEADER_INVALID].error if 0 in self._seqs else variant.way.error,
        )
        outcome.findings.append(finding)
