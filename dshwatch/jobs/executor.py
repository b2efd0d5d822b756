"""Runs queued jobs. It is the one door through which anything in the home is changed."""

import contextlib
import functools
import importlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from dshwatch.errors import DshwatchError, HarnessRunningError, RefusedError, UsageError, explain, own_failure
from dshwatch.history import audit
from dshwatch.history.backups import Backups, Damaged
from dshwatch.history.places import Places, Roots
from dshwatch.home.guard import Guard
from dshwatch.home.layout import Home
from dshwatch.jobs import journal
from dshwatch.jobs.changeset import Writer
from dshwatch.jobs.intents import Job, Restore, State, StoreRepair, Undo, Unknown
from dshwatch.jobs.journal import Journal
from dshwatch.jobs.queue import Queue
from dshwatch.jobs.work import GoneError, NeedsForceError, Work, find_folder
from dshwatch.platform import files
from dshwatch.scan.scanner import Progress, Scanner
from dshwatch.scratch import scratch_folder
from dshwatch.settings import Settings
from dshwatch.state import remember_home

_BATCH = 200
"""Candidates per boot of the installed harness, which lists its whole store for each old log."""
_STEPS_PER_JOB = 1000


def _prepare(
    job: Job, scanner: Scanner, scratch: Path, advance: Callable[[float], None] = lambda share: None
) -> Work:
    module = importlib.import_module(f"dshwatch.jobs.kinds.{job.kind.replace('-', '_')}")
    work: Work = module.prepare(job, scanner, scratch, *[advance] * job.slow_to_prepare)
    return work


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    """Consecutive repairs of different logs share a boot of the harness. The store's comes before them."""
    for _, group in itertools.groupby(
        jobs, lambda job: (job.mends_one_log or isinstance(job, StoreRepair), job.roots)
    ):
        batch: dict[str | None, Job] = {}
        for job in sorted(group, key=lambda job: not isinstance(job, StoreRepair)):
            if not job.mends_one_log:
                yield [job]
                continue
            if len(batch) == _BATCH or job.session in batch:
                yield list(batch.values())
                batch = {}
            batch[job.session] = job
        if batch:
            yield list(batch.values())


def _ending(error: Exception) -> tuple[State, str]:
    if isinstance(error, DshwatchError):
        return "dropped" if isinstance(error, GoneError) else "refused", explain(error)
    return "failed", explain(error) if isinstance(error, OSError | MemoryError) else own_failure(error)


class _Site:
    """The home with the roots that a job was queued for, whatever flags this run was given."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.guard = settings, Guard(settings.home)
        self.writer = Writer(settings, self.guard)

    @functools.cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.settings)


class _Sites:
    def __init__(self, settings: Settings) -> None:
        self._places = Places(settings)
        self._known: dict[Home, _Site] = {}

    def of(self, roots: Roots | None) -> _Site:
        if (home := self._places.home_of(roots)) not in self._known:
            self._known[home] = _Site(self._places.settings_for(roots))
        return self._known[home]


class _Run:
    def __init__(
        self, settings: Settings, queue: Queue, finished: Callable[[Job], None], scratch: Path
    ) -> None:
        self._state, self._queue, self._finished, self._scratch = settings.state, queue, finished, scratch
        self.sites, self._backups = _Sites(settings), Backups(settings)
        self._name = f"{audit.now()}-{os.urandom(2).hex()}"
        self.ended: list[Job] = []
        self.advance: Callable[[float], None] = lambda jobs: None
        """Is told how many jobs, or parts of one, are done."""

    def recover(self) -> None:
        """Settle what a kill or a failure left behind."""
        try:
            if not (entry := journal.read(self._state)):
                return
            backup = self._backups.find(entry.backup)
            if isinstance(backup, Damaged):
                raise ValueError(backup.complaint)
        except ValueError as error:
            message = f"an interrupted job left no usable journal: {error}"
            audit.append(self._state, audit.Record("recover", "failed", message))
            self.sites.of(None).writer.remove_temporaries()
        else:
            if backup:  # without one, it ended before any change
                site = self.sites.of(backup.roots)
                site.guard.check()
                if site.writer.settle(entry, backup, self._scratch):
                    self._finish_recovered(entry.record)
        journal.end(self._state)

    def _finish_recovered(self, record: audit.Record) -> None:
        for job in self._queue.jobs():
            if job.id == record.job:
                job.backup = record.backup
                self._finish(job, "incomplete" if record.outcome == "incomplete" else "done", record.message)

    def clean(self) -> None:
        journal.remove_leftovers(self._state)
        self._backups.remove_partial()

    def _finish(self, job: Job, state: State, message: str) -> None:
        self._queue.finish(job, state, message)
        self.ended.append(job)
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
                state, message = _ending(error)
                with contextlib.suppress(OSError):  # a full disk must not hide the failure itself
                    audit.append(self._state, audit.Record(job.kind, state, message, job.id, job.session))
                self._finish(job, state, message)
        except BaseException:  # told to stop; if this fails too, the journal is there for the next run
            with contextlib.suppress(DshwatchError, OSError):
                self.recover()
            raise

    def _half_from(self, done: float) -> Callable[[float], None]:
        return lambda share: self.advance(done + share / 2)

    def run(self, batch: list[Job], site: _Site) -> None:
        """Preparing counts for one half of a job's progress, and making its changes for the other."""
        prepared: list[tuple[Job, Work]] = []
        scratch, done = self._scratch / "batch", float(len(self.ended))
        if len(batch) > 1:  # rather than plan them all in vain
            site.guard.check()
        for job in batch:
            with self._attempt(job), site.writer.holding([Path(job.target)]):
                work = _prepare(job, site.scanner, scratch / str(job.id), self._half_from(done))
                prepared.append((job, work))
            self.advance(done := done + 0.5)
        refusals = _second_opinion(site.scanner, [work for _, work in prepared])
        for job, work in prepared:
            if self._queue.is_pending(job):
                with self._attempt(job):
                    for sample in work.samples:
                        if refusal := refusals.get(sample.path):
                            raise RefusedError(refusal)
                    self._commit(job, work, site.writer, done)
                    if isinstance(job, Restore):
                        _look_again(site.scanner, job)
            self.advance(done := done + 0.5)
        if scratch.exists():
            files.remove_tree(scratch, ignore_errors=True)

    def _commit(self, job: Job, work: Work, writer: Writer, done: float) -> None:
        work.changes = [change for change in work.changes if not change.was_made_meanwhile()]
        state: State = "incomplete" if work.incomplete else "done" if work.changes else "unchanged"
        record = audit.Record(job.kind, state, work.message, job.id, job.session, run=self._name)
        record.reverses = job.source if isinstance(job, Undo) else None
        if not work.changes:
            if record.reverses:  # so that the next undo steps past it
                audit.append(self._state, record)
            self._finish(job, state, work.message)
            return
        backup = writer.backups.draft(job.kind, job.session, job.id, self._name)
        backup.roots = job.roots or backup.roots
        backup.reverses, backup.ended_losses = record.reverses, work.ends_losses
        record.backup, record.edits, record.events, record.move = backup.id, work.edits, work.events, job.move
        # Companions go first: a cache record without seqs suits the old log as well as the new.
        changes = work.companions() + work.changes
        ended = [structs.replace(loss, ended=time.time_ns()) for loss in work.ends_losses]
        entry = Journal(backup.id, record, ended + work.losses)
        writer.commit(changes, backup, entry, self._half_from(done))
        job.backup = backup.id
        self._finish(job, state, work.message)
        journal.end(self._state)

    def run_all(self, jobs: list[Job]) -> None:
        """Jobs whose home is missing, as on a disk that is not mounted, stay in the queue."""
        missing: UsageError | None = None
        gone = not self.sites.of(None).settings.home.sessions.is_dir()
        for batch in _batches(sorted(jobs, key=lambda job: gone and not job.brings_back)):
            site = self.sites.of(batch[0].roots)
            try:
                if not batch[0].brings_back:
                    site.settings.require_home()
            except UsageError as error:
                missing = error
            else:
                self.run(batch, site)
        if missing:
            raise UsageError(f"jobs stay queued, because {missing}")


