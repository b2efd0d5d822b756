"""Notices that the harness has stopped, at next to no cost while nothing changes."""

import time

from dshwatch.diagnose.activity import Activity
from dshwatch.diagnose.scan import Scanner
from dshwatch.home import processes

_WHEN_ACTIVE, _WHEN_WAITING = 2.0, 15.0
"""Seconds between searches of all processes: while logs change with no harness known, and while jobs wait."""


class Presence:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._pids: list[int] = []
        self._looked = 0.0
        self._stopped = False

    @property
    def running(self) -> bool:
        return bool(self._pids)

    def look(self) -> Activity:
        activity = Activity(self._scanner.home)
        pids = list(activity.users(self._scanner.listing))
        if activity.processes and pids != self._pids:
            self._scanner.opinion.saw_running(activity.processes)
        self._stopped = not pids and (self._stopped or self.running)
        self._pids, self._looked = pids, time.monotonic()
        return activity

    def files_changed(self) -> None:
        if not self.running and time.monotonic() - self._looked > _WHEN_ACTIVE:
            self.look()

    def has_stopped(self, jobs_wait: bool) -> bool:
        """True once for each time that the last harness ends."""
        overdue = jobs_wait and time.monotonic() - self._looked > (
            _WHEN_ACTIVE * 2 if self.running else _WHEN_WAITING
        )
        if overdue or not all(map(processes.is_running, self._pids)):
            self.look()
        stopped, self._stopped = self._stopped, False
        return stopped
