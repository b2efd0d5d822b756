"""Runs queued jobs. It is the one door through which anything in the home is changed."""

import contextlib
import importlib
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dshwatch.errors import DshwatchError, HarnessRunningError, RefusedError, explain
from dshwatch.history import audit
from dshwatch.history.backups import Backups
from dshwatch.home import processes
from dshwatch.home.guard import Guard
from dshwatch.jobs.changeset import Writer
from dshwatch.jobs.intents import Job, State
from dshwatch.jobs.queue import Queue
from dshwatch.jobs.work import GoneError, Prepare, Work
from dshwatch.platform import files, locks
from dshwatch.platform.files import private_folder
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings


def _prepare(job: Job) -> Prepare:
    try:
        return importlib.import_module(f"dshwatch.jobs.kinds.{job.kind.replace('-', '_')}").prepare
    except (ModuleNotFoundError, AttributeError):
        module = {"repair": "mend", "salvage": "mend", "undo": "revert", "restore": "revert"}.get(
            job.kind, job.kind
        )
        return getattr(importlib.import_module(f"dshwatch.jobs.kinds.{module}"), f"prepare_{job.kind}")


def _samples(work: Work) -> list:
    return work.samples + ([work.sample] if work.sample else [])


_BATCH = 200
"""Candidates per boot of the installed harness, which lists its whole store for each old log."""
_PATIENCE = 600


@contextlib.contextmanager
def _only_run(state: Path, waiting: Callable[[], None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for attempt in range(_PATIENCE * 10):
            try:
                stack.enter_context(locks.exclusive(private_folder(state) / "run.lock"))
                break
            except BlockingIOError:
                if not attempt:
                    waiting()
                time.sleep(0.1)
        else:
            raise RefusedError("another dshwatch is still running jobs for this home")
        yield


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    """Consecutive repairs of different logs share a boot of the harness. The store's comes before them."""
    for mends, group in itertools.groupby(jobs, lambda job: job.kind in ("repair", "salvage", "store")):
        batch: list[Job] = []
        for job in sorted(group, key=lambda job: job.kind != "store"):
            if not mends or job.kind == "store":
                yield [job]
                continue
            if len(batch) == _BATCH or any(job.session == other.session for other in batch):
                yield batch
                batch = []
            batch.append(job)
        if batch:
            yield batch


def _state_after(error: Exception) -> State:
    if isinstance(error, GoneError):
        return "dropped"
    return "refused" if isinstance(error, DshwatchError) else "failed"


class _Run:
    def __init__(
        self, settings: Settings, queue: Queue, guard: Guard, finished: Callable[[Job], None]
    ) -> None:
        self._state, self._queue, self._guard, self._finished = settings.state, queue, guard, finished
        self._scanner = Scanner(settings)
        self._writer = Writer(settings, guard, self._scanner.index)
        self._backups = Backups(settings.state)
        self._scratch = settings.state / "staging"
        self._name = audit.now()

    def recover(self) -> None:
        """Settle what a kill or a failure left behind."""
        if record := self._writer.recover(self._scratch):
            for job in self._queue.jobs():
                if job.id == record.job:
                    job.backup = record.backup
                    self._finish(job, "done", record.message)
            self._writer.settled()

    def clean(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self._state, self._state / "exports"):
            files.temporary_for(folder / "any").unlink(missing_ok=True)
        for pid, folder in self._backups.partial_folders():
            if not processes.is_running(pid):
                shutil.rmtree(folder, ignore_errors=True)

    def _finish(self, job: Job, state: State, message: str) -> None:
        self._queue.finish(job, state, message)
        self._finished(job)

    @contextlib.contextmanager
    def _attempt(self, job: Job) -> Iterator[None]:
        """One failed job does not stop the rest. A running harness stops them all, and ends none."""
        try:
            yield
        except HarnessRunningError:
            raise
        except Exception as error:
            self.recover()
            if self._queue.is_pending(job):
                state = _state_after(error)
                with contextlib.suppress(OSError):  # a full disk must not hide the failure itself
                    audit.append(
                        self._state, audit.Record(job.kind, state, explain(error), job.id, job.session)
                    )
                self._finish(job, state, explain(error))

    def run(self, batch: list[Job]) -> None:
        prepared: list[tuple[Job, Work]] = []
        for job in batch:
            self._guard.check()
            with self._attempt(job), self._writer.locking([Path(job.target, "log")]):
                prepared.append((job, _prepare(job)(job, self._scanner, self._scratch / str(job.id))))
        refusals = self._second_opinion([work for _, work in prepared])
        for job, work in prepared:
            self._guard.check()
            if self._queue.is_pending(job):
                with self._attempt(job):
                    for sample in _samples(work):
                        if refusal := refusals.get(sample.path):
                            raise RefusedError(refusal)
                    self._commit(job, work)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _second_opinion(self, works: list[Work]) -> dict[str, str]:
        samples = [one for work in works for one in _samples(work)]
        opinion = self._scanner.harness
        try:
            refusals = opinion.refusals(samples) if samples else {}
        except DshwatchError as error:
            return {
                one.path: f"{error}; --no-validator repairs without the installed harness" for one in samples
            }
        return {
            path: f"harness {opinion.version} refuses the result: {why}"
            for path, why in refusals.items()
            if why
        }

    def _commit(self, job: Job, work: Work) -> None:
        if not work.changes:
            self._finish(job, "unchanged", work.message)
            return
        backup = self._backups.draft(job.kind, job.session, job.id, self._name)
        record = audit.Record(job.kind, "done", work.message, job.id, job.session, edits=work.edits)
        # Companions go first: a cache record without seqs suits the old log as well as the new.
        self._writer.commit(work.companions() + work.changes, backup, record)
        job.backup = backup.id
        self._finish(job, "done", work.message)
        self._writer.settled()


def run_pending(
    settings: Settings,
    queue: Queue,
    finished: Callable[[Job], None],
    waiting: Callable[[], None] = lambda: None,
    only: set[int] | None = None,
) -> None:
    locks.require_linux()
    with _only_run(settings.state, waiting):
        guard = Guard(settings.home)
        try:
            guard.check()
            run = _Run(settings, queue, guard, finished)
            try:
                run.recover()
                for batch in _batches([job for job in queue.jobs() if only is None or job.id in only]):
                    run.run(batch)
            finally:
                run.clean()
        except HarnessRunningError as error:
            if queue.jobs():
                audit.append(settings.state, audit.Record("run-pending", "delayed", str(error)))
            raise


def rehearse(settings: Settings, jobs: list[Job]) -> Iterator[tuple[Job, Work, bool]]:
    """What each job would do, and whether it is refused. It writes nothing in the home and takes no lock."""
    scanner = Scanner(settings)
    for job in jobs:
        with tempfile.TemporaryDirectory(prefix="dshwatch-") as scratch:
            try:
                yield job, _prepare(job)(job, scanner, Path(scratch)), False
            except (DshwatchError, OSError) as error:
                yield job, Work(explain(error)), True
