"""Runs the mirror on a thread of its own, so that copying never delays a notification."""

import contextlib
import functools
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator

from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.journal import log
from dshwatch.daemon.news import DELETED, News
from dshwatch.errors import DshwatchError, explain, own_failure
from dshwatch.history.mirror import Deleted, Mirror
from dshwatch.history.mirror.keeper import Keeper
from dshwatch.home.records import read_stamped
from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.scan.entries import Entry
from dshwatch.scan.scanner import Scanner
from dshwatch.state import remember_home
lazy from dshwatch.store import sidebar
lazy from dshwatch.store.workspaces import is_sound

Task = Callable[[], object]


class _Relay:
    """The keeper's listener. It runs on the mirror's thread, and leaves the rest to the daemon's loop."""

    def __init__(self, scanner: Scanner, wake: Callable[[], None]) -> None:
        self._scanner, self._wake = scanner, wake
        self._mirror = Mirror(scanner.settings)
        self.reports = queue.SimpleQueue[tuple[str, str] | list[Deleted]]()

    def _report(self, report: tuple[str, str] | list[Deleted]) -> None:
        self.reports.put(report)
        self._wake()

    def is_damaged(self, log: str) -> bool:
        if (entry := self._scanner.entries.get(log)) is None:
            return (
                folder := self._scanner.listing.folders.get(os.path.dirname(log))
            ) is not None and folder.log == log
        return entry.outcome.content_gone

    def lists_more(self, earlier: bytes, later: bytes) -> bool:
        return sidebar.lists_more(earlier, later)

    def log_changed_silently(self, log: str) -> None:
        self._report(("changed", log))

    def deletions_changed(self) -> None:
        self._report(self._mirror.deleted_briefly())

    def mirror_paused(self, reason: str) -> None:
        self._report(("paused", reason))

    def mirror_damaged(self, what: str) -> None:
        self._report(("damaged", what))


class Mirroring:
    """Its methods are for the daemon's loop, and return at once."""

    def __init__(self, scanner: Scanner, announcer: Announcer, news: News, wake: Callable[[], None]) -> None:
        self._scanner, self._announcer, self._news = scanner, announcer, news
        self._relay = _Relay(scanner, wake)
        self._keeper = Keeper(scanner.settings, self._relay)
        self._tasks = queue.SimpleQueue[Task | None]()
        self._thread = threading.Thread(target=self._serve, name="mirror", daemon=True)
        self._workspaces: Stamp | None = None
        self._home_is_known = False

    def start(self) -> None:
        self.reconcile()
        self.offer_attachments()
        self._thread.start()

    def _serve(self) -> None:
        due: float | None = None
        while True:
            try:
                with contextlib.suppress(queue.Empty):
                    task = self._tasks.get(timeout=None if due is None else max(0, due - time.monotonic()))
                    while task is not None:
                        task()
                        task = self._tasks.get_nowait()
                    with contextlib.suppress(OSError, DshwatchError):  # the next start catches up
                        self._keeper.finish()
                    return
                due = self._keeper.step()
            except Exception as error:
                known = isinstance(error, OSError | DshwatchError)
                log.error("the mirror carries on", error=explain(error) if known else own_failure(error))
                due = time.monotonic() + 1

    def changed(self, logs: list[str]) -> None:
        if logs:
            self._tasks.put(functools.partial(self._keeper.changed, logs))

    def _all_logs(self) -> Iterator[str]:
        folders = list(self._scanner.listing.folders.values())
        return (folder.path + os.sep + name for folder in folders for name in folder.names)

    def reconcile(self) -> None:
        self._tasks.put(functools.partial(self._keeper.reconcile, self._all_logs))
        self.offer_workspaces()
        if not self._home_is_known:
            self._remember_home()

    def _remember_home(self) -> None:
        """So that the mirror is found again if the home is moved."""
        settings = self._scanner.settings
        if self._scanner.listing.folders:
            self._home_is_known = True
            home = settings.home
            self._tasks.put(functools.partial(remember_home, settings.state, home.root, home.sessions))

    def offer_workspaces(self) -> None:
        path = self._scanner.home.workspaces
        if (stamp := stamp_of(path)) and stamp != self._workspaces:
            self._workspaces = stamp
            self._tasks.put(self._keep_workspaces)

    def _keep_workspaces(self) -> None:
        with contextlib.suppress(OSError):
            if is_sound(data := read_stamped(self._scanner.home.workspaces)[0]):
                self._keeper.set_workspaces(data)

    def offer_attachments(self, entries: dict[str, Entry] | None = None) -> None:
        """Those of these logs, or else of all."""
        folders = self._scanner.listing.folders
        for path, entry in (self._scanner.entries if entries is None else entries).items():
            if entry.outcome.attachments and (folder := folders.get(os.path.dirname(path))):
                self._tasks.put(functools.partial(self._keeper.uses, folder.id, entry.outcome.attachments))

    def tick(self) -> None:
        self._tasks.put(self._keeper.tick)

    def scrub(self) -> None:
        self._tasks.put(self._keeper.scrub)
        self._remember_home()

    def check_appended(self) -> None:
        self._tasks.put(self._keeper.check_appended)

    def take_reports(self) -> list[str]:
        """Announce what the mirror has found. Return the logs that have changed without a sign of it."""
        changed = []
        while not self._relay.reports.empty():
            match self._relay.reports.get():
                case ("changed", str(path)):
                    changed.append(path)
                case ("paused", str(reason)):
                    self._on_pause(reason)
                case ("damaged", str(what)):
                    self._announcer.tell_now([self._news.mirror("damaged", f"In the mirror, {what}.")])
                case list(deleted):
                    self._on_deletions(deleted)
        return changed

    def _on_pause(self, reason: str) -> None:
        item = self._news.mirror("paused", f"The mirror has paused, so new messages have no copy: {reason}.")
        if reason:
            log.warning("the mirror has paused", reason=reason)
            self._announcer.tell(item)
        else:
            self._announcer.take_back(item.key)
            self.offer_attachments()

    def _on_deletions(self, deleted: list[Deleted]) -> None:
        for session_id in self._announcer.subjects(DELETED) - {one.id for one in deleted}:
            self._announcer.take_back(DELETED + session_id)
        for one in deleted:
            self._announcer.tell(self._news.deleted(one), prompt=True)
        self.offer_attachments()  # a session that was forgotten is copied afresh

    def stop(self) -> None:
        self._tasks.put(None)
        if self._thread.is_alive():
            self._thread.join(3)
