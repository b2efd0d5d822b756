"""The list of what the mirror holds. docs/mirror.md describes the format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from dshwatch import jsontext
from dshwatch.history.database import DamagedError, Database, key, text_of
from dshwatch.platform.files import Stamp

FORMAT = 1
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS versions (
    id INTEGER PRIMARY KEY, session BLOB, place BLOB, state TEXT, size INTEGER, checked INTEGER,
    unsynced INTEGER, body TEXT
);
CREATE INDEX IF NOT EXISTS by_session ON versions (session);
CREATE TABLE IF NOT EXISTS attachments (
    session BLOB, digest TEXT, checked INTEGER, places TEXT, PRIMARY KEY (session, digest)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_digest ON attachments (digest);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID
"""

PieceName = Annotated[str, Meta(pattern=r"^[^/\\]+$")]
State = Literal["current", "replaced", "deleted", "damaged"]


class Summary(Struct, frozen=True, omit_defaults=True):
    """What a list shows of a session whose log is gone."""

    format: int
    events: int
    title: str | None = None
    cwd: str | None = None
    parent: str | None = None
    subagent: bool = False
    updated_at: int = 0


class Version(Struct, kw_only=True, omit_defaults=True):
    """One log as it was at one time. `id`, `session` and `place` are columns, and the rest is the body."""

    id: int = 0
    session: str = ""
    place: str = ""
    state: State = "current"
    pieces: list[tuple[PieceName, int]] = field(default_factory=list)
    """The log is so many bytes from the start of each of these files, one after the other."""
    crc: int = 0
    """CRC-32, which unlike a hash can be carried on from a stored value after a restart."""
    synced: tuple[int, int] | None = None
    """The size and CRC of what has surely reached the disk. None if all of it has."""
    anchor: int = 0
    last_append: int = 0
    """Where the bytes that were copied last begin."""
    sealed: bool = False
    """The last piece's file goes on with another version's bytes, so an append starts a new piece."""
    stamp: Stamp
    """Of the log, when it was last read."""
    written: float = 0
    """When it was last brought up to date."""
    touched: int = 0
    """The latest change to its files that is known to have done no harm, by their own clock."""
    checked: int = 0
    """When it was last verified."""
    ended: float = 0
    """When the log was found to be otherwise."""
    judged: bool = False
    """Whether it has been settled if anything in it was lost, or, if it is damaged, that has been told."""
    summary: Summary | None = None

    @property
    def size(self) -> int:
        return self.pieces[0][1] if len(self.pieces) == 1 else sum(length for _, length in self.pieces)

    @property
    def name(self) -> str:
        return self.place.rpartition("/")[2]

    @property
    def copy_id(self) -> str:
        return f"mirror-{self.id}"


class Catalog(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "catalog.db", _SCHEMA, FORMAT)

    def versions(self, condition: str = "1", *values: object) -> list[Version]:
        """Oldest first."""
        found = []
        query = f"SELECT id, session, place, CAST(body AS BLOB) FROM versions WHERE {condition} ORDER BY id"
        for number, session, place, body in self.read(query, *values):
            try:
                version = jsontext.load_as(body, Version)
                version.id, version.session, version.place = number, text_of(session), text_of(place)
            except (ValueError, TypeError, AttributeError) as error:
                raise DamagedError(f"{self.path} is damaged: {error}") from error
            found.append(version)
        return found

    def every(self) -> Iterator[Version]:
        """A few at a time, to keep the daemon small."""
        last = 0
        while page := self.versions(
            "id IN (SELECT id FROM versions WHERE id > ? ORDER BY id LIMIT 200)", last
        ):
            yield from page
            last = page[-1].id

    def of(self, session_id: str) -> list[Version]:
        return self.versions("session = ?", key(session_id))

    def save(self, version: Version) -> None:
        number, session, place = version.id, version.session, version.place
        version.id, version.session, version.place = 0, "", ""
        body = jsontext.dumps(version).decode()
        version.id, version.session, version.place = number or self._next_id(), session, place
        self.run(
            "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            if not number
            else "UPDATE versions SET state = ?4, size = ?5, checked = ?6, unsynced = ?7, body = ?8 "
            "WHERE id = ?1 AND session = ?2 AND place = ?3",
            *(version.id, key(session), key(place), version.state, version.size, version.checked),
            *(version.synced is not None, body),
        )

    def _next_id(self) -> int:
        """No number is used twice, so that a queued restore cannot come to mean another copy."""
        number = int(self.note("last-id") or 0) + 1
        self.set_note("last-id", str(number))
        return number

    def drop(self, version: Version) -> None:
        self.run("DELETE FROM versions WHERE id = ?", version.id)

    def note(self, name: str) -> str:
        rows = self.read("SELECT CAST(value AS BLOB) FROM notes WHERE name = ?", name)
        return text_of(rows[0][0]) if rows else ""

    def set_note(self, name: str, value: str) -> None:
        self.run("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, key(value))
