"""Notices that a harness has started or stopped, at next to no cost while nothing changes."""

import os
import time
from collections.abc import Callable

from dshwatch import platform
from dshwatch.home.activity import Activity
from dshwatch.home.layout import Home, Listing
from dshwatch.home.processes import Process, any_harness_among
from dshwatch.platform import processes
from dshwatch.platform.children import is_running
from dshwatch.platform.files import stamp_of

_SEARCH_SECONDS = 2
"""The least time between searches for one, while logs change and no harness is known."""
_TRUST_SECONDS = 60
"""How long a running pid is taken to be the harness that had it."""


class Presence:
    """`saw` is told of the harness processes whenever they change."""

    def __init__(
        self,
        home: Home,
        listing: Callable[[], Listing],
        saw: Callable[[list[Process]], object] = lambda found: None,
    ) -> None:
        self._home, self._listing, self._saw = home, listing, saw
        self._pids: list[int] = []
        self._processes: list[Process] = []
        self._only_by_lock = False
        self._looked = self._searched = float("-inf")
        self._stopped = False
        self._locks: dict[int, int] = {}
        self._seen: set[int] = set()
        self._seen_twice: set[int] = set()

    @property
    def running(self) -> bool:
        return bool(self._pids)

    def look(self) -> Activity:
        self._locks = platform.current.lock_table(str(self._home.sessions))
        activity = Activity(self._home)
        pids = list(activity.users(self._listing()))
        if activity.processes and pids != self._pids:
            self._saw(activity.processes)
        self._stopped = not pids and (self._stopped or self.running)
        self._pids, self._only_by_lock = pids, bool(pids) and not activity.processes
        self._processes = activity.processes
        self._looked = self._searched = time.monotonic()
        return activity

    def are_live(self, logs: list[str]) -> list[bool | None]:
        """Whether a harness has each open now. A change does not tell, since a copy also arrives in parts."""
        is_known = self.running and all(map(is_running, self._pids))
        activity = Activity(self._home, self._processes) if is_known else self.look()
        folders = (self._listing().folders.get(os.path.dirname(log)) for log in logs)
        return [activity.is_live(one, stamp_of(one.log)) if one else False for one in folders]

    def files_changed(self) -> None:
        if not self.running and time.monotonic() - self._searched > _SEARCH_SECONDS:
            self._searched = time.monotonic()
            if self._something_new():
                self.look()

    def _something_new(self) -> bool:
        """A process is looked at twice, since at first it may not yet have become the harness."""
        pids = processes.pids()
        young = pids - self._seen_twice
        self._seen, self._seen_twice = pids, pids & self._seen
        return platform.current.lock_table(str(self._home.sessions)) != self._locks or any_harness_among(
            young
        )

    def _may_have_ended(self) -> bool:
        if self._only_by_lock or time.monotonic() - self._looked > _TRUST_SECONDS:
            return True
        return not all(map(is_running, self._pids))

    def has_stopped(self, jobs_wait: bool) -> bool:
        """True once for each time that the last harness ends."""
        if (self.running and self._may_have_ended()) or (jobs_wait and self._something_new()):
            self.look()
        stopped, self._stopped = self._stopped, False
        return stopped
