"""The durable queue of jobs, and what the daemon is not to queue again."""

import contextlib
import os
import sqlite3
import sys
import time
from collections.abc import Iterator

from msgspec import structs

from dshwatch import jsontext
from dshwatch.errors import DshwatchError
from dshwatch.history import audit
from dshwatch.history.places import Places
from dshwatch.history.timeline import timeline
from dshwatch.home.layout import Listing, read_folder
from dshwatch.jobs.intents import WHOLE_TARGETS, AnyJob, Job, State, Unknown
from dshwatch.platform import files
from dshwatch.platform.files import Stamp, private_folder, stamp_of
from dshwatch.settings import Settings

FORMAT = 2
_ANY = "*"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_SCHEMA = (
    "TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB, state TEXT, body BLOB)",
    "UNIQUE INDEX IF NOT EXISTS one_each ON jobs (key) WHERE state = 'pending'",
    "TABLE IF NOT EXISTS holds (target BLOB PRIMARY KEY, signature TEXT)",
    "TABLE IF NOT EXISTS unreported (id INTEGER PRIMARY KEY)",
)


def signature(stamp: Stamp | None) -> str:
    """Changes when a log does. Without one, as for the store, it is whatever the daemon offers next."""
    return f"{stamp.inode} {stamp.size} {stamp.modified}" if stamp else _ANY


def _signature_now(target: str) -> str:
    folder = None if target in WHOLE_TARGETS else read_folder(target, Listing())
    return signature(stamp_of(folder.log) if folder else None)


class _DamagedError(DshwatchError):
    pass


