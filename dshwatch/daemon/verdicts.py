"""Acts on what is known of each log and of the store: counts it, announces it, and queues its repair."""

from collections import Counter
from collections.abc import Container

from dshwatch.api.requests import unasked, unasked_for_store
from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.children import SCAN, ChildCommands
from dshwatch.daemon.jobs import Jobs, Offer
from dshwatch.daemon.journal import log
from dshwatch.daemon.news import BROKEN, LOST, STORE, STUCK, News
from dshwatch.errors import DshwatchError, own_failure
from dshwatch.home.activity import Activity
from dshwatch.home.layout import Folder
from dshwatch.jobs.queue import signature
from dshwatch.scan.entries import fault_kinds
from dshwatch.scan.report import Session, Severity, Store, health_line
from dshwatch.scan.scanner import Scanner
from dshwatch.store.review import review_store


class Verdicts:
    def __init__(
        self, scanner: Scanner, jobs: Jobs, announcer: Announcer, news: News, children: ChildCommands
    ) -> None:
        self._scanner, self._jobs, self._children = scanner, jobs, children
        self._announcer, self._news = announcer, news
        self._severities: dict[str, Severity] = {}
        self._counts: Counter[Severity] = Counter()
        self._asked: dict[str, set[tuple[str, str]]] = {}
        """By folder, the faults that a scan has been started for."""
        self._store = Store()
        self._losses: set[str] = set()

    def health(self) -> str:
        total = len(self._scanner.listing.folders)
        return health_line(self._counts, len(self._jobs.pending), total, self._store)

    def _set_severity(self, folder: str, severity: Severity | None) -> None:
        if before := self._severities.pop(folder, None):
            self._counts[before] -= 1
        if severity:
            self._severities[folder] = severity
            self._counts[severity] += 1

    def on_all(self, activity: Activity, skip: Container[str] = ()) -> list[str]:
        """Return the folders of the sessions that are open in the harness."""
        scanner, live = self._scanner, []
        scanner.renew_harness()
        known = self._severities.keys() | {
            one for kind in (BROKEN, STUCK) for one in self._announcer.subjects(kind)
        }
        for gone in known - scanner.listing.folders.keys():
            self.on_gone(gone)
        offers, losses = [], scanner.detector.losses.all()
        for ended in self._announcer.subjects(LOST) - losses.keys():
            self._announcer.take_back(LOST + ended)
        for folder in scanner.listing.folders.values():
            if (entry := scanner.entries.get(folder.log)) and folder.log not in skip:
                if is_live := activity.is_live(folder, entry.stamp):
                    live.append(folder.path)
                offers += self._judge(folder, is_live, lost=bool(losses) and folder.id in losses)
        self._jobs.offer(offers)
        return live

    def on_change(self, folder: Folder, appended: bool) -> None:
        """Something is writing it, so an unfinished turn is no warning, whoever that is."""
        outcome = self._scanner.entries[folder.log].outcome
        routine = appended and all(one.problem.weight == "unfinished" for one in outcome.findings)
        if (
            routine
            and not (outcome.images or outcome.refusal)
            and self._severities.get(folder.path) == "healthy"
        ):
            return
        if outcome.faults or outcome.refusal or not appended:
            self._scanner.renew_harness()
        self._jobs.offer(self._judge(folder, live=True, lost=True, prompt=appended))

    def on_gone(self, folder: str) -> None:
        for kind in (BROKEN, STUCK):
            self._announcer.take_back(kind + folder)
        self._set_severity(folder, None)
        self._asked.pop(folder, None)

    def losses_changed(self) -> bool:
        """Another process may have found one, or the user may have dismissed one."""
        before, self._losses = self._losses, set(self._scanner.detector.losses.all())
        return before != self._losses

    def _judge(self, folder: Folder, live: bool | None, lost: bool, prompt: bool = False) -> list[Offer]:
        """Unless it may have `lost` something, its losses are not looked up."""
        scanner = self._scanner
        entry = scanner.entries[folder.log]
        scanner.deferred = False
        try:
            if entry.outcome.findings:
                scanner.learn({folder.log: entry})
            session = scanner.assess(folder, live) if lost else scanner.assessor.assess(folder, entry, live)
        except OSError, DshwatchError:
            raise
        except Exception as error:  # nothing is told or queued, and the other logs are still judged
            log.error("cannot judge a log", path=folder.log, error=own_failure(error))
            self._set_severity(folder.path, "warning")
            return []
        self._set_severity(folder.path, session.severity)
        if not scanner.deferred:
            self._asked.pop(folder.path, None)
        elif self._awaits_scan(folder):
            return []
        if not entry.stamp:
            return []  # what was told of it may still be so
        job = unasked(session)
        self._announce(folder, session, job is not None, prompt)
        return [(job, signature(entry.stamp))] if job else []

    def _awaits_scan(self, folder: Folder) -> bool:
        """Only the harness, or a look through the copies, can tell. That is slow, so a scan does it, once."""
        kinds = fault_kinds(self._scanner.entries[folder.log].outcome)
        if self._asked.get(folder.path) != kinds:
            self._asked[folder.path] = kinds
            self._children.request(SCAN)
        return self._children.expects(SCAN)

    def _announce(self, folder: Folder, session: Session, queued: bool, prompt: bool) -> None:
        announcer, news, path = self._announcer, self._news, folder.path
        by_event = {check.problem.event: check for check in session.checks}
        if session.broken:
            announcer.tell(news.broken(path, session, queued), prompt)
        else:
            announcer.take_back(BROKEN + path)
        if "stuck" in by_event:
            announcer.tell(news.stuck(path, session, by_event["stuck"]), prompt)
        else:
            announcer.take_back(STUCK + path)
        if "lost" not in by_event:
            announcer.take_back(LOST + folder.id)
        elif not (queued and any(check.problem.content_gone for check in session.checks)):
            losses = self._scanner.detector.losses.of(folder.id)  # unless the queued repair brings it back
            noticed = max((loss.noticed for loss in losses if not (loss.ended or loss.told)), default=0)
            announcer.tell(news.lost(folder.id, session, by_event["lost"], noticed))

    def on_store(self, partial: bool) -> None:
        """What a `partial` review does not mention may still be there."""
        self._store = store = review_store(self._scanner).store()
        jobs = unasked_for_store(store)
        items = [self._news.store(check, bool(jobs)) for check in store.checks if check.severity != "info"]
        self._announcer.facts["store"] = {"severity": store.severity}
        for item in items:
            self._announcer.tell(item, prompt=True)
        told = set() if partial else {STORE + subject for subject in self._announcer.subjects(STORE)}
        for key in told - {item.key for item in items}:
            self._announcer.take_back(key)
        seen = ascii(sorted((check.code.value, check.path) for check in store.checks))
        self._jobs.offer([(job, seen) for job in jobs])
