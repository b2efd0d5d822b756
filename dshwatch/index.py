"""A cache of what was learnt from files. Losing it costs only the time to read them again."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dshwatch import jsontext
from dshwatch.errors import DshwatchError
from dshwatch.platform.files import private_folder

_RULE_PACKAGES = ("problems", "formats", "check", "repair", "logs", "scan", "home")


def _sources(folder: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.name, (status := entry.stat()).st_size, status.st_mtime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _sources(entry.path)


def _rules_fingerprint() -> str:
    """Changes with any file that a finding or a plan can depend on, as by an upgrade or an edit."""
    folders = (os.path.join(os.path.dirname(__file__), package) for package in _RULE_PACKAGES)
    return f"{zlib.crc32(ascii([sorted(_sources(folder)) for folder in folders]).encode()):08x}"


_RULES = _rules_fingerprint()
LOGS, PROSPECTS = f"logs {_RULES}", f"prospects {_RULES}"
"""The shelves of what was learnt from logs, which start afresh whenever the rules change."""


class Index:
    """Shelves of JSON values by key. If the file cannot be used, it lives in memory."""

    def __init__(self, state: Path) -> None:
        self._path = state / "index.db"
        self._db = self._open()

    def __del__(self) -> None:
        """A connection refers to itself, so it would stay open until the next collection."""
        if hasattr(self, "_db"):
            self._db.close()

    def reopen(self) -> None:
        """For a long-lived process: the file may have been rebuilt, or have become usable again."""
        self._db.close()
        self._db = self._open()

    def _open(self, rebuilt: bool = False) -> sqlite3.Connection:
        try:
            private_folder(self._path.parent)
            return _connect(self._path)
        except (OSError, sqlite3.Error) as error:
            return _connect(":memory:") if rebuilt else self._recover(error)

    def _recover(self, error: Exception) -> sqlite3.Connection:
        if getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
        ):
            with contextlib.suppress(OSError):
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            return self._open(rebuilt=True)
        return _connect(":memory:")

    def _run(self, statement: str, *rows: tuple[Any, ...]) -> list[Any]:
        for _ in range(2):
            try:
                with self._db:
                    return [found for row in rows for found in self._db.execute(statement, row)]
            except sqlite3.Error as error:
                self._db.close()
                self._db = self._recover(error)
        return []

    def load[T](self, shelf: str, kind: type[T], key: str | None = None) -> dict[str, T]:
        query = "SELECT key, value FROM facts WHERE shelf = ?"
        rows = (
            self._run(query, (shelf,))
            if key is None
            else self._run(f"{query} AND key = ?", (shelf, _key(key)))
        )
        found = {}
        for stored, value in rows:
            try:
                found[stored.decode(errors="surrogatepass")] = jsontext.load_as(value, kind)
            except ValueError, TypeError, AttributeError:
                continue  # a damaged entry is simply learnt again
        return found

    def get[T](self, shelf: str, key: str, kind: type[T]) -> T | None:
        return self.load(shelf, kind, key).get(key)

    def put(self, shelf: str, values: dict[str, Any]) -> None:
        rows = ((shelf, _key(key), jsontext.dumps(value)) for key, value in values.items())
        self._run("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", *rows)

    def drop(self, shelf: str, keys: Iterable[str]) -> None:
        self._run("DELETE FROM facts WHERE shelf = ? AND key = ?", *((shelf, _key(key)) for key in keys))

    def forget(self, session_id: str, log_paths: Iterable[str]) -> None:
        """Erase what is known of one session, from the free pages and the write-ahead log too."""
        paths = list(log_paths)
        for shelf in (LOGS, PROSPECTS):
            self.drop(shelf, paths)
            self.drop_others(shelf)
        named = b'"id":' + jsontext.dumps(session_id)
        self._run("DELETE FROM facts WHERE instr(value, ?) OR key = ?", (named, _key(session_id)))
        try:
            self._db.execute("VACUUM")
            busy = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except sqlite3.Error as error:
            raise DshwatchError(f"{self._path} could not be wiped: {error}") from error
        if busy:
            raise DshwatchError(f"{self._path} is in use, and could not be wiped; try again")

    def drop_others(self, shelf: str) -> None:
        """Forget the shelves of the same first word, which are for other versions or settings."""
        self._run("DELETE FROM facts WHERE shelf LIKE ? AND shelf != ?", (shelf.split()[0] + " %", shelf))


def _key(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


def _connect(path: os.PathLike[str] | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=10, check_same_thread=False)
    db.executescript(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;"
        "CREATE TABLE IF NOT EXISTS facts (shelf TEXT, key BLOB, value BLOB, PRIMARY KEY (shelf, key))"
    )
    return db
