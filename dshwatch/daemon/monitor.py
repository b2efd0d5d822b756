"""Decides what to read, and when. All of it runs on the thread of the daemon's one loop."""

import importlib
import os
import sys
import time
from collections.abc import Callable

from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.cache import CacheWatch
from dshwatch.daemon.children import RUN, SCAN, SURVEY, ChildCommands
from dshwatch.daemon.logs import Logs
from dshwatch.daemon.notifiers import Outbox
from dshwatch.daemon.presence import Presence
from dshwatch.daemon.verdicts import Verdicts
from dshwatch.formats.rows import format_of
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.home.layout import generation, read_folder
from dshwatch.jobs.queue import Queue
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings

_SLICE = 0.03
"""Seconds that one log may take before the others get their turn."""
_IN_PROCESS_BYTES, _IN_PROCESS_LOGS = 500_000, 20
_SETTLE_SECONDS = 0.5
"""Lets a folder that is being copied or moved come to rest."""


class Monitor:
    def __init__(self, settings: Settings, post: Outbox, wake: Callable[[], None]) -> None:
        self._settings = settings
        self._scanner = scanner = Scanner(settings, may_ask=False)
        self._logs, self._presence = Logs(scanner), Presence(scanner)
        self._children, queue = ChildCommands(settings, wake), Queue(settings.state)
        self._cache = CacheWatch(scanner, queue, self._children)
        self._announcer = Announcer(scanner.index, post, str(settings.home.root))
        self._verdicts = Verdicts(scanner, queue, self._announcer, self._children)
        self._dirty: dict[str, None] = {}
        self._sweep_due: float | None = None
        self._first_scan_runs = False
        self._tried: set[int] = set()
        self.health = ""

    def start(self) -> None:
        """Measure while the budget lasts, print the health line, and leave the rest to an errand."""
        scanner, budget = self._scanner, self._settings.config.daemon.startup_budget_ms / 1000
        scanner.relist()
        self._logs.adopt()
        sizes = scanner.stale(scanner.listing.folders.values())
        for version in {generation(path) for path in sizes} & set(range(NEWEST_FORMAT + 1)):
            format_of(version)
        importlib.import_module("dshwatch.repair.engine.planner")  # like the formats, not part of measuring
        deadline = time.monotonic() + budget
        for path in sorted(sizes, key=sizes.__getitem__):
            folder = scanner.listing.folders[os.path.dirname(path)]
            if time.monotonic() >= deadline or not self._logs.update(folder, deadline):
                break
            del sizes[path]
        if sizes or any(entry.guessed for entry in scanner.entries.values()):
            self._children.request(SCAN)
        self._verdicts.on_all(self._presence.look(), skip=sizes)
        if self._children.expects(SCAN):
            self._first_scan_runs = True
            self._announcer.postpone()
        self._verdicts.on_store(partial=self._first_scan_runs)
        self._print_health()
        self._cache.look(budget)

    def _update_health(self) -> None:
        if self._verdicts.reload_jobs():
            self._sweep_soon()
        self.health = self._verdicts.health()

    def _print_health(self) -> None:
        self._update_health()
        print(self.health, file=sys.stderr, flush=True)

    def _sweep_soon(self) -> None:
        self._sweep_due = self._sweep_due or time.monotonic() + _SETTLE_SECONDS

    def notice(self, changed: dict[str, bool]) -> None:
        """`changed` tells for each path whether it came, went or moved."""
        home, listing = self._settings.home, self._scanner.listing
        root = f"{home.sessions}{os.sep}"
        for path, reshaped in changed.items():
            parts = path.removeprefix(root).split(os.sep)
            if not path.startswith(root):
                self._cache.touch()
                reshaped = path == str(home.workspaces)
            elif len(parts) > 1 and (len(parts) == 2 or reshaped or generation(parts[2]) >= 0):
                folder = root + parts[0] + os.sep + parts[1]
                if (reshaped or folder not in listing.folders) and not os.path.islink(folder):
                    read_folder(folder, listing)
                self._dirty[folder] = None
                reshaped |= len(parts) == 2
            if reshaped:
                self._sweep_soon()

    def sweep(self, replan: bool = False) -> None:
        """Find by `stat` whatever the events have missed."""
        scanner, self._sweep_due = self._scanner, None
        scanner.relist()
        self._logs.forget_gone()
        sizes = scanner.stale(scanner.listing.folders.values(), guesses=False)
        unread = {path: size for path, size in sizes.items() if not self._logs.follows(path)}
        if len(unread) <= _IN_PROCESS_LOGS and sum(unread.values()) <= _IN_PROCESS_BYTES:
            unread = {}
        self._dirty |= {os.path.dirname(path): None for path in sizes if path not in unread}
        guesses = replan and any(entry.guessed for entry in scanner.entries.values())
        if guesses or (unread and not self._children.expects(SCAN)):
            self._children.request(SCAN)
        if not self._first_scan_runs:
            self._verdicts.on_all(self._presence.look(), skip=sizes)
        self._verdicts.on_store(partial=bool(sizes))
        self._cache.touch()

    def _read_one(self, path: str) -> None:
        del self._dirty[path]
        scanner = self._scanner
        if (folder := scanner.listing.folders.get(path)) is None:
            self._verdicts.on_gone(path)
            return
        before = scanner.entries.get(folder.log)
        if not self._logs.update(folder, time.monotonic() + _SLICE):
            self._dirty[path] = None
            return
        after = scanner.entries[folder.log].outcome
        if not before or (before.outcome.id, before.outcome.cwd) != (after.id, after.cwd):
            self._sweep_soon()
            if after.id is None:
                return  # it may be a copy that has only begun: the sweep judges it
        self._verdicts.on_append(folder)

    def work(self) -> float | None:
        """Do what is due. Return the monotonic time at which more will be."""
        if self._dirty:
            deadline = time.monotonic() + 3 * _SLICE
            while self._dirty and time.monotonic() < deadline:
                self._read_one(next(iter(self._dirty)))
            self._presence.files_changed()
        now = time.monotonic()
        announce = self._announcer.due(busy=len(self._dirty) > 3)
        if announce is not None and announce <= now:
            self._announcer.flush()
            self._update_health()
        elif announce is None and self._sweep_due is not None and self._sweep_due <= now:
            self.sweep()
        elif announce is None and self._cache.due is not None and self._cache.due <= now:
            self._cache.look(_SLICE)
        self._tend_children()
        dues = (announce,) if announce else (self._sweep_due, self._cache.due)
        return now if self._dirty else min(filter(None, dues), default=None)

    def _tend_children(self) -> None:
        if self._logs.needs_plan:
            self._logs.needs_plan = False
            self._children.request(SCAN)
        if self._children.about_to_start:
            self._logs.save()
        ended = self._children.poll()
        if ended == SURVEY:
            self._cache.look(1)
        elif ended == SCAN:
            scanner, first, self._first_scan_runs = self._scanner, self._first_scan_runs, False
            scanner.relist()
            self._logs.adopt()
            missed = scanner.stale(scanner.listing.folders.values(), guesses=False)
            self._dirty |= dict.fromkeys(map(os.path.dirname, missed))
            self._verdicts.on_all(self._presence.look())
            self._verdicts.on_store(partial=False)
            if first:
                self._print_health()

    def tick(self) -> None:
        """Every few seconds."""
        self._logs.save()
        self._update_health()
        auto_run, presence = self._settings.config.jobs.auto_run, self._presence
        if presence.has_stopped(jobs_wait=bool(self._verdicts.pending)):
            self.sweep(replan=True)
            self._tried.clear()
            if self._verdicts.pending:
                self._announcer.harness_stopped(self._verdicts.pending, auto_run)
        untried = {job.id for job in self._verdicts.pending} - self._tried
        if auto_run and untried and not presence.running:
            presence.look()
            if not presence.running:
                self._tried |= untried
                self._children.request(RUN)

    def stop(self) -> None:
        self._children.stop()
        self._announcer.flush()
        self._logs.save()
