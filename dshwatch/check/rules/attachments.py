"""The images and files that a log uses, shown or not. The mirror keeps them all."""

import re

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.problems.findings import Outcome

_USE = re.compile(rb'"attachmentId": ?"sha256:([0-9a-f]{64})"')
_HOLD_CONTENT = (
    "agent/inbox/spliced",
    "compaction/summary",
    "deliverables/presented",
    "team/message/queued",
    "tool/code-dispatch",
    "tool/ptc-dispatch",
)
"""Besides messages, which are looked at when they have such a block."""


class Attachments(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._digests: dict[str, None] = {}

    def handlers(self) -> Handlers:
        return dict.fromkeys(_HOLD_CONTENT, self.collect)

    def collect(self, row: Row) -> None:
        for digest in _USE.findall(self.ledger.line):
            self._digests[digest.decode()] = None

    def describe(self, outcome: Outcome) -> None:
        outcome.attachments = list(self._digests)