def _look_again(scanner: Scanner, job: Job) -> None:
    """What the log holds now is what a later scan must find in it."""
    if folder := find_folder(scanner, job.target, job.session):
        scanner.refresh([folder])


def _second_opinion(scanner: Scanner, works: list[Work]) -> dict[str, str]:
    if not (samples := [sample for work in works for sample in work.samples]):
        return {}
    harness = scanner.harness
    try:
        refusals = harness.refusals(samples)
    except DshwatchError as error:
        return {one.path: f"{error}; --no-validator repairs without the installed harness" for one in samples}
    return {
        path: f"harness {harness.version} refuses the result: {why}" for path, why in refusals.items() if why
    }


def run_pending(
    settings: Settings,
    queue: Queue,
    finished: Callable[[Job], None],
    waiting: Callable[[], None] = lambda: None,
    only: set[int] | None = None,
    progress: Progress | None = None,
    unwatched: bool = False,
) -> None:
    """Run the pending jobs, or `only` these. After an `unwatched` run, the daemon says how it went."""
    with journal.only_run(settings.state, waiting), scratch_folder(settings.state) as scratch:
        run = _Run(settings, queue, finished, scratch)
        try:
            run.sites.of(None).guard.check()
            run.recover()
            jobs = [job for job in queue.jobs() if only is None or job.id in only]
            if progress:
                total = (len(jobs) + len(run.ended)) * _STEPS_PER_JOB
                run.advance = lambda done: progress(int(done * _STEPS_PER_JOB), total)
            run.run_all([job for job in jobs if not isinstance(job, Unknown)])
        except HarnessRunningError as error:
            if queue.jobs():
                audit.append(settings.state, audit.Record("run-pending", "delayed", str(error)))
            raise
        finally:
            run.clean()
            if run.ended:
                remember_home(settings.state, settings.home.root, settings.home.sessions)
            if run.ended and unwatched:
                queue.report_later(run.ended)
    if unknown := [job.id for job in jobs if isinstance(job, Unknown)]:
        raise RefusedError(
            f"job {unknown[0]} stays queued, because this dshwatch cannot read it; "
            f"run it with the release that queued it, or `dshwatch jobs cancel {unknown[0]}`"
        )


def rehearse(
    settings: Settings, jobs: list[Job], progress: Progress | None = None
) -> Iterator[tuple[Job, Work, bool]]:
    """What each job would do, and whether it is refused. It writes nothing in the home and takes no lock."""
    sites = _Sites(settings)
    with scratch_folder(settings.state) as scratch:
        for number, job in enumerate(jobs):
            try:
                work = _prepare(job, sites.of(job.roots).scanner, scratch / "job")
            except (DshwatchError, OSError) as error:
                yield job, Work(explain(error), needs_force=isinstance(error, NeedsForceError)), True
            else:
                yield job, work, work.incomplete
            files.remove_tree(scratch / "job", ignore_errors=True)
            if progress:
                progress(number + 1, len(jobs))
