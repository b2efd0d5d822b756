"""The durable queue. A job names an intent, and is planned afresh when it runs."""

import contextlib
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from dshwatch import jsontext
from dshwatch.errors import DshwatchError
from dshwatch.history import audit
from dshwatch.home.layout import Listing, read_folder
from dshwatch.jobs import intents
from dshwatch.jobs.intents import State
from dshwatch.platform.files import Stamp, private_folder, stamp_of
from dshwatch.settings import Settings

FORMAT = 1
_ANY = "*"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB, state TEXT, body BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS one_each ON jobs (key) WHERE state = 'pending';
CREATE TABLE IF NOT EXISTS holds (target BLOB PRIMARY KEY, signature TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Kind = str


def Job(kind, target, session=None, **options):  # type: ignore[no-untyped-def]
    """Until every caller builds the types of `intents`."""
    made = next(one for one in intents.AnyJob.__args__ if one.__struct_config__.tag == kind)
    known = {name: value for name, value in options.items() if name in made.__struct_fields__}
    return made(target=target, session=session, **known)


def signature(stamp: Stamp | None) -> str:
    """Changes when a log does. Without one, as for the store, it is whatever the daemon offers next."""
    return f"{stamp.inode} {stamp.size} {stamp.modified}" if stamp else _ANY


def _signature_now(target: str) -> str:
    folder = read_folder(target, Listing()) if os.path.isabs(target) else None
    return signature(stamp_of(folder.log) if folder else None)


def _select(db: sqlite3.Connection, condition: str, *values: object) -> list[intents.Job]:
    rows = db.execute(f"SELECT id, body FROM jobs WHERE {condition} ORDER BY id", values)
    return [structs.replace(jsontext.load_as(body, intents.AnyJob), id=number) for number, body in rows]


class _DamagedError(DshwatchError):
    pass


class Queue:
    """It holds no connection between calls, so a long-lived process follows the file if that is replaced."""

    def __init__(self, settings: Settings | Path) -> None:
        state = settings if isinstance(settings, Path) else settings.state
        self._state, self._path = state, state / "jobs.db"
        try:
            self.jobs()
        except _DamagedError as error:
            print(f"dshwatch: warning: {error}", file=sys.stderr)

    def _prepare(self, db: sqlite3.Connection) -> None:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise DshwatchError(f"{self._path} was written by a newer dshwatch")
        if not version:
            db.executescript(_SCHEMA)
            if last := max((record.job or 0 for record in audit.read(self._state)), default=0):
                # Job numbers in backups and the audit record must stay unique.
                db.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", (last,))

    @contextlib.contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        private_folder(self._state)
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as db, db:
                self._prepare(db)
                db.execute(f"BEGIN {mode}")
                yield db
        except (sqlite3.Error, ValueError) as error:
            if not getattr(error, "sqlite_errorname", _DAMAGE[0]).startswith(_DAMAGE):
                raise DshwatchError(f"the job queue {self._path} cannot be used: {error}") from error
            aside = self._path.rename(self._path.with_name(f"jobs.db.damaged-{time.time_ns()}"))
            message = f"the job queue is damaged ({error}) and was moved to {aside}; backups are not affected"
            audit.append(self._state, audit.Record("queue", "failed", message))
            raise _DamagedError(message) from error

    def may_have_changed(self, since: float) -> bool:
        """Cheaper than reading it. File times are coarse, hence the margin."""
        stamp = stamp_of(self._path)
        return stamp is None or stamp.changed / 1e9 > since - 2

    def jobs(self, pending_only: bool = True) -> list[intents.Job]:
        with self._transaction("DEFERRED") as db:
            return _select(db, "state = 'pending'" if pending_only else "1")

    def is_pending(self, job: intents.Job) -> bool:
        with self._transaction("DEFERRED") as db:
            return bool(_select(db, "id = ? AND state = 'pending'", job.id))

    def add(self, jobs: list[intents.Job]) -> None:
        """The user's own jobs. One that is pending already takes the new options."""
        with self._transaction() as db:
            for job in jobs:
                self._insert(db, job)

    def _insert(self, db: sqlite3.Connection, job: intents.Job) -> None:
        job.id = db.execute(
            "INSERT INTO jobs (key, state, body) VALUES (?, 'pending', ?) "
            "ON CONFLICT (key) WHERE state = 'pending' DO UPDATE SET body = excluded.body RETURNING id",
            (jsontext.dumps([job.kind, job.target, job.variant]), jsontext.dumps(job)),
        ).fetchall()[0][0]

    def offer(self, offers: list[tuple[intents.Job, str]]) -> list[intents.Job]:
        """The daemon's jobs, each with the signature of its target. Returns those that were queued.

        What the user cancelled, restored or undid, and what failed, waits until that signature changes.
        """
        taken = []
        with self._transaction() as db:
            busy = {job.target for job in _select(db, "state = 'pending'")}
            for job, seen in offers:
                target = jsontext.dumps(job.target)
                if job.target in busy:
                    continue
                db.execute(
                    "UPDATE holds SET signature = ? WHERE target = ? AND signature = ?",
                    (seen, target, _ANY),
                )
                if not db.execute(
                    "SELECT 1 FROM holds WHERE target = ? AND signature = ?", (target, seen)
                ).fetchall():
                    self._insert(db, job)
                    taken.append(job)
        return taken

    def finish(self, job: intents.Job, state: State, message: str) -> None:
        job.state, job.message = state, message
        target = jsontext.dumps(job.target)
        with self._transaction() as db:
            db.execute(
                "UPDATE jobs SET state = ?, body = ? WHERE id = ?", (state, jsontext.dumps(job), job.id)
            )
            settled = state == "done" or (state == "unchanged" and not job.by_daemon)
            if state == "dropped" or (settled and job.kind not in ("restore", "undo")):
                db.execute("DELETE FROM holds WHERE target = ?", (target,))
            else:
                db.execute("INSERT OR REPLACE INTO holds VALUES (?, ?)", (target, _signature_now(job.target)))
