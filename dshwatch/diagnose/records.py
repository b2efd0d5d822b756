"""What one record of the projection cache holds, and what a reclaim would make of it."""

import os
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from dshwatch import jsontext
from dshwatch.config import CacheConfig
from dshwatch.home.layout import Stamp
from dshwatch.home.reader import open_regular
from dshwatch.repair import records

MAX_RECORD = 256 << 20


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


class _Record(Struct):
    rows: dict[str, Raw]


class _Document(Struct):
    version: Any
    record: _Record


_decode = msgspec.json.Decoder(_Document).decode


def read(path: str | os.PathLike[str]) -> tuple[bytes, Stamp]:
    with open_regular(path) as file:
        stamp = Stamp.of(os.fstat(file.fileno()))
        return file.read(stamp.size) if stamp.size <= MAX_RECORD else b"", stamp


def clamp(document: Any, config: CacheConfig) -> bool | None:
    """Shorten the title input in place. None if it is short enough, False if that would change the title."""
    first = records.first_message(document)
    text = first.get("text", "")
    prefix = records.utf8_prefix(text, config.clamp_bytes)
    if len(prefix) == len(text):
        return None
    if records.keeps_title(text, prefix, config.fallback_words, config.fallback_bytes):
        first["text"] = prefix
        return True
    return False


def _outline(data: bytes) -> tuple[Any, dict[str, int]]:
    try:
        outline = _decode(data)
    except msgspec.DecodeError:  # perhaps only for a lone surrogate
        document = jsontext.loads(data)
        return document["version"], {
            name: len(jsontext.dumps(row)) for name, row in document["record"]["rows"].items()
        }
    return outline.version, {name: len(row) for name, row in outline.record.rows.items()}


def study(path: str, config: CacheConfig, orphans: frozenset[str]) -> DetailedFacts:
    facts = DetailedFacts(None)
    try:
        data, facts.stamp = read(path)
        version, facts.rows = _outline(data)
        if type(version) is not int or version not in records.KNOWN_VERSIONS:
            facts.skipped = "unknown version"
        elif path in orphans or facts.rows.get("titleInput", 0) > config.clamp_bytes:
            document = jsontext.loads(data)
            facts.exact = jsontext.stringify(document) == data
            first = records.first_message(document)
            text = first.get("text")
            facts.oversized = clamp(document, config) is not None
            if text is not first.get("text"):
                facts.saving = len(jsontext.dumps(text)) - len(jsontext.dumps(first["text"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        facts.skipped = "unreadable"
    return facts
