"""What our own jobs did to logs, so that it is not taken for a loss."""

import contextlib
import os
import time
from pathlib import Path

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.history.database import DamagedError, Database, DatabaseError, key
from dshwatch.platform.files import Stamp, stamp_of

_SCHEMA = "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS writes (log BLOB PRIMARY KEY, body BLOB)"


class OwnWrite(Struct, frozen=True):
    """The last thing that a job did to one log."""

    time: int
    """In nanoseconds."""
    replaced: Stamp | None
    written: Stamp | None
    """None if the log was removed."""
    events: int
    """Of the log that was written, or 0 if the job did not say."""
    salvage: bool

    def came_after(self, seen: Stamp) -> bool:
        """Whether the log as it was `seen` is from before this write."""
        if self.replaced and seen.inode == self.replaced.inode and seen.modified == self.replaced.modified:
            return True
        if self.written and seen.inode == self.written.inode and seen.modified >= self.written.modified:
            return False
        return max(seen.modified, seen.changed) <= self.time


def _key(log: str | Path) -> bytes:
    return key("/".join(os.fspath(log).split(os.sep)[-3:]))


def _database(state: Path) -> Database:
    return Database(state / "own-writes.db", _SCHEMA, 1)


def note(state: Path, log: Path, temporary: Path | None, events: int = 0, salvage: bool = False) -> None:
    """Call this just before `temporary` takes the place of `log`, or, with None, before `log` is removed."""
    written = stamp_of(temporary) if temporary else None
    write = OwnWrite(written.modified if written else time.time_ns(), stamp_of(log), written, events, salvage)
    statement = ("INSERT OR REPLACE INTO writes VALUES (?, ?)", _key(log), jsontext.dumps(write))
    with contextlib.closing(_database(state)) as database:
        try:
            database.run(*statement)
        except DamagedError:
            database.set_aside()
            database.run(*statement)


def last(state: Path, log: str | Path) -> OwnWrite | None:
    with contextlib.closing(_database(state)) as database, contextlib.suppress(DatabaseError, ValueError):
        for (body,) in database.read("SELECT body FROM writes WHERE log = ?", _key(log)):
            return jsontext.load_as(body, OwnWrite)
    return None


def removed(state: Path, log: str | Path, seen: Stamp) -> bool:
    """Whether it was a job that took away the log that was `seen`."""
    write = last(state, log)
    return write is not None and write.written is None and write.came_after(seen)
