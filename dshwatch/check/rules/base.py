"""What all rules have in common."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from dshwatch.check.ledger import Ledger

Row = Any
"""A Struct that `formats` made from the shape of the row's type."""
Handlers = dict[str, Callable[[Row], None]]


class Identity(Struct, frozen=True):
    """What the rules need to know from the header."""

    id: str
    has_parent: bool = False
    seeded: bool = False
    seed_length: int | None = None


class Rules:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.report = ledger.report
        self.version = ledger.version

    def handlers(self) -> Handlers:
        """What to call for each event type."""
        raise NotImplementedError

    def conclude(self, ledger: Ledger) -> None:
        """Report what holds if the log ends here. It must change nothing: the log may yet grow."""


def same(one: Any, other: Any) -> bool:
    """JavaScript's `===`, for which true is not 1 and no two objects are the same."""
    return (
        bool(one == other) and type(one) not in (dict, list) and (type(one) is bool) == (type(other) is bool)
    )


def spread(citations: list[int | tuple[int, int]], before: int) -> list[int] | None:
    """The seqs that `sourceEventSeqs` stands for, or None unless they are distinct and all `before`."""
    seqs: list[int] = []
    ranged = False
    for entry in citations:
        if isinstance(entry, int):
            seqs.append(entry)
        elif 0 <= entry[0] <= entry[1] < before and len(seqs) < before and entry[1] - entry[0] < 1 << 24:
            seqs += range(entry[0], entry[1] + 1)
            ranged = True
        else:
            return None
    sound = len(set(seqs)) == len(seqs) and min(seqs, default=0) >= 0 and max(seqs, default=-1) < before
    return seqs if sound and not (ranged and seqs != sorted(seqs)) else None


def digest(values: list[Any]) -> int:
    """Equal for equal JSON values, within one process."""
    plain = [[] if value is UNSET else [value] for value in values]
    try:
        return hash(msgspec.json.encode(plain, order="sorted"))
    except UnicodeEncodeError:
        return hash(repr(plain))
