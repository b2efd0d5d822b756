"""A small versioned SQLite file that several dshwatch processes share."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dshwatch.errors import DshwatchError
from dshwatch.platform import files


class DatabaseError(DshwatchError):
    """The file cannot be used just now, as on a full or read-only disk."""


class DamagedError(DatabaseError):
    pass


class Database:
    """It is opened on first use, and reading does not create it. What is deleted is overwritten."""

    def __init__(self, path: Path, schema: str, version: int) -> None:
        self.path, self._schema, self._version = path, schema, version
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def was_replaced(self) -> bool:
        """Whether the open file was deleted or replaced. If so, the next use opens it anew."""
        if self._connection is None or ((stamp := files.stamp_of(self.path)) and stamp.inode == self._inode):
            return False
        self.close()
        return True

    def _open(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        files.private_folder(self.path.parent)
        with contextlib.suppress(FileExistsError):
            self.path.touch(0o600, exist_ok=False)
        with contextlib.ExitStack() as failure:
            db = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
            failure.callback(db.close)
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) > self._version:
                raise DatabaseError(f"{self.path} was written by a newer dshwatch")
            db.executescript("PRAGMA secure_delete = ON; PRAGMA cache_size = -200")
            if not found:
                db.executescript(f"{self._schema}; PRAGMA user_version = {self._version}")
            if db.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
                db.executescript(
                    "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250;"
                    "PRAGMA journal_size_limit = 0"
                )
            self._inode = files.Stamp.of(self.path.stat()).inode
            failure.pop_all()
        self._connection = db
        return db

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._open().execute(statement, values).fetchall()
        except OSError as error:
            raise DatabaseError(f"{self.path} cannot be used: {error.strerror}") from error
        except sqlite3.ProgrammingError, sqlite3.IntegrityError:
            raise
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")  # without one, text is undecodable
            if name == "SQLITE_ERROR" and self._has_its_tables():
                raise  # the statement is at fault, which is no reason to give up the file
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise DamagedError(f"{self.path} is damaged: {error}") from error
            raise DatabaseError(f"{self.path} cannot be used: {error}") from error

    def _has_its_tables(self) -> bool:
        query = "SELECT sql FROM sqlite_master ORDER BY name"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(":memory:")) as model:
            model.executescript(self._schema)
            return self._open().execute(query).fetchall() == model.execute(query).fetchall()
        return False

    def read(self, query: str, *values: object) -> list[Any]:
        exists = self._connection or (files.exists(self.path) and self.path.stat().st_size)
        return self.run(query, *values) if exists else []

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """It is also the lock that keeps other writers out."""
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            self.close()  # which rolls back, whatever state the failure left
            raise

    def set_aside(self) -> None:
        """Give up a damaged file, so that the next write starts a new one."""
        self.close()
        for suffix in ("-wal", "-shm", "-journal"):
            files.remove(self.path.with_name(self.path.name + suffix))
        with contextlib.suppress(FileNotFoundError):
            files.swap(self.path, self.path.with_name(self.path.name + ".damaged"))


def key(text: str) -> bytes:
    """Ids and paths are kept as bytes, since they need not be valid Unicode."""
    return text.encode(errors="surrogatepass")


def text_of(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")
