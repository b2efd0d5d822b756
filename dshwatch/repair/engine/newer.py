"""Keeps repairs away from what a later release of the harness wrote."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from dshwatch.formats.lines import Json, Line, Source
from dshwatch.formats.rows import format_of
from dshwatch.repair.engine.renumber import FOLLOWED

_NO_SEQS = ("turn", "step")


def _numbers(value: Any, named_only: bool) -> Iterator[int]:
    """The integers that could be seqs which a renumbering does not follow."""
    pending = [(value, not named_only)]
    while pending:
        value, counts = pending.pop()
        if type(value) is dict:
            pending += [
                (member, counts or "seq" in key.lower())
                for key, member in value.items()
                if key not in _NO_SEQS and not (named_only and key in FOLLOWED)
            ]
        elif type(value) is list:
            pending += [(member, counts) for member in value]
        elif counts and type(value) is int:
            yield value


def _content(line: Line) -> Json:
    return {key: value for key, value in line.row.items() if key not in ("seq", "time", "sourceEventSeqs")}


def disturbs_unknown(before: Source, after: Source, version: int) -> bool:
    """Whether an unknown row is changed or gone, or any row may now point at another than it did."""
    knows = format_of(version).knows
    unknown: tuple[list[Json], list[Json]] = [], []
    first_moved = None
    for old, new in zip_longest(before(), after()):
        for line, found in zip((old, new), unknown, strict=True):
            if line and line.number and line.type and not knows(line.type):
                found.append(_content(line))
        if not old or not old.number or (seq := old.seq) is None:
            continue
        if first_moved is None and not (new and (new.seq, new.type) == (seq, old.type)):
            first_moved = seq
        if first_moved is not None:
            numbers = _numbers(_content(old), named_only=knows(old.type))
            if any(first_moved <= number <= seq for number in numbers):
                return True
    return unknown[0] != unknown[1]
