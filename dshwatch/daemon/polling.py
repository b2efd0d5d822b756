"""Finds appends by `stat`, on systems whose file events come late or not at all."""

import time
from collections.abc import Callable

from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.scan.scanner import Scanner

_OFTEN, _SELDOM, _RECENT_SECONDS = 0.1, 1.0, 300
_SHARE_IN_USE, _SHARE_IDLE = 0.01, 0.0005
"""The share of a core that looking at every log may take, with and without a harness."""


class Polling:
    def __init__(self, scanner: Scanner, harness_runs: Callable[[], bool]) -> None:
        self._scanner, self._harness_runs = scanner, harness_runs
        self._recent: dict[str, tuple[Stamp | None, float]] = {}
        """The logs that have changed of late, each as it was last seen and when."""
        self._often = self._all = self._cost = 0.0

    def watch(self, log: str) -> None:
        self._recent.setdefault(log, (None, time.monotonic()))

    def due(self) -> float:
        share = _SHARE_IN_USE if self._recent or self._harness_runs() else _SHARE_IDLE
        everything = self._all + max(_SELDOM, self._cost / share)
        return min(everything, self._often + _OFTEN) if self._recent else everything

    def changes(self) -> list[str]:
        now, scanner = time.monotonic(), self._scanner
        if now < self.due():
            return []
        recent, self._recent, self._often = self._recent, {}, now
        if now >= self.due() or (recent and now >= self._all + max(_SELDOM, self._cost / _SHARE_IN_USE)):
            known = (folder for folder in scanner.listing.folders.values() if folder.log in scanner.entries)
            stale = [log for log in scanner.stale(known, guesses=False) if scanner.entries[log].stamp]
            recent = dict.fromkeys(stale, (None, now)) | recent
            self._all, self._cost = now, time.monotonic() - now
        changed = []
        for log, (seen, when) in recent.items():
            if (stamp := stamp_of(log)) != seen:
                changed.append(log)
            if stamp and (stamp != seen or now - when < _RECENT_SECONDS):
                self._recent[log] = stamp, now if stamp != seen else when
        return changed
