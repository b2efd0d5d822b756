"""What the daemon does with changes: check, announce and queue. All of it runs on the scan loop's thread."""

import os
import sys
import time
from collections.abc import Callable, Container

import structlog

from dshwatch.check.catalogue import NEWEST_FORMAT
from dshwatch.check.formats import format_of
from dshwatch.config import Settings
from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.cache import CacheWatch
from dshwatch.daemon.errands import RUN, SCAN, SURVEY, Errands
from dshwatch.daemon.logs import Logs
from dshwatch.daemon.notifiers import Post
from dshwatch.daemon.presence import Presence
from dshwatch.diagnose.report import Session, Severity, health_line
from dshwatch.diagnose.scan import Scanner
from dshwatch.diagnose.store import review_store
from dshwatch.home.layout import Folder, generation, read_folder
from dshwatch.jobs.queue import Job, Queue, signature_of
from dshwatch.jobs.requests import job_for, store_job

log = structlog.get_logger()

_SLICE = 0.03
"""Seconds that one log may take before the others get their turn."""
_IN_PROCESS_BYTES, _IN_PROCESS_LOGS = 500_000, 20
_STORE_DELAY = 0.5
"""Lets a folder that is being copied or moved come to rest."""


class Monitor:
    def __init__(self, settings: Settings, post: Post, wake: Callable[[], None]) -> None:
        self._settings, self._budget = settings, settings.config.daemon.startup_budget_ms / 1000
        self._scanner = scanner = Scanner(settings, may_ask=False)
        self._queue = Queue(settings.state)
        self._logs, self._presence = Logs(scanner), Presence(scanner)
        self._errands = Errands(settings, wake)
        self._cache = CacheWatch(scanner, self._queue, self._errands)
        self._announcer = Announcer(scanner.index, post, str(settings.home.root))
        self._severities: dict[str, Severity] = {}
        self._dirty: dict[str, None] = {}
        self._store_due: float | None = None
        self._health_owed = False
        self._pending: list[Job] = []
        self._tried: set[int] = set()
        self.health = ""

    def start(self) -> None:
        """Measure for as long as the budget allows, print the health line, and leave the rest to an errand."""
        scanner = self._scanner
        scanner.relist()
        self._logs.adopt()
        sizes = scanner.stale(scanner.listing.folders.values())
        for version in {generation(path) for path in sizes} & set(range(NEWEST_FORMAT + 1)):
            format_of(version)
        deadline = time.monotonic() + self._budget
        for path in sorted(sizes, key=sizes.__getitem__):
            if time.monotonic() >= deadline or not self._logs.update(
                scanner.listing.folders[os.path.dirname(path)], deadline
            ):
                break
            del sizes[path]
        if sizes:
            self._errands.request(SCAN)
        self._assess_all(skip=sizes.keys())
        if self._errands.expects(SCAN) or self._logs.needs_plan:
            self._health_owed = True
            self._announcer.postpone()
        self._look_at_store()
        self._print_health()
        self._cache.look(self._budget)

    def _print_health(self) -> None:
        self._update_health()
        print(self.health, file=sys.stderr, flush=True)

    def _update_health(self) -> None:
        self._pending = self._queue.jobs()
        self.health = health_line(
            self._severities.values(), len(self._pending), len(self._scanner.listing.folders)
        )

    def notice(self, changed: dict[str, bool]) -> None:
        """`changed` tells for each path whether it came, went or moved."""
        home, listing = self._settings.home, self._scanner.listing
        root = f"{home.sessions}{os.sep}"
        for path, reshaped in changed.items():
            parts = path.removeprefix(root).split(os.sep)
            if not path.startswith(root):
                self._cache.touch()
                reshaped = path == str(home.workspaces)
            elif len(parts) > 1 and (len(parts) == 2 or generation(parts[2]) >= 0 or reshaped):
                folder = root + parts[0] + os.sep + parts[1]
                if reshaped or folder not in listing.folders:
                    read_folder(folder, listing)
                self._dirty[folder] = None
            if reshaped and self._store_due is None:
                self._store_due = time.monotonic() + _STORE_DELAY

    def sweep(self, replan: bool = False) -> None:
        """Find by `stat` whatever the events have missed."""
        scanner = self._scanner
        scanner.relist()
        self._logs.forget_gone()
        sizes = scanner.stale(scanner.listing.folders.values(), guesses=False)
        much = len(sizes) > _IN_PROCESS_LOGS or sum(sizes.values()) > _IN_PROCESS_BYTES
        unfollowed = [path for path in sizes if not self._logs.follows(path)]
        if (much and unfollowed and not self._errands.expects(SCAN)) or (
            replan and any(one.guessed for one in scanner.entries.values())
        ):
            self._errands.request(SCAN)
        self._dirty |= {os.path.dirname(path): None for path in sizes if not much or path not in unfollowed}
        if not self._health_owed:
            self._assess_all(skip=sizes.keys())
        self._look_at_store()
        self._cache.touch()

    def _assess_all(self, skip: Container[str] = (), asked: bool = False) -> None:
        scanner = self._scanner
        scanner.renew_opinion()
        activity = self._presence.look()
        for gone in self._severities.keys() - scanner.listing.folders.keys():
            self._record(gone, None)
        offers = []
        for folder in scanner.listing.folders.values():
            if (entry := scanner.entries.get(folder.log)) and folder.log not in skip:
                offers += self._assess(folder, activity.is_live(folder, entry.stamp), asked)
        self._offer(offers)

    def _assess(self, folder: Folder, live: bool, asked: bool = False) -> list[tuple[Job, str]]:
        """Unless the harness has just been `asked`, what only it can tell waits for an errand."""
        scanner = self._scanner
        entry = scanner.entries[folder.log]
        if faulty := bool(entry.outcome.faults):
            scanner.opinion.unasked = False
            scanner.learn({folder.log: entry})
        session = scanner.assessor.assess(folder, entry, live)
        self._severities[folder.path] = session.severity
        if faulty and scanner.opinion.unasked and not asked:
            self._errands.request(SCAN)
            return []
        self._record(folder.path, session)
        if session.severity != "repairable" or session.awaits_upgrade or session.needs_consent:
            return []
        return [(job_for("repair", session, by_daemon=True), signature_of(folder.path))]

    def _record(self, folder: str, session: Session | None) -> None:
        self._announcer.consider(folder, session)
        if session is None:
            self._severities.pop(folder, None)

    def _offer(self, offers: list[tuple[Job, str]]) -> None:
        waiting = {job.target for job in self._pending}
        if offers := [offer for offer in offers if offer[0].target not in waiting]:
            for job in self._queue.offer(offers):
                log.info("queued", job=job.id, kind=job.kind, session=job.session)
            self._pending = self._queue.jobs()

    def _look_at_store(self) -> None:
        self._store_due = None
        scanner = self._scanner
        store = review_store(scanner.home, scanner.listing, scanner.entries).store()
        if store.checks or not self._health_owed:
            self._announcer.consider_store(store)
        for job in store_job(store):
            job.by_daemon = True
            self._offer([(job, ascii(sorted((check.code, check.path) for check in store.checks)))])

    def _read_one(self, path: str) -> None:
        del self._dirty[path]
        scanner = self._scanner
        if (folder := scanner.listing.folders.get(path)) is None:
            self._record(path, None)
            return
        before = scanner.entries.get(folder.log)
        if not self._logs.update(folder, time.monotonic() + _SLICE):
            self._dirty[path] = None
            return
        after = scanner.entries[folder.log].outcome
        if (
            not before
            or (before.outcome.id, before.outcome.cwd) != (after.id, after.cwd)
            or after.faults != before.outcome.faults
        ):
            scanner.renew_opinion()
            self._store_due = self._store_due or time.monotonic() + _STORE_DELAY
        self._offer(self._assess(folder, live=True))

    def work(self) -> float | None:
        """Do what is due. Return the monotonic time at which more will be."""
        active = bool(self._dirty)
        started = time.monotonic()
        for path in list(self._dirty):
            self._read_one(path)
            if time.monotonic() - started > 10 * _SLICE:
                break
        if active:
            self._presence.files_changed()
        if self._logs.needs_plan:
            self._logs.needs_plan = False
            self._errands.request(SCAN)
        self._tend_errands()
        now = time.monotonic()
        announce = self._announcer.due(busy=len(self._dirty) > 3)
        if announce is not None and announce <= now:
            self._announcer.flush()
            self._update_health()
            return now
        if self._store_due is not None and self._store_due <= now:
            self.sweep()
        if self._cache.due is not None and self._cache.due <= now:
            self._cache.look(_SLICE)
            self._tend_errands()
        return (
            now
            if self._dirty
            else min(filter(None, (announce, self._store_due, self._cache.due)), default=None)
        )

    def _tend_errands(self) -> None:
        if self._errands.about_to_start:
            self._logs.save()
        ended = self._errands.poll()
        if ended == SCAN:
            owed, self._health_owed = self._health_owed, False
            self._scanner.relist()
            self._logs.adopt()
            self._dirty |= {
                one.path: None
                for one in self._scanner.listing.folders.values()
                if one.log not in self._scanner.entries
            }
            self._assess_all(asked=True)
            self._look_at_store()
            if owed:
                self._print_health()
        elif ended == SURVEY:
            self._cache.look(1)

    def tick(self) -> None:
        """Every few seconds."""
        self._logs.save()
        self._update_health()
        auto_run = self._settings.config.jobs.auto_run
        if self._presence.has_stopped(jobs_wait=bool(self._pending)):
            self.sweep(replan=True)
            self._tried.clear()
            self._update_health()
            if self._pending:
                self._announcer.harness_stopped(self._pending, auto_run)
        untried = {job.id for job in self._pending} - self._tried
        if auto_run and untried and not self._presence.running:
            self._presence.look()
            if not self._presence.running:
                self._tried |= untried
                self._errands.request(RUN)

    def stop(self) -> None:
        self._errands.stop()
        self._announcer.flush()
        self._logs.save()
