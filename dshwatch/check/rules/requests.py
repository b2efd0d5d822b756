"""Rows about requests to the model: retries, and tools added since a request header."""

from typing import Any

from msgspec import UNSET

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Identity, Row, Rules
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.codes import Code


class Requests(Rules):
    def __init__(self, ledger: Ledger, identity: Identity, turns: Turns) -> None:
        super().__init__(ledger)
        self._session, self._turns = identity.id, turns
        self._provider: str | None = None
        self._tools: dict[int, frozenset[str]] = {}
        """Per request header, the tools that it defines once and in full."""
        self._chains: dict[tuple[Any, ...], tuple[str, int]] = {}
        self._chain_ids: set[str] = set()
        self._scheduled: dict[tuple[str, int], tuple[int, int]] = {}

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
        if self.version > 3:
            tools = header.tools or []
            names = [tool.name for tool in tools]
            whole = frozenset(
                tool.name
                for tool in tools
                if (type(tool.name), type(tool.description), type(tool.parameters)) == (str, str, dict)
                and names.count(tool.name) == 1
            )
            previous = next(reversed(self._tools.values()), None)
            self._tools[row.seq] = previous if previous is not None and previous == whole else whole

    def _developer(self, row: Row) -> None:
        added = {block.toolName for block in row.data.message.content if block.type == "tool-addition"}
        cited = row.data.headerSeq
        if not (added <= self._tools.get(cited, frozenset()) if added else cited is UNSET):
            self.report(Code.SURFACE_INVALID, "headerSeq must name the request that defines the added tools")

    def _retry(self, row: Row) -> None:
        data, turns = row.data, self._turns
        key = data.policyKey
        chain = (data.turn, data.step, data.provider, object() if type(key) in (dict, list) else key)
        known_id, count = self._chains.get(chain, (None, 0))
        retry_id = data.retryId or known_id or f"legacy-retry:{self._session}:{row.seq}"
        if not turns.turn or (data.turn, data.step) != (turns.turn, turns.last_step):
            self.report(Code.RETRY_INVALID, "it is outside its step")
        elif data.provider != self._provider:
            self.report(Code.RETRY_INVALID, "it names another provider than the request")
        elif data.retry != count + 1 or (retry_id != known_id if known_id else retry_id in self._chain_ids):
            self.report(Code.RETRY_INVALID, "its id or count does not continue its chain")
        self._chains[chain] = retry_id, data.retry
        self._chain_ids.add(retry_id)
        self._scheduled[retry_id, data.retry] = data.turn, data.step

    def _started(self, row: Row) -> None:
        data = row.data
        if self._scheduled.pop((data.retryId, data.retry), None) != (data.turn, data.step):
            self.report(Code.RETRY_INVALID, "a retry starts that was not scheduled")
