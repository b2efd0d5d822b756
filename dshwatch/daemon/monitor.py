"""Decides what to read, and when. All of it runs on the thread of the daemon's one loop."""

import importlib
import os
import time
from collections.abc import Callable

from dshwatch import platform
from dshwatch.daemon import notifiers
from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.backlog import Backlog
from dshwatch.daemon.batching import batching
from dshwatch.daemon.cache import CacheWatch
from dshwatch.daemon.children import RUN, SCAN, SURVEY, ChildCommands, show
from dshwatch.daemon.jobs import Jobs
from dshwatch.daemon.journal import print_line
from dshwatch.daemon.logs import FOLLOWED, Logs
from dshwatch.daemon.mirroring import Mirroring
from dshwatch.daemon.news import News
from dshwatch.daemon.outbox import Outbox
from dshwatch.daemon.polling import Polling
from dshwatch.daemon.verdicts import Verdicts
from dshwatch.home.layout import generation, read_folder
from dshwatch.home.presence import Presence
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings

_SLICE = 0.02
"""Seconds that one log may take before the others get their turn."""
_IN_PROCESS_BYTES, _IN_PROCESS_LOGS = 500_000, 20
_PLANNED_SINGLY = 3
_SETTLE_SECONDS = 0.5
"""Lets a folder that is being copied or moved come to rest."""


