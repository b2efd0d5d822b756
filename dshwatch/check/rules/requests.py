"""Rows about requests to the model: retries, and tools added since a request header."""

from collections import Counter
from typing import Any

from msgspec import UNSET

from dshwatch.check.header import Identity
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.variants import Variant


class Requests(Rules):
    def __init__(self, ledger: Ledger, identity: Identity, turns: Turns) -> None:
        super().__init__(ledger)
        self._session, self._turns = identity.id, turns
        self._provider: str | None = None
        self._tools: dict[int, frozenset[str]] = {}
        """Per request header, the tools that it defines once and in full."""
        self._chains: dict[tuple[Any, ...], tuple[str, int]] = {}
        self._chain_ids: set[str] = set()
        self._scheduled: dict[tuple[str, int], tuple[int, int] | None] = {}
        """The turn and step of each retry, or None once it has started."""

    def handlers(self) -> Handlers:
        return {
            "request/header": self._header,
            "developer/message": self._developer,
            "llm/retry": self._retry,
            "llm/retry-started": self._started,
        }

    def _header(self, row: Row) -> None:
        header = row.data.header
        self._provider = header.config.provider
        if self.traits.changes_tools:
            tools = header.tools or []
            names = Counter(tool.name for tool in tools if type(tool.name) is str)
            whole = frozenset(
                tool.name
                for tool in tools
                if (type(tool.name), type(tool.description), type(tool.parameters)) == (str, str, dict)
                and names[tool.name] == 1
            )
            previous = next(reversed(self._tools.values()), None)
            self._tools[row.seq] = previous if previous is not None and previous == whole else whole

    def _developer(self, row: Row) -> None:
        added = {block.toolName for block in row.data.message.content if block.type == "tool-addition"}
        cited = row.data.headerSeq
        if not (added <= self._tools.get(cited, frozenset()) if added else cited is UNSET):
            self.report(Variant.BAD_HEADER_SEQ)

    def _retry(self, row: Row) -> None:
        data, turns = row.data, self._turns
        key = data.policyKey
        chain = (data.turn, data.step, data.provider, object() if type(key) in (dict, list) else key)
        known_id, count = self._chains.get(chain, (None, 0))
        retry_id = data.retryId or known_id or f"legacy-retry:{self._session}:{row.seq}"
        if not turns.turn or (data.turn, data.step) != (turns.turn, turns.last_step):
            self.report(Variant.RETRY_OUTSIDE_STEP)
        elif data.provider != self._provider:
            self.report(Variant.RETRY_OTHER_PROVIDER)
        elif data.retry != count + 1:
            self.report(Variant.RETRY_MISCOUNTED)
        elif retry_id != known_id if known_id else retry_id in self._chain_ids:
            self.report(Variant.RETRY_OTHER_ID)
        self._chains[chain] = retry_id, data.retry
        self._chain_ids.add(retry_id)
        self._scheduled[retry_id, data.retry] = data.turn, data.step

    def _started(self, row: Row) -> None:
        data = row.data
        key = data.retryId, data.retry
        if key not in self._scheduled:
            self.report(Variant.RETRY_UNSCHEDULED)
            return
        if self._scheduled[key] != (data.turn, data.step):
            self.report(Variant.RETRY_RESTARTED)
        self._scheduled[key] = None
