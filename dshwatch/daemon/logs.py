"""The daemon's knowledge of every log, kept current at the cost of what was appended."""

import os
import time

from dshwatch.home.layout import Folder
from dshwatch.index import LOGS
from dshwatch.logs.follow import Follower
from dshwatch.platform.files import stamp_of
from dshwatch.problems.findings import Outcome
from dshwatch.scan import examine
from dshwatch.scan.entries import Entry
from dshwatch.scan.scanner import Scanner

_FOLLOWED, _FOLLOW_SECONDS = 32, 3600
_PLAN_AT_ONCE = 150_000
"""Up to this size, planning takes too little time to delay a notification."""


def fault_kinds(outcome: Outcome) -> set[tuple[str, str]]:
    return {(fault.code, fault.detail) for fault in outcome.faults}


class Logs:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._followers: dict[str, tuple[Follower, float]] = {}
        """Least recently used first."""
        self._unsaved: set[str] = set()
        self.needs_plan = False
        """Whether some log has faults for which there is only a guess."""

    def follows(self, path: str) -> bool:
        return path in self._followers

    def update(self, folder: Folder, deadline: float) -> bool:
        """Read what is new in one log. Return False if `deadline` came first."""
        path = folder.log
        follower, _ = self._followers.pop(path, None) or (None, 0)
        before = self._scanner.entries.get(path)
        if follower is None and before and before.stamp and before.stamp == stamp_of(path):
            return True
        follower = follower or Follower(path)
        try:
            finished = follower.advance(deadline)
            self._followers[path] = follower, time.monotonic()
            if not finished:
                return False
            entry = self._entry(follower, before)
        except Exception as error:
            self._followers.pop(path, None)
            entry = examine.unreadable(path, error)
        self._scanner.accept(path, entry)
        self._unsaved.add(path)
        if len(self._followers) > _FOLLOWED:
            del self._followers[next(iter(self._followers))]
        return True

    def _entry(self, follower: Follower, before: Entry | None) -> Entry:
        entry = examine.unplanned(follower)
        if not entry.guessed:
            return entry
        if before and fault_kinds(before.outcome) == fault_kinds(entry.outcome):
            # A poisoned log that keeps growing keeps its plan until the next sweep.
            entry.steps, entry.obstacle = before.steps, before.obstacle
            entry.guessed = before.guessed or before.stamp != entry.stamp
            return entry
        if entry.stamp and entry.stamp.size <= _PLAN_AT_ONCE:
            return examine.planned(follower)
        self.needs_plan = True
        return entry

    def adopt(self) -> None:
        """Take over what another process has put in the index, where that is newer than ours."""
        entries = self._scanner.entries
        self._scanner.index.reopen()
        for path, theirs in self._scanner.index.load(LOGS, Entry).items():
            ours = entries.get(path)
            if ours is None or (theirs != ours and theirs.stamp == stamp_of(path)):
                entries[path] = theirs
                self._unsaved.discard(path)
            elif (
                ours.guessed
                and not theirs.guessed
                and fault_kinds(ours.outcome) == fault_kinds(theirs.outcome)
            ):
                ours.steps, ours.obstacle = theirs.steps, theirs.obstacle

    def forget_gone(self) -> None:
        scanner = self._scanner
        present = {folder.log for folder in scanner.listing.folders.values()}
        gone = [
            path
            for path in scanner.entries.keys() - present
            if os.path.dirname(path) not in scanner.listing.unreadable
        ]
        for path in gone:
            del scanner.entries[path]
        scanner.index.drop(LOGS, gone)

    def save(self) -> None:
        entries = self._scanner.entries
        if self._unsaved:
            self._scanner.index.put(LOGS, {path: entries[path] for path in self._unsaved if path in entries})
            self._unsaved.clear()
        for path in [
            path for path, (_, used) in self._followers.items() if time.monotonic() - used > _FOLLOW_SECONDS
        ]:
            del self._followers[path]
