"""Compares two copies of one conversation."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.check.rules.refusals import HIDDEN_ID
from dshwatch.formats.lines import Line, objects_in
from dshwatch.formats.messages import message_of, plain_text
from dshwatch.formats.rows import parse_header
from dshwatch.logs.read import raw_lines

_SPOKEN = ("user/message", "assistant/message")
_OUR_NOTES = ("salvaged-", HIDDEN_ID)


class Comparison(Struct):
    """Counted in events, or in messages if the formats differ."""

    shared: int
    first_ahead: int
    second_ahead: int
    unit: str


def header_of(path: str) -> dict[str, Any]:
    """Empty if it cannot be read."""
    return parse_header(next(raw_lines(path), b""))


def _events(path: str) -> Iterator[Line]:
    return map(Line, itertools.islice(raw_lines(path), 1, None))


def messages(path: str) -> Iterator[Line]:
    """What the user and the model said, which neither a migration nor a repair takes away."""
    return (line for line in _events(path) if line.type in _SPOKEN)


def compare(first: str, second: str) -> Comparison:
    by_row = header_of(first).get("version") == header_of(second).get("version")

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


class Said(Struct, frozen=True, gc=False):
    """A message, or a prompt that waits its turn."""

    seq: int
    time: int
    digest: bytes


def _words(content: Any) -> str:
    """Without what a repair may fill in, such as a call's name."""
    blocks = objects_in(content)
    parts = [plain_text(one.get("text") or one.get("arguments") or "") for one in blocks]
    return "".join(parts) if blocks else plain_text(content)


def work_in(path: str) -> list[Said]:
    """What people would miss if the log went: all that was said, but not the notes that we put in."""
    found = []
    for line in _events(path):
        if line.type in _SPOKEN:
            spoken = [message_of(line)]
        elif line.type == "agent/inbox/spliced":
            spoken = objects_in(line.data.get("inserted"))
        else:
            continue
        time = line.row.get("time")
        for message in spoken:
            if not str(message.get("id")).startswith(_OUR_NOTES):
                text = jsontext.whole_characters(f"{line.type} {_words(message.get('content'))}")
                digest = hashlib.sha256(text.encode()).digest()[:16]
                found.append(Said(line.seq or 0, time if type(time) is int else 0, digest))
    return found


def work_beyond(path: str, other: str) -> int:
    """How many messages and waiting prompts the log at `path` has that the `other` lacks."""
    mine, theirs = work_in(path), work_in(other)
    if header_of(path).get("version") == header_of(other).get("version"):
        lacking = Counter((one.time, one.digest) for one in mine)
        return (lacking - Counter((one.time, one.digest) for one in theirs)).total()
    latest = max((one.time for one in theirs), default=0)  # a migration may move a row, and so its time
    unmatched = Counter(one.digest for one in mine) - Counter(one.digest for one in theirs)
    return max(unmatched.total(), sum(one.time > latest for one in mine))
