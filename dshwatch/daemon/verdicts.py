"""Acts on what is known of each log and of the store: counts it, announces it, and queues its repair."""

import time
from collections.abc import Container

import structlog

from dshwatch.api.requests import job_for, store_job
from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.children import SCAN, ChildCommands
from dshwatch.daemon.logs import fault_kinds
from dshwatch.home.activity import Activity
from dshwatch.home.layout import Folder
from dshwatch.jobs.queue import Job, Queue, signature
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.scan.report import Severity, health_line
from dshwatch.scan.scanner import Scanner
from dshwatch.store.placement import review_store

log = structlog.get_logger()

Offer = tuple[Job, str]


class Verdicts:
    def __init__(self, scanner: Scanner, queue: Queue, announcer: Announcer, errands: ChildCommands) -> None:
        self._scanner, self._queue, self._announcer, self._children = scanner, queue, announcer, errands
        self._severities: dict[str, Severity] = {}
        self._asked: dict[str, set[tuple[str, str]]] = {}
        """By folder, the faults that the installed harness has been asked about."""
        self._reloaded = 0.0
        self.pending: list[Job] = []

    def health(self) -> str:
        return health_line(self._severities.values(), len(self.pending), len(self._scanner.listing.folders))

    def reload_jobs(self) -> bool:
        """Return whether any job has ended."""
        if not self._queue.may_have_changed(self._reloaded):
            return False
        self._reloaded = time.time()
        before, self.pending = {job.id for job in self.pending}, self._queue.jobs()
        return not before <= {job.id for job in self.pending}

    def on_all(self, activity: Activity, skip: Container[str] = ()) -> None:
        scanner = self._scanner
        scanner.renew_harness()
        for gone in self._severities.keys() - scanner.listing.folders.keys():
            self.on_gone(gone)
        offers = []
        for folder in scanner.listing.folders.values():
            if (entry := scanner.entries.get(folder.log)) and folder.log not in skip:
                offers += self._judge(folder, activity.is_live(folder, entry.stamp))
        self._offer(offers)

    def on_append(self, folder: Folder) -> None:
        entry = self._scanner.entries[folder.log]
        outcome = entry.outcome
        routine = all(CATALOGUE[one.code].weight == "unfinished" for one in outcome.findings)
        if (
            routine
            and not entry.lost
            and not outcome.images
            and self._severities.get(folder.path) == "healthy"
        ):
            return
        if outcome.faults:
            self._scanner.renew_harness()
        self._offer(self._judge(folder, live=True))

    def on_gone(self, folder: str) -> None:
        self._announcer.consider(folder, None)
        self._severities.pop(folder, None)
        self._asked.pop(folder, None)

    def _judge(self, folder: Folder, live: bool) -> list[Offer]:
        scanner = self._scanner
        entry = scanner.entries[folder.log]
        scanner.harness.unasked = False
        scanner.learn({folder.log: entry})
        session = scanner.assessor.assess(folder, entry, live)
        self._severities[folder.path] = session.severity
        if scanner.harness.unasked:  # only the harness can tell, and an errand asks it once
            if self._asked.get(folder.path) != (kinds := fault_kinds(entry.outcome)):
                self._asked[folder.path] = kinds
                self._children.request(SCAN)
            if self._children.expects(SCAN):
                return []
        self._announcer.consider(folder.path, session)
        if session.severity != "repairable" or session.awaits_upgrade or session.needs_consent:
            return []
        return [(job_for("repair", session, by_daemon=True), signature(entry.stamp))]

    def on_store(self, partial: bool) -> None:
        scanner = self._scanner
        store = review_store(scanner.home, scanner.listing, scanner.entries).store()
        self._announcer.consider_store(store, partial)
        for job in store_job(store):
            job.by_daemon = True
            self._offer([(job, ascii(sorted((check.code, check.path) for check in store.checks)))])

    def _offer(self, offers: list[Offer]) -> None:
        waiting = {job.target for job in self.pending} if offers else set()
        if offers := [offer for offer in offers if offer[0].target not in waiting]:
            for job in self._queue.offer(offers):
                log.info("queued", job=job.id, kind=job.kind, session=job.session)
                self.pending.append(job)