class Queue:
    """It holds no connection between calls, so a long-lived process follows the file if that is replaced."""

    def __init__(self, settings: Settings) -> None:
        self._state, self._path = settings.state, settings.state / "jobs.db"
        self._places = Places(settings)
        try:
            self.jobs()
        except _DamagedError as error:
            print(f"dshwatch: warning: {error}", file=sys.stderr)

    def _stored(self, target: str) -> str:
        return target if target in WHOLE_TARGETS else self._places.stored(target)

    def _key(self, job: Job) -> bytes:
        apart = job.roots if job.roots and job.roots.named and job.target in WHOLE_TARGETS else None
        return jsontext.dumps([job.kind, self._stored(job.target), job.variant, apart])

    def _encode(self, job: Job) -> bytes:
        return jsontext.dumps(structs.replace(job, target=self._stored(job.target)))

    def _decode(self, number: int, state: State, body: bytes) -> Job:
        try:
            job: Job = jsontext.load_as(body, AnyJob)  # type: ignore[arg-type]  # a union is no `type`
        except ValueError, TypeError:
            return Unknown(id=number, state=state)
        job.id, job.state = number, state
        if job.target not in WHOLE_TARGETS:
            job.roots = job.roots or self._places.roots_around(job.target)
            job.target = self._places.path(job.target, job.roots)
        return job

    def _select(self, db: sqlite3.Connection, condition: str) -> list[Job]:
        rows = db.execute(f"SELECT id, state, body FROM jobs WHERE {condition} ORDER BY id")
        return [self._decode(*row) for row in rows]

    def _upgrade(self, db: sqlite3.Connection) -> None:
        """Format 1 stored whole paths."""
        for job in self._select(db, "state = 'pending'"):
            if not isinstance(job, Unknown):
                values = self._key(job), self._encode(job), job.id
                db.execute("UPDATE OR IGNORE jobs SET key = ?, body = ? WHERE id = ?", values)
        for (old,) in db.execute("SELECT target FROM holds").fetchall():
            if os.path.isabs(target := jsontext.load_as(old, str)):
                new = jsontext.dumps(self._stored(self._places.path(target)))
                db.execute("UPDATE OR REPLACE holds SET target = ? WHERE target = ?", (new, old))

    def _prepare(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA user_version").fetchone()[0] == FORMAT:
            return
        db.execute("BEGIN IMMEDIATE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise DshwatchError(f"{self._path} was written by a newer dshwatch")
        for statement in _SCHEMA:
            db.execute(f"CREATE {statement}")
        if version == 1:
            self._upgrade(db)
        elif not version and (last := timeline(self._state).last_job):
            # Job numbers in backups and the audit record must stay unique.
            db.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", (last,))
        db.execute(f"PRAGMA user_version = {FORMAT}")
        db.execute("COMMIT")

    @contextlib.contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        private_folder(self._state)
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as db, db:
                self._prepare(db)
                db.execute(f"BEGIN {mode}")
                yield db
        except sqlite3.Error as error:
            if not getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
                raise DshwatchError(f"the job queue {self._path} cannot be used: {error}") from error
            files.swap(self._path, aside := self._path.with_name(f"jobs.db.damaged-{time.time_ns()}"))
            message = f"the job queue is damaged ({error}) and was moved to {aside}; backups are not affected"
            audit.append(self._state, audit.Record("queue", "failed", message))
            raise _DamagedError(message) from error

    def may_have_changed(self, since: float) -> bool:
        """Cheaper than reading it. File times are coarse, hence the margin."""
        stamp = stamp_of(self._path)
        return stamp is None or stamp.modified / 1e9 > min(since, time.time()) - 2

    def jobs(self, pending_only: bool = True) -> list[Job]:
        """Reading does not create the queue, so it works where nothing can be written."""
        try:
            os.stat(self._path)
        except FileNotFoundError, NotADirectoryError:
            return []
        with self._transaction("DEFERRED") as db:
            return self._select(db, "state = 'pending'" if pending_only else "1")

    def is_pending(self, job: Job) -> bool:
        with self._transaction("DEFERRED") as db:
            return bool(
                db.execute("SELECT 1 FROM jobs WHERE id = ? AND state = 'pending'", (job.id,)).fetchall()
            )

    def add(self, jobs: list[Job]) -> None:
        """The user's own jobs. One that is pending already takes the new options."""
        with self._transaction() as db:
            for job in jobs:
                self._insert(db, job)

    def _insert(self, db: sqlite3.Connection, job: Job) -> None:
        job.roots = job.roots or self._places.roots
        key, body = self._key(job), self._encode(job)
        if twin := db.execute("SELECT id FROM jobs WHERE key = ? AND state = 'pending'", (key,)).fetchall():
            job.id = twin[0][0]
            db.execute("UPDATE jobs SET body = ? WHERE id = ?", (body, job.id))
        else:
            added = db.execute("INSERT INTO jobs (key, state, body) VALUES (?, 'pending', ?)", (key, body))
            job.id = added.lastrowid or 0

    def offer(self, offers: list[tuple[Job, str]]) -> list[Job]:
        """The daemon's jobs, each with the signature of its target. Returns those that were queued.

        What the user cancelled, restored or undid, and what failed, waits until that signature changes.
        """
        taken = []
        with self._transaction() as db:
            busy = {
                job.target for job in self._select(db, "state = 'pending'") if not isinstance(job, Unknown)
            }
            for job, seen in offers:
                if job.target in busy:
                    continue
                target = jsontext.dumps(self._stored(job.target))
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

    def finish(self, job: Job, state: State, message: str) -> None:
        job.state, job.message = state, message
        with self._transaction() as db:
            if isinstance(job, Unknown):  # its body stays, for a release that can read it
                db.execute("UPDATE jobs SET state = ? WHERE id = ?", (state, job.id))
                return
            db.execute("UPDATE jobs SET state = ?, body = ? WHERE id = ?", (state, self._encode(job), job.id))
            target = jsontext.dumps(self._stored(job.target))
            settled = state == "done" or (state == "unchanged" and not job.by_daemon)
            if state == "dropped" or (settled and job.clears_hold):
                db.execute("DELETE FROM holds WHERE target = ?", (target,))
            elif job.clears_hold or job.goes_back:
                db.execute("INSERT OR REPLACE INTO holds VALUES (?, ?)", (target, _signature_now(job.target)))

    def report_later(self, jobs: list[Job]) -> None:
        """These ended in a run that nobody watched."""
        with self._transaction() as db:
            db.executemany("INSERT OR IGNORE INTO unreported VALUES (?)", [(job.id,) for job in jobs])

    def take_unreported(self) -> list[Job]:
        """The jobs that ended in a run that nobody watched. Each is returned once."""
        with self._transaction("DEFERRED") as db:
            jobs = self._select(db, "id IN (SELECT id FROM unreported)")
        if jobs:
            with self._transaction() as db:
                db.executemany("DELETE FROM unreported WHERE id = ?", [(job.id,) for job in jobs])
        return jobs

    def forget(self, session_id: str) -> None:
        """Delete a session's jobs, pending ones too, and leave nothing of them in the file."""
        with self._transaction() as db:
            db.execute("PRAGMA secure_delete = ON")
            gone = [(job.id,) for job in self._select(db, "1") if job.session == session_id]
            db.executemany("DELETE FROM jobs WHERE id = ?", gone)
            db.execute("COMMIT")
            db.execute("VACUUM")
        for aside in self._state.glob("jobs.db.damaged-*"):
            if jsontext.dumps(session_id) in aside.read_bytes():
                files.remove(aside)
