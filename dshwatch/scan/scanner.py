"""Keeps the index up to date with the logs of a home."""

import os
from collections.abc import Callable, Iterable

from dshwatch.harness.installed import InstalledHarness
from dshwatch.home.layout import Folder, walk
from dshwatch.index import LOGS, PROSPECTS, Index
from dshwatch.platform.files import stamp_of
from dshwatch.scan.assess import Assessor
from dshwatch.scan.entries import Entry
from dshwatch.scan.losses import LossDetector
from dshwatch.scan.report import Session
from dshwatch.settings import Settings
lazy from dshwatch.pool import map_files
lazy from dshwatch.scan.examine import examine

_WORTH_A_POOL = 2_000_000
_SAVE_EVERY = 200

Progress = Callable[[int, int], None]
"""How much is done, of how much."""


class Scanner:
    """Unless it `may_ask`, it neither starts the harness nor looks through copies, and sets `deferred`."""

    def __init__(self, settings: Settings, index: Index | None = None, may_ask: bool = True) -> None:
        self.settings, self.home = settings, settings.home
        self.index = index or Index(settings.state)
        self.detector = LossDetector(settings)
        self.entries: dict[str, Entry] = {}
        self._may_ask = may_ask
        self.relist()

    def relist(self) -> None:
        self.listing = walk(self.home.sessions)
        self.renew_harness()

    def renew_harness(self) -> None:
        """Also forgets which project folders exist, and what copies there are."""
        self.harness = InstalledHarness(self.settings, self.index, self._may_ask)
        self.assessor = Assessor(self.settings, self.listing, self.index, self.harness, self._may_ask)

    @property
    def deferred(self) -> bool:
        """Whether some verdict since this was last cleared needs work that this scanner may not do."""
        return self.harness.unasked or self.assessor.prospects.deferred

    @deferred.setter
    def deferred(self, value: bool) -> None:
        self.harness.unasked = self.assessor.prospects.deferred = value

    def stale(self, folders: Iterable[Folder], guesses: bool = True) -> dict[str, int]:
        """The size of each log that has changed since its entry was made, or whose plan is only a guess."""
        sizes = {}
        for folder in folders:
            entry, stamp = self.entries.get(log := folder.log), stamp_of(log)
            if entry is None or stamp is None or entry.stamp != stamp or (guesses and entry.guessed):
                sizes[log] = stamp.size if stamp else 0
        return sizes

    def accept(self, path: str, entry: Entry) -> None:
        before = self.entries.get(path)
        if before and not before.stamp:  # the index keeps what was known before it became unreadable
            before = self.index.get(LOGS, path, Entry)
        self.detector.observe(path, before, entry)
        self.entries[path] = entry

    def save(self, paths: Iterable[str]) -> None:
        """What could not be checked is not remembered."""
        entries = ((path, self.entries.get(path)) for path in paths)
        self.index.put(LOGS, {path: entry for path, entry in entries if entry and entry.stamp})

    def _load(self, folders: list[Folder] | None) -> list[Folder]:
        if folders is not None and len(folders) < 100:
            for folder in folders:
                self.entries |= self.index.load(LOGS, Entry, folder.log)
            return folders
        self.entries = self.index.load(LOGS, Entry)
        if not self.entries:
            self.index.drop_others(LOGS)
            self.index.drop_others(PROSPECTS)
        if gone := self.entries.keys() - {folder.log for folder in self.listing.folders.values()}:
            gone = {path for path in gone if os.path.dirname(path) not in self.listing.unreadable}
            self.index.drop(LOGS, gone)
            self.index.drop(PROSPECTS, gone)
        return list(self.listing.folders.values()) if folders is None else folders

    def refresh(self, folders: list[Folder] | None = None, progress: Progress | None = None) -> None:
        """Read what has changed, in `folders` or in the whole home."""
        if not (sizes := self.stale(self._load(folders))):
            return
        unsaved, done, total = [], 0, sum(sizes.values())
        for path, entry in map_files(examine, sizes, _WORTH_A_POOL):
            self.accept(path, entry)
            unsaved.append(path)
            if len(unsaved) == _SAVE_EVERY:
                self.save(unsaved)
                unsaved.clear()
            if progress:
                progress(done := done + sizes[path], total)
        self.save(unsaved)

    def learn(self, entries: dict[str, Entry]) -> None:
        """Ask the installed harness, in one go, about all that these logs hold and we do not know."""
        self.harness.learn({path: one.outcome for path, one in entries.items() if one.outcome.findings})

    def assess(self, folder: Folder, live: bool | None) -> Session:
        """By the entry that its log has now."""
        return self.assessor.assess(
            folder, self.entries[folder.log], live, self.detector.losses.all().get(folder.id)
        )

    def assess_file(self, path: str) -> Session:
        """A log that the harness does not read, such as a second copy or an older generation."""
        folder = Folder(os.path.dirname(path), [os.path.basename(path)])
        return self.assessor.assess(folder, examine(path), live=False)
