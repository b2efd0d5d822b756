"""Stops the projection cache from describing a log as it no longer is.

Nothing ties a record to its log's content, and the harness believes a stale one.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Raw

from dshwatch import jsontext
from dshwatch.formats.lines import Json, as_object
from dshwatch.home.layout import Home
from dshwatch.home.records import read_stamped
from dshwatch.platform.files import Stamp, is_file

_SHOWN_IN_THE_SIDEBAR = ("title", "sessionListMetadata")
_SMALL = 16 << 20
_MAX_SINGLE_FILE = 1 << 29
"""The longest text that the harness itself can read."""
_members = msgspec.json.Decoder(dict[str, Raw]).decode


def forget_seqs(record: Json, identity: Json) -> None:
    """Keep what names and sorts the session, marked as from no event, so that the log is read anew."""
    rows = as_object(record["rows"])
    record["rows"] = {name: rows[name] | {"seq": -1} for name in rows if name in _SHOWN_IN_THE_SIDEBAR}
    record["identity"].update(identity)


def _reset_record(path: Path, identity: Json) -> tuple[bytes, Stamp] | None:
    data, stamp = read_stamped(path)
    document = jsontext.loads(data)
    forget_seqs(document["record"], identity)
    return (content, stamp) if (content := jsontext.stringify(document)) != data else None


def _reset_single_file(home: Home, identities: Mapping[str, Json]) -> tuple[bytes, Stamp] | None:
    """A large one is cut down for every session at once, so that the next job need not write it all again."""
    path = home.single_file_cache
    if (large := os.stat(path).st_size > _SMALL) and any(home.records.glob("*.json")):
        return None  # the harness no longer reads it, and `cache reclaim` removes it
    data, stamp = read_stamped(path, _MAX_SINGLE_FILE)
    document = _members(data)
    tables = _members(document["tables"])
    records, changed = _members(tables["sessions"]), False
    for session_id in records.keys() if large else records.keys() & identities.keys():
        record = jsontext.loads(bytes(records[session_id]))
        before = jsontext.dumps(record)
        forget_seqs(record, identities.get(session_id, {}))
        records[session_id] = Raw(after := jsontext.dumps(record))
        changed |= after != before
    tables["sessions"] = Raw(jsontext.dumps(records))
    document["tables"] = Raw(jsontext.dumps(tables))
    return (msgspec.json.format(jsontext.dumps(document), indent=2) + b"\n", stamp) if changed else None


def resets(home: Home, identities: Mapping[str, Json]) -> Iterator[tuple[Path, bytes, Stamp]]:
    """Each file to replace, for these sessions. Their values are the members of the header that change."""
    paths = {path: session_id for session_id in identities if (path := home.record(session_id))}
    for path in (*paths, home.single_file_cache):
        if not is_file(path):
            continue
        try:
            reset = (
                _reset_record(path, identities[paths[path]])
                if path in paths
                else _reset_single_file(home, identities)
            )
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            continue  # the harness cannot use it either
        if reset:
            yield path, *reset
