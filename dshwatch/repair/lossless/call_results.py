"""Finds the call that each tool result of a step answers."""

from collections import Counter, OrderedDict, defaultdict
from typing import Any

from msgspec import Struct

from dshwatch.formats.lines import Json, Line, as_object
from dshwatch.formats.messages import result_id


class Chain(Struct, eq=False):
    """One tool call, in each place where it is written."""

    reply: Line
    block: Json
    written_id: str
    """The id that the reply had, or "" for any unusable one."""
    call: Line | None = None
    result: Line | None = None

    @property
    def called_as(self) -> str:
        return usable(self.call.data.get("callId")) if self.call else self.written_id


def usable(value: Any) -> str:
    return value if type(value) is str else ""


def says_not_started(result: Line) -> bool:
    return as_object(result.data.get("error")).get("code") == "TOOL_NOT_STARTED"


class _Pool:
    """Calls that wait for a result, oldest first."""

    def __init__(self) -> None:
        self.chains: OrderedDict[Chain, str] = OrderedDict()
        self._requests: Counter[str] = Counter()

    def add(self, chain: Chain) -> None:
        self.chains[chain] = request = repr((chain.block.get("name"), chain.block.get("arguments")))
        self._requests[request] += 1

    def discard(self, chain: Chain) -> None:
        if (request := self.chains.pop(chain, None)) is not None:
            self._requests[request] -= 1
            if not self._requests[request]:
                del self._requests[request]

    @property
    def alike(self) -> bool:
        return len(self._requests) == 1


class _Waiting(Struct):
    every: _Pool
    begun: _Pool
    never_begun: _Pool


def pair_uncited(lines: list[Line], chains: list[Chain], uncited: list[Line]) -> bool:
    """Give results that cite no call to their chains. Return whether that left no doubt about any."""
    waiting: dict[str | None, _Waiting] = defaultdict(lambda: _Waiting(_Pool(), _Pool(), _Pool()))
    """By the id that they were called as, and all of them under None."""
    written_in: dict[Line | None, list[Chain]] = defaultdict(list)
    for chain in chains:
        for line in (chain.reply, chain.call):
            written_in[line].append(chain)
    left, results, certain = Counter(usable(result_id(line)) for line in uncited), set(uncited), True
    for line in lines:
        for chain in (one for one in written_in.get(line, ()) if not one.result):
            for group in (waiting[chain.called_as], waiting[None]):
                pools = [group.begun] if line is chain.call else [group.every]
                for pool in pools + ([] if chain.call else [group.never_begun]):
                    pool.add(chain)
        if line not in results:
            continue
        call_id = usable(result_id(line))
        group = waiting[call_id if call_id or waiting[call_id].every.chains else None]
        pool = (
            group.never_begun
            if says_not_started(line)
            else group.begun
            if group.begun.chains
            else group.every
        )
        # The harness commits results in the order of the calls, so order tells if none is missing.
        if pool.chains and (pool.alike or left[call_id] == len(group.every.chains)):
            (answered := next(iter(pool.chains))).result = line
            for group in (waiting[answered.called_as], waiting[None]):
                for pool in (group.every, group.begun, group.never_begun):
                    pool.discard(answered)
        else:
            certain = False
        left[call_id] -= 1
    return certain
