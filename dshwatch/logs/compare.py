"""Compares two copies of one conversation."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from dshwatch.formats.lines import Line
from dshwatch.formats.messages import message_of, plain_text
from dshwatch.formats.rows import parse_header
from dshwatch.logs.read import raw_lines


class Comparison(Struct):
    """Counted in events, or in messages if the formats differ."""

    shared: int
    first_ahead: int
    second_ahead: int
    unit: str


def _events(path: str) -> Iterator[Line]:
    return map(Line, itertools.islice(raw_lines(path), 1, None))


def messages(path: str) -> Iterator[Line]:
    """What the user and the model said, which neither a migration nor a repair takes away."""
    return (line for line in _events(path) if line.type in ("user/message", "assistant/message"))


def compare(first: str, second: str) -> Comparison:
    versions = [parse_header(next(raw_lines(path), b"")).get("version") for path in (first, second)]
    by_row = versions[0] == versions[1]

    def content(line: Line) -> Any:
        return line.row if by_row else (line.type, plain_text(message_of(line).get("content")))

    result = Comparison(0, 0, 0, "event" if by_row else "message")
    read = _events if by_row else messages
    for one, other in itertools.zip_longest(read(first), read(second)):
        together = not result.first_ahead and not result.second_ahead
        if together and one and other and (one.raw == other.raw or content(one) == content(other)):
            result.shared += one.width
        else:
            result.first_ahead += one.width if one else 0
            result.second_ahead += other.width if other else 0
    return result


def has_newer_turns(current: str, backup: str) -> bool:
    """Whether going back to `backup` would discard something that was said since."""

    def extent(path: str) -> tuple[int, float]:
        times = [line.row.get("time") for line in messages(path) if not _salvaged(line)]
        return len(times), max((time for time in times if type(time) is int), default=0)

    (count, latest), (kept, kept_latest) = extent(current), extent(backup)
    return count > kept or latest > kept_latest


def _salvaged(line: Line) -> bool:
    return str(message_of(line).get("id")).startswith("salvaged-")
