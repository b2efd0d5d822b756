"""What all rules have in common."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import UNSET

from dshwatch.check.ledger import Ledger
from dshwatch.problems.findings import Outcome

Row = Any
"""A Struct that `formats` made from the shape of the row's type."""
Handlers = dict[str, Callable[[Row], None]]
Citations = list[int | tuple[int, int]]


class Rules:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.report = ledger.report
        self.traits = ledger.traits

    def handlers(self) -> Handlers:
        """What to call for each event type."""
        raise NotImplementedError

    def conclude(self, ledger: Ledger) -> None:
        """Report what holds if the log ends here. It must change nothing: the log may yet grow."""

    def describe(self, outcome: Outcome) -> None:
        """Add the facts that these rules have gathered."""


def member(value: Any, name: str) -> Any:
    """A member of a decoded or a plain object, or UNSET."""
    if type(value) is dict:
        return value.get(name, UNSET)
    return getattr(value, name, UNSET) if isinstance(value, msgspec.Struct) else UNSET


def same(one: Any, other: Any) -> bool:
    """JavaScript's `===`, for which true is not 1 and no two objects are the same."""
    return (
        bool(one == other) and type(one) not in (dict, list) and (type(one) is bool) == (type(other) is bool)
    )


def ranges(citations: Citations, before: int) -> list[tuple[int, int]] | None:
    """`sourceEventSeqs` as ascending ranges, or None unless they are distinct and all `before`."""
    spans = [(entry, entry) if isinstance(entry, int) else entry for entry in citations]
    if all(isinstance(entry, int) for entry in citations):  # only these may come in any order
        spans.sort()
    apart = all(earlier[1] < later[0] for earlier, later in pairwise(spans))
    return spans if apart and all(0 <= first <= last < before for first, last in spans) else None


def spread(citations: Citations, before: int) -> list[int] | None:
    """The seqs that sound citations stand for, in their own order."""
    spans = ranges(citations, before)
    if spans is None or sum(last - first for first, last in spans) >= 1 << 24:
        return None
    return [
        seq for one in citations for seq in ([one] if isinstance(one, int) else range(one[0], one[1] + 1))
    ]


def digest(values: list[Any]) -> int:
    """Equal for equal JSON values, within one process."""
    plain = [[] if value is UNSET else [value] for value in values]
    try:
        return hash(msgspec.json.encode(plain, order="sorted"))
    except UnicodeEncodeError:
        return hash(repr(plain))
