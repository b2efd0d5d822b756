"""Evidence of what a log once held, and the tests of whether it still does."""

import collections
import contextlib
import os
import re
from collections.abc import Callable, Hashable, Iterator

import msgspec
from msgspec import Struct

from dshwatch import jsontext
from dshwatch.formats.traits import TRAITS
from dshwatch.home.layout import Home
from dshwatch.home.records import facts_of
from dshwatch.platform.files import Stamp, open_regular
from dshwatch.problems.findings import Outcome
lazy from dshwatch.logs.compare import compare, work_beyond
lazy from dshwatch.logs.read import raw_lines

_COMPARED_ROWS = 200_000
"""How many of a copy's last rows are looked for. It bounds memory; the count of events covers the rest."""
_RECORD_HEAD = 2048
_SEQ = re.compile(rb'"seq":\s*(\d{1,15})')


class _Row(Struct, frozen=True, gc=False):
    type: str = ""
    time: float = 0
    time0: float = 0


_decode_row = msgspec.json.Decoder(_Row).decode


def _rows(path: str) -> Iterator[bytes]:
    lines = raw_lines(path)
    return (line for line in lines if not line.startswith(b'{"type":"session",'))


def occurrence(line: bytes) -> _Row | None:
    """What stays of a row when another tool edits or renumbers it."""
    try:
        return _decode_row(line)
    except ValueError, RecursionError:
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.convert(jsontext.loads(line), _Row)
    return None


def reaches(path: str, time: int) -> bool:
    """Whether the log has a row from that very millisecond. Packed rows count from their first chunk on."""
    digits = str(time).encode()
    return any(digits in line or (b'"time0"' in line[:200] and _packs(line, time)) for line in _rows(path))


def _packs(line: bytes, time: int) -> bool:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        row = jsontext.loads(line)
        return bool(row["time0"] <= time <= row["time0"] + sum(row["data"]["dt"]))
    return False


def time_of(path: str, seq: int) -> float | None:
    marker = re.compile(rb'"seq":\s*%d\b' % seq)
    row = next((occurrence(line) for line in _rows(path) if marker.search(line, 0, 200)), None)
    return row.time if row else None


def holds(path: str, copy: str, identity: Callable[[bytes], Hashable] = hash) -> bool:
    """Whether the log has the rows of `copy`, by default to the letter."""
    wanted = set(collections.deque(map(identity, _rows(copy)), _COMPARED_ROWS)) - {None}
    for line in _rows(path):
        wanted.discard(identity(line))
        if not wanted:
            break
    return not wanted


def shared_events(path: str, copy: str) -> int:
    return compare(path, copy).shared


def lacks_messages(path: str, copy: str) -> bool:
    return work_beyond(copy, path) > 0


def record_ahead(home: Home, outcome: Outcome) -> tuple[int, Stamp] | None:
    """The events that the harness's cache has counted in this very log, if the log has fewer.

    The harness flushes a log before it writes the record. With the count comes the record's stamp.
    """
    if not outcome.id or not (path := home.record(outcome.id)):
        return None
    try:
        with open_regular(path) as file:  # a record can be huge, and its first row nearly always tells
            seqs, stamp = _SEQ.findall(file.read(_RECORD_HEAD)), Stamp.of(os.fstat(file.fileno()))
    except OSError:
        return None
    if max(map(int, seqs), default=outcome.events) < outcome.events:
        return None
    if not (record := facts_of(home, outcome.id)) or record.highest_seq < outcome.events:
        return None
    identity = record.identity
    if (identity.created_at, identity.cwd) != (outcome.created_at, outcome.cwd):
        return None
    if (identity.format_version or min(TRAITS)) != outcome.format:  # only the first releases name none
        return None
    return record.highest_seq + 1, stamp
