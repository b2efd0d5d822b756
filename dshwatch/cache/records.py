"""What one record of the projection cache holds, and what a reclaim would make of it."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct, field

from dshwatch import jsontext
from dshwatch.cache import titles
from dshwatch.config import CacheConfig
from dshwatch.home.records import read_stamped
from dshwatch.platform.files import Stamp, stamp_of

_KNOWN_VERSIONS = range(3, 8)
_TITLE_INPUT = re.compile(
    rb'\n {6}"titleInput": \{\n(?: {8,10}[^\n]{1,80}\n){1,6} {12}"seq": \d+,\n {12}"text": "'
)
_validate = msgspec.json.Decoder(Raw).decode


class Facts(Struct, array_like=True, gc=False):
    stamp: Stamp | None
    skipped: Literal["", "unreadable", "unknown version"] = ""
    """Why a reclaim leaves it alone."""
    oversized: bool = False
    saving: int = 0
    """What clamping saves. Nothing, if it would change the fallback title."""
    exact: bool | None = None
    """Whether writing it back gives the same bytes. Only tried where a reclaim would change it."""

    @property
    def size(self) -> int:
        return self.stamp.size if self.stamp else 0


class DetailedFacts(Facts, array_like=True, gc=False):
    rows: dict[str, int] = field(default_factory=dict)
    """Bytes per kind of row, which the daemon has no need to keep in memory."""

    def brief(self) -> Facts:
        return Facts(self.stamp, self.skipped, self.oversized, self.saving, self.exact)


def first_message(document: Any) -> dict[str, Any]:
    """What holds the whole text of a session's first message. Empty if the record has none."""
    try:
        first = document["record"]["rows"]["titleInput"]["val"]["first"]
        return first if type(first["text"]) is str else {}
    except LookupError, TypeError:
        return {}


def clamp(document: Any, config: CacheConfig) -> bool:
    """Shorten the first message in place, unless it is short enough or the session's title would change."""
    first = first_message(document)
    text = first.get("text", "")
    prefix = titles.utf8_prefix(text, config.clamp_bytes)
    if len(prefix) == len(text) or not titles.keeps_title(
        text, prefix, config.fallback_words, config.fallback_bytes
    ):
        return False
    first["text"] = prefix
    return True


def _abridge(data: bytes, keep: int) -> tuple[bytes, int]:
    """Leave out most of a long first message, whose parsing is nearly all the cost, and count those bytes.

    What is left out is valid JSON. Whether it is spelt as the harness spells it, only a reclaim checks.
    """
    found = _TITLE_INPUT.search(data)
    end = data.find(b"\n", found.end()) if found else -1
    if not found or end - found.end() < 2 * keep or data[end - 1] != ord('"'):
        return data, 0
    start = found.end() + keep
    while data[start] >= 0x80 or b"\\" in data[start - 6 : start]:  # not inside a character or an escape
        start += 1
        if start > found.end() + keep + 1000 or start >= end - 1:
            return data, 0
    try:
        _validate(memoryview(data)[found.end() - 1 : end])
    except ValueError:
        return data, 0
    return data[:start] + data[end - 1 :], end - 1 - start


def _parse(data: bytes) -> dict[str, Any] | None:
    try:
        document = jsontext.loads(data)
        return document if "version" in document and type(document["record"]["rows"]) is dict else None
    except ValueError, LookupError, TypeError, RecursionError:
        return None


def _measure(data: bytes, stamp: Stamp, config: CacheConfig, orphan: bool, abridge: bool) -> DetailedFacts:
    short, left_out = _abridge(data, config.clamp_bytes + 1024) if abridge else (data, 0)
    if (document := _parse(short)) is None:
        return DetailedFacts(stamp, "unreadable")
    text = first_message(document).get("text", "")
    prefix = titles.utf8_prefix(text, config.clamp_bytes)
    oversized = len(prefix) < len(text)
    title_is_safe = oversized and titles.title_ends_early(
        prefix, config.fallback_words, config.fallback_bytes
    )
    if left_out and not title_is_safe:
        return _measure(data, stamp, config, orphan, abridge=False)
    facts = DetailedFacts(stamp)
    facts.rows = {name: len(jsontext.dumps(row)) for name, row in document["record"]["rows"].items()}
    if left_out:
        facts.rows["titleInput"] += left_out
    if type(version := document["version"]) is not int or version not in _KNOWN_VERSIONS:
        facts.skipped = "unknown version"
        return facts
    facts.oversized = oversized
    if orphan or oversized:
        facts.exact = jsontext.stringify(document) == short
    if title_is_safe or (oversized and clamp(document, config)):
        facts.saving = left_out + len(jsontext.dumps(text[len(prefix) :])) - len('""')
    return facts


def measure(path: str, config: CacheConfig, orphans: frozenset[str]) -> DetailedFacts:
    try:
        return _measure(*read_stamped(path), config, path in orphans, abridge=True)
    except PermissionError:
        return DetailedFacts(None, "unreadable")  # without a stamp, it is tried again
    except OSError, RecursionError:
        return DetailedFacts(stamp_of(path), "unreadable")
