"""The daemon's knowledge of every log, kept current at the cost of what was appended."""

import os
import sys
import time
from collections.abc import Iterable
from typing import Any

from dshwatch.daemon.journal import log
from dshwatch.home.layout import Folder
from dshwatch.index import LOGS
from dshwatch.logs.follow import Follower
from dshwatch.platform.files import stamp_of
from dshwatch.problems.codes import Code
from dshwatch.scan import examine
from dshwatch.scan.entries import Entry, fault_kinds
from dshwatch.scan.scanner import Scanner

FOLLOWED = 512
_IN_USE_SECONDS, _NEW_SECONDS = 3600, 60
"""How long a log is followed after an append, and after it has appeared: it may only have been copied."""
_PLAN_AT_ONCE = 150_000
"""Up to this size, planning takes too little time to delay a notification."""
_EMPTY: dict[type, Any] = {list: [], dict: {}}


def _shrunk(entry: Entry) -> Entry:
    """Thousands are kept, and none is changed in place, so they share what is empty and their folders."""
    for holder in (entry, entry.outcome):
        for name in holder.__struct_fields__:
            if not (value := getattr(holder, name)) and type(value) in _EMPTY:
                setattr(holder, name, _EMPTY[type(value)])
    outcome = entry.outcome
    outcome.cwd, outcome.folder, outcome.preset = (
        text and sys.intern(text) for text in (outcome.cwd, outcome.folder, outcome.preset)
    )
    return entry


class Logs:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._followers: dict[str, tuple[Follower, float]] = {}
        """Each with when to stop following. Least recently used first."""
        self._behind: set[str] = set()
        """Logs whose follower has not yet reached their end."""
        self._to_reread: set[str] = set()
        self._unsaved: set[str] = set()
        self.unplanned: set[str] = set()
        """Logs that have new faults, for which there is only a guess."""

    def follows(self, path: str) -> bool:
        return path in self._followers

    def is_caught_up(self, path: str) -> bool:
        """Whether an append to it costs only that append."""
        return path in self._followers and path not in self._behind

    def reread(self, path: str) -> None:
        """Have `update` read it from its start, whatever its stamp says."""
        self._followers.pop(path, None)
        self._to_reread.add(path)

    def is_rewritten(self, path: str, in_place_too: bool = False) -> bool:
        """Whether it has been cut or replaced since it was read."""
        entry = self._scanner.entries.get(path)
        if not entry or not (then := entry.stamp) or not (now := stamp_of(path)):
            return False
        in_place = in_place_too and now != then and now.size == then.size
        return in_place or now.inode != then.inode or now.size < then.size

    def update(self, folder: Folder, deadline: float, follow: bool = False) -> bool:
        """Read what is new in one log. Return False if `deadline` came first.

        With `follow`, a log is read even if nothing is new, so that its next append is quick.
        """
        path, scanner = folder.log, self._scanner
        caught_up, before = self.is_caught_up(path), scanner.entries.get(path)
        follower, _ = self._followers.pop(path, None) or (None, 0)
        unchanged = not follower and before and before.stamp and before.stamp == stamp_of(path)
        if unchanged and not follow and path not in self._to_reread:
            return True
        follower = follower or Follower(path)
        reader, seen = follower.reader, follower.reader.stamp
        try:
            finished = follower.advance(deadline)
            self._followers[path] = follower, time.monotonic() + (_IN_USE_SECONDS if before else _NEW_SECONDS)
            if not finished:
                self._behind.add(path)
                return False
            entry = self._entry(follower, before)
        except Exception as error:  # the entry says that nothing is known, and why
            self._followers.pop(path, None)
            entry = examine.unreadable(path, error)
            for finding in entry.outcome.findings:
                if finding.code == Code.DSHWATCH_FAILED:
                    log.error("cannot check a log", path=path, error=finding.detail)
        self._behind.discard(path)
        if path in self._to_reread:
            self._to_reread.remove(path)
        elif before and before.stamp and before.stamp == entry.stamp and before.outcome == entry.outcome:
            return True
        if before and caught_up and before.stamp == seen and follower.reader is reader and entry.stamp:
            scanner.detector.observe_append(path, before, entry)
            scanner.entries[path] = entry
        else:
            scanner.accept(path, entry)
        self._unsaved.add(path)
        if len(self._followers) > FOLLOWED:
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
        self.unplanned.add(follower.reader.path)
        return entry

    def adopt(self, paths: Iterable[str]) -> None:
        """Take over what another process has put in the index, where that is newer than ours."""
        scanner = self._scanner
        scanner.index.reopen()
        for path in paths:
            ours = scanner.entries.get(path)
            if ours and not ours.guessed and ours.stamp == stamp_of(path):
                continue
            if not (
                theirs := scanner.index.get(LOGS, path, Entry)
            ):  # one at a time, to keep the daemon small
                continue
            if ours is None or (theirs.stamp == stamp_of(path) and ours.stamp != theirs.stamp):
                scanner.entries[path] = _shrunk(theirs)
                self._unsaved.discard(path)
            elif not theirs.guessed and fault_kinds(ours.outcome) == fault_kinds(theirs.outcome):
                ours.steps, ours.obstacle = theirs.steps, theirs.obstacle
                ours.guessed = ours.guessed and ours.stamp != theirs.stamp
        scanner.index.reopen()  # which frees its pages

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
        for path in self._followers.keys() - present:
            del self._followers[path]
        self._behind &= present
        if gone:
            scanner.index.drop(LOGS, gone)

    def save(self, everything: bool = False) -> None:
        """The entry of a log that is gone or rewritten is left out: it may just have been forgotten."""
        paths = self._scanner.entries.keys() if everything else self._unsaved
        if paths:
            self._scanner.save(
                [
                    path
                    for path in paths
                    if os.path.lexists(path) and not self.is_rewritten(path, in_place_too=True)
                ]
            )
            self._unsaved.clear()
        now = time.monotonic()
        for path in [path for path, (_, until) in self._followers.items() if until < now]:
            del self._followers[path]
