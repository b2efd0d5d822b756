"""Notices that the harness has stopped, at next to no cost while nothing changes."""

import time

from dshwatch.home import processes
from dshwatch.home.activity import Activity
from dshwatch.platform import locks
from dshwatch.scan.scanner import Scanner

_SEARCH_SECONDS = 2
"""The least time between searches for one, while logs change and no harness is known."""


class Presence:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._pids: list[int] = []
        self._looked = 0.0
        self._stopped = False
        self._locks: dict[int, int] = {}
        self._seen: set[int] = set()
        self._seen_twice: set[int] = set()

    @property
    def running(self) -> bool:
        return bool(self._pids)

    def look(self) -> Activity:
        activity = Activity(self._scanner.home)
        pids = list(activity.users(self._scanner.listing))
        if activity.processes and pids != self._pids:
            self._scanner.harness.saw_running(activity.processes)
        self._stopped = not pids and (self._stopped or self.running)
        self._pids, self._looked, self._locks = pids, time.monotonic(), activity.locks
        return activity

    def files_changed(self) -> None:
        if not self.running and time.monotonic() - self._looked > _SEARCH_SECONDS:
            self._looked = time.monotonic()
            if self._something_new():
                self.look()

    def _something_new(self) -> bool:
        """A process is looked at twice, since at first it may not yet have become the harness."""
        pids = processes.all_pids()
        young = pids - self._seen_twice
        self._seen, self._seen_twice = pids, pids & self._seen
        held = locks.held_locks(self._scanner.home.sessions)
        return held != self._locks or any(map(processes.is_harness, young))

    def has_stopped(self, jobs_wait: bool) -> bool:
        """True once for each time that the last harness ends."""
        if not all(map(processes.is_running, self._pids)) or (jobs_wait and self._something_new()):
            self.look()
        stopped, self._stopped = self._stopped, False
        return stopped
