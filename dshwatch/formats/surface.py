"""The surface: the seqs of the messages that the model is shown, in order."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from dshwatch.formats.lines import Json, Line, as_object
from dshwatch.formats.messages import replaced_seq
from dshwatch.formats.rows import SURFACE_TYPES
from dshwatch.formats.traits import Traits

SHOWN_TYPES = (*SURFACE_TYPES, "steering/message")
"""With the spelling from before the first release."""


class Surface:
    def __init__(self) -> None:
        self._seqs: list[int] = []
        self._ranks: list[int] = []
        """Ascending, for bisection: a replacement takes the rank of the first message that it replaces."""
        self._rank_of: dict[int, int] = {}

    def __iter__(self) -> Iterator[int]:
        return iter(self._seqs)

    def __contains__(self, seq: Any) -> bool:
        return type(seq) is int and seq in self._rank_of

    def index(self, seq: int) -> int:
        return bisect_left(self._ranks, self._rank_of[seq])

    def at(self, index: int) -> int | None:
        return self._seqs[index] if 0 <= index < len(self._seqs) else None

    def append(self, seq: int) -> None:
        if seq not in self._rank_of:
            self._rank_of[seq] = rank = self._ranks[-1] + 1 if self._ranks else 0
            self._seqs.append(seq)
            self._ranks.append(rank)

    def span(self, start: Any, end: Any) -> list[int]:
        """Empty unless both are on it, in this order."""
        return self._seqs[self.index(start) : self.index(end) + 1] if start in self and end in self else []

    def replace(self, span: list[int], seq: int) -> None:
        if span and seq not in self._rank_of:
            first = self.index(span[0])
            for gone in span:
                del self._rank_of[gone]
            self._rank_of[seq] = self._ranks[first]
            self._seqs[first : first + len(span)] = [seq]
            del self._ranks[first + 1 : first + len(span)]

    def named_by(self, line: Line) -> list[int]:
        """The messages that this row replaces, or says that the next row will."""
        if line.type in SHOWN_TYPES and not line.appends:
            operation = as_object(line.row.get("surfaceOp"))
            return self.span(replaced_seq(line), operation.get("endSeq", operation.get("end")))
        if line.type in ("compaction/summary", "compaction/prune"):
            bounds = as_object(line.data.get("shadowedRange"))
            return self.span(bounds.get("start"), bounds.get("end"))
        return []

    def follow(self, line: Line) -> list[int]:
        """Take in the next row, and return what it names."""
        named = self.named_by(line)
        if line.type in SHOWN_TYPES and (seq := line.seq) is not None:
            if named:
                self.replace(named, seq)
            elif line.appends or type(line.row.get("surfaceOp")) is not dict:
                self.append(seq)
        return named


def replacing(span: list[int], traits: Traits) -> Json:
    """The envelope of a message that takes the place of these."""
    start, end = traits.range_keys
    return {"sourceEventSeqs": sorted(span), "surfaceOp": {"op": "replace", start: span[0], end: span[-1]}}