class Monitor:
    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self._settings, news = settings, News(settings)
        self._scanner = scanner = Scanner(settings, may_ask=False)
        self._logs, self._backlog, self._children = Logs(scanner), Backlog(), ChildCommands(settings, wake)
        self._presence = presence = Presence(
            settings.home, lambda: scanner.listing, lambda found: scanner.harness.saw_running(found)
        )
        self._outbox = Outbox(notifiers.configured(settings), scanner.index, wake)
        self._announcer = announcer = Announcer(
            scanner.index, self._outbox, news, presence, str(settings.home.root)
        )
        self._jobs = Jobs(settings, announcer, self._outbox, news)
        self.mirroring = Mirroring(scanner, announcer, news, wake)
        self._cache = CacheWatch(scanner, self._jobs, self._children)
        self._verdicts = Verdicts(scanner, self._jobs, announcer, news, self._children)
        prompt_events = platform.current.has_prompt_file_events
        self._polling = None if prompt_events else Polling(scanner, lambda: presence.running)
        self._sweep_due: float | None = None
        self._to_mirror: list[str] = []
        self._first_scan_runs = False
        self.health = ""

    def start(self) -> None:
        """Measure while the budget lasts, print the health line, and leave the rest to a scan."""
        scanner, budget = self._scanner, self._settings.config.daemon.startup_budget_ms / 1000
        self._logs.adopt(folder.log for folder in scanner.listing.folders.values())
        sizes = scanner.stale(scanner.listing.folders.values())
        importlib.import_module("dshwatch.repair.engine.planner")  # not part of measuring
        deadline = time.monotonic() + budget
        for path in sorted(sizes, key=sizes.__getitem__):
            folder = scanner.listing.folders[os.path.dirname(path)]
            if time.monotonic() >= deadline or not self._logs.update(folder, deadline):
                break
            del sizes[path]
        self._logs.unplanned.clear()
        if sizes or any(entry.guessed for entry in scanner.entries.values()):
            self._children.request(SCAN)
        self._jobs.reload()
        self._judge_all(skip=sizes)
        self._first_scan_runs = self._children.expects(SCAN)
        if self._first_scan_runs:
            self._announcer.postpone()
        else:
            self._outbox.resume()
        self._verdicts.on_store(partial=self._first_scan_runs)
        self._print_health()
        self._cache.look(budget)
        self.mirroring.start()

    def _judge_all(self, skip: dict[str, int]) -> None:
        self._verdicts.losses_changed()
        folders = self._scanner.listing.folders
        for path in self._verdicts.on_all(self._presence.look(), skip)[: FOLLOWED // 2]:
            if not self._logs.follows(log := folders[path].log):
                self._backlog.ahead[path] = None
            if self._polling:
                self._polling.watch(log)

    def _update_health(self) -> None:
        if self._jobs.reload():
            self._sweep_soon()
        self.health = self._verdicts.health()

    def _print_health(self) -> None:
        self._update_health()
        print_line(self.health)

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
                if reshaped := path == str(home.workspaces):
                    self.mirroring.offer_workspaces()
            elif len(parts) > 1 and (len(parts) == 2 or reshaped or generation(parts[2]) >= 0):
                place = root + parts[0] + os.sep + parts[1]
                before = listing.folders.get(place)
                relisted = (reshaped or not before) and not os.path.islink(place)
                folder = read_folder(place, listing) if relisted else before
                names = {name for one in (before, folder) if one for name in one.names}
                self._to_mirror += [place + os.sep + name for name in (names if relisted else parts[2:3])]
                self._enqueue(
                    place,
                    lost_its_log=bool(
                        before and folder and before.log != folder.log and not os.path.lexists(before.log)
                    ),
                )
                reshaped |= len(parts) == 2
            if reshaped:
                self._sweep_soon()

    def _enqueue(self, path: str, lost_its_log: bool = False) -> None:
        folder = self._scanner.listing.folders.get(path)
        if lost_its_log or (folder and self._logs.is_rewritten(folder.log)):
            self._backlog.rest(path)
        else:
            self._backlog.add(path, quick=not folder or self._logs.is_caught_up(folder.log))

    def sweep(self, replan: bool = False) -> None:
        """Find by `stat` whatever the events have missed."""
        scanner, self._sweep_due = self._scanner, None
        scanner.relist()
        self.mirroring.reconcile()
        self._logs.forget_gone()
        sizes = scanner.stale(scanner.listing.folders.values(), guesses=False)
        unread = {
            path: size
            for path, size in sizes.items()
            if not self._logs.follows(path) and os.path.dirname(path) not in self._backlog.slow
        }
        if len(unread) <= _IN_PROCESS_LOGS and sum(unread.values()) <= _IN_PROCESS_BYTES:
            unread = {}
        for folder in [os.path.dirname(path) for path in sizes if path not in unread]:
            if not self._backlog.is_resting(folder) and folder not in self._backlog.slow:
                self._enqueue(folder)
        guesses = replan and any(entry.guessed for entry in scanner.entries.values())
        if guesses or (unread and not self._children.expects(SCAN)):
            self._children.request(SCAN)
        if not self._first_scan_runs:
            self._judge_all(skip=sizes)
        self._verdicts.on_store(partial=bool(sizes))
        self._cache.touch()
        if replan:
            self.mirroring.offer_attachments()

    def _read_one(self, line: dict[str, None]) -> None:
        scanner, path = self._scanner, next(iter(line))
        del line[path]
        if (folder := scanner.listing.folders.get(path)) is None:
            self._verdicts.on_gone(path)
            return
        before, ahead = scanner.entries.get(folder.log), line is self._backlog.ahead
        if not self._logs.update(folder, time.monotonic() + _SLICE, follow=ahead):
            (line if ahead else self._backlog.slow)[path] = None
            return
        entry = scanner.entries[folder.log]
        if entry is before and ahead:
            return
        if entry.outcome.attachments != (before.outcome.attachments if before else []):
            self.mirroring.offer_attachments({folder.log: entry})
        if not before or (before.outcome.id, before.outcome.cwd) != (entry.outcome.id, entry.outcome.cwd):
            self._sweep_soon()
            if entry.outcome.id is None:
                return  # it may be a copy that has only begun: the sweep judges it
        appended = line is self._backlog.quick and before is not None and before.outcome.id is not None
        self._verdicts.on_change(folder, appended)

    def _read(self) -> None:
        backlog = self._backlog
        backlog.wake_rested()
        if backlog.quick or backlog.slow:
            began = time.monotonic()
            while backlog.quick:
                self._read_one(backlog.quick)
            now = time.monotonic()
            deadline = now + max(_SLICE, now - began)  # on a busy machine appends must not starve the rest
            while backlog.slow and time.monotonic() < deadline:
                self._read_one(backlog.slow)
            self._presence.files_changed()
        elif backlog.ahead:
            self._read_one(backlog.ahead)

    def _hand_to_mirror(self) -> None:
        """Once the appends are read. Side by side, the two threads would cost half as much again."""
        logs, self._to_mirror = self._to_mirror, []
        self.mirroring.changed(logs)

    def work(self) -> float | None:
        """Do what is due. Return the monotonic time at which more will be."""
        if self._polling:
            self.notice(dict.fromkeys(self._polling.changes(), False))
        for log in self.mirroring.take_reports():
            self._logs.reread(log)
            self._backlog.add(os.path.dirname(log), quick=False)
        self._read()
        self._hand_to_mirror()
        now, busy = time.monotonic(), len(self._backlog.slow) > 3
        announce = self._announcer.due(busy)
        imminent = announce is not None and announce < now + 0.1
        if imminent:
            batching().hurry()
        if announce is not None and announce <= now:
            self._announcer.flush(busy)
            self._update_health()
        elif not imminent and self._sweep_due is not None and self._sweep_due <= now:
            self.sweep()
        elif not imminent and self._cache.due is not None and self._cache.due <= now:
            self._cache.look(_SLICE)
        self._tend_children()
        dues = [self._announcer.due(busy), self._backlog.due(), self._outbox.work()]
        dues += [] if imminent and announce and announce > now else [self._sweep_due, self._cache.due]
        return min(filter(None, [*dues, self._polling.due() if self._polling else None]), default=None)

    def _tend_children(self) -> None:
        if unplanned := self._logs.unplanned:
            for command in map(show, unplanned) if len(unplanned) <= _PLANNED_SINGLY else [SCAN]:
                self._children.request(command)
            unplanned.clear()
        if self._children.about_to_start:
            self._logs.save()
        ended = self._children.poll()
        if ended == SURVEY:
            self._cache.look(1)
        elif ended == RUN:
            self._update_health()
        elif ended == SCAN:
            self._after_scan()
        elif ended:
            self._logs.adopt([log := ended[1]])
            if (folder := self._scanner.listing.folders.get(os.path.dirname(log))) and folder.log == log:
                self._backlog.add(folder.path, quick=False)  # which judges it anew

    def _after_scan(self) -> None:
        scanner, first, self._first_scan_runs = self._scanner, self._first_scan_runs, False
        scanner.relist()
        self._logs.adopt(folder.log for folder in scanner.listing.folders.values())
        missed = scanner.stale(scanner.listing.folders.values(), guesses=False)
        for folder in map(os.path.dirname, missed):
            self._enqueue(folder)
        self._judge_all(skip={path: 0 for path in missed if self._logs.is_rewritten(path)})
        self._verdicts.on_store(partial=False)
        self.mirroring.offer_attachments()
        if first:
            self._outbox.resume()
            self._print_health()

    def tick(self) -> None:
        """Every few seconds."""
        self._logs.save()
        self._scanner.detector.losses.save()  # what a full disk has kept out
        self.mirroring.tick()
        self._update_health()
        if self._verdicts.losses_changed():
            self._sweep_soon()
        if self._presence.has_stopped(jobs_wait=bool(self._jobs.pending)):
            self.sweep(replan=True)
            self.mirroring.check_appended()
            self._jobs.harness_stopped()
        self._jobs.tend(self._presence, self._children)

    def rebuild_state(self) -> None:
        """The state folder has been deleted, or can be written again. Put back what is still in memory."""
        self._scanner.index.reopen()
        self._logs.save(everything=True)
        self._announcer.save()
        self._outbox.save()
        self._sweep_soon()

    def stop(self) -> None:
        self._children.stop()
        self._announcer.flush(everything=True)
        self._logs.save()
        self._hand_to_mirror()
        self.mirroring.stop()
        self._outbox.finish(1)
