"""What one record of the projection cache holds, and what a reclaim would make of it."""

import os
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from dshwatch import jsontext
from dshwatch.cache import edits
from dshwatch.config import CacheConfig
from dshwatch.platform.files import Stamp, open_regular

MAX_RECORD = 256 << 20
_TITLE_INPUT = re.compile(
    rb'\n {6}"titleInput": \{\n(?: {8,10}[^\n]{1,80}\n){1,6} {12}"seq": \d+,\n {12}"text": "'
)
_validate = msgspec.json.Decoder(Raw).decode


class Facts(Struct, omit_defaults=True):
    stamp: Stamp | None
    skipped: str = ""
    """Why a reclaim leaves it alone: `unreadable` or `unknown version`."""
    oversized: bool = False
    saving: int = 0
    """What clamping saves. Nothing, if it would change the fallback title."""
    exact: bool | None = None
    """Whether writing it back gives the same bytes. Only tried where a reclaim would change it."""

    @property
    def size(self) -> int:
        return self.stamp.size if self.stamp else 0


class DetailedFacts(Facts, omit_defaults=True):
    rows: dict[str, int] = field(default_factory=dict)
    """Bytes per kind of row, which the daemon has no need to keep in memory."""


def read(path: str | os.PathLike[str]) -> tuple[bytes, Stamp]:
    with open_regular(path) as file:
        stamp = Stamp.of(os.fstat(file.fileno()))
        return file.read(stamp.size) if stamp.size <= MAX_RECORD else b"", stamp


def clamp(document: Any, config: CacheConfig) -> bool | None:
    """Shorten the title input in place. None if it is short enough, False if that would change the title."""
    first = edits.first_message(document)
    text = first.get("text", "")
    prefix = edits.utf8_prefix(text, config.clamp_bytes)
    if len(prefix) == len(text):
        return None
    if edits.keeps_title(text, prefix, config.fallback_words, config.fallback_bytes):
        first["text"] = prefix
        return True
    return False


def _abridge(data: bytes, keep: int) -> tuple[bytes, int]:
    """Leave out most of a long title input, whose parsing is nearly all the cost, and count those bytes.

    What is left out is valid JSON. Whether it has needless escapes, only a reclaim checks.
    """
    found = _TITLE_INPUT.search(data)
    end = data.find(b"\n", found.end()) if found else -1
    if not found or end - found.end() < 2 * keep or data[end - 1] != ord('"'):
        return data, 0
    start = found.end() + keep
    while data[start] >= 0x80 or b"\\" in data[start - 6 : start]:  # not inside a character or an escape
        start += 1
        if start > found.end() + keep + 1000:
            return data, 0
    tail = b'"' + data[start:end]
    try:
        _validate(tail if tail.isascii() else tail.decode())
    except ValueError:
        return data, 0
    return data[:start] + data[end - 1 :], end - 1 - start


def _study(data: bytes, facts: DetailedFacts, config: CacheConfig, orphan: bool) -> None:
    short, left_out = _abridge(data, 2 * config.clamp_bytes + 16)
    document = jsontext.loads(short)
    version, first = document["version"], edits.first_message(document)
    text = first.get("text", "")
    prefix = edits.utf8_prefix(text, config.clamp_bytes)
    if left_out and (
        prefix == text or not edits.title_ends_early(prefix, config.fallback_words, config.fallback_bytes)
    ):
        short, left_out, document = data, 0, jsontext.loads(data)
        first = edits.first_message(document)
        text = first.get("text", "")
    facts.rows = {name: len(jsontext.dumps(row)) for name, row in document["record"]["rows"].items()}
    if left_out:
        facts.rows["titleInput"] += left_out
    if type(version) is not int or version not in edits.KNOWN_VERSIONS:
        facts.skipped = "unknown version"
        return
    facts.oversized = len(edits.utf8_prefix(text, config.clamp_bytes)) < len(text)
    if orphan or facts.oversized:
        facts.exact = jsontext.stringify(document) == short
    if facts.oversized and clamp(document, config):
        facts.saving = left_out + len(jsontext.dumps(text)) - len(jsontext.dumps(first["text"]))


def study(path: str, config: CacheConfig, orphans: frozenset[str]) -> DetailedFacts:
    facts = DetailedFacts(None)
    try:
        data, facts.stamp = read(path)
        _study(data, facts, config, path in orphans)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        facts.skipped = "unreadable"
    return facts
