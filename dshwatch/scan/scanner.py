"""One look at a home: brings the index up to date with its logs, and reports on them."""

import os
from collections.abc import Callable, Iterable

from dshwatch.errors import UsageError
from dshwatch.harness.installed import InstalledHarness
from dshwatch.home.activity import Activity
from dshwatch.home.layout import Folder, walk
from dshwatch.index import LOGS, Index
from dshwatch.platform.files import stamp_of
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.scan.assess import Assessor
from dshwatch.scan.entries import Entry
from dshwatch.scan.report import Check, RepairPlan, Report, Session, worst
from dshwatch.settings import Settings
from dshwatch.store.placement import PLACEMENT_CODES, review_store

OWN_INODES = "own-inodes"
"""By log, the inode of the last file that one of our jobs put there."""
_WORTH_A_POOL = 2_000_000
_SAVE_EVERY = 200

Progress = Callable[[int, int], None]
"""Bytes done, of how many."""


def match_id(wanted: str, ids: Iterable[str]) -> str | None:
    """An exact match, else the one id that starts so."""
    found = sorted({one for one in ids if wanted and one.startswith(wanted)})
    if len(found) > 1 and wanted not in found:
        raise UsageError(f"{wanted} matches {len(found)} sessions: {', '.join(found[:5])}")
    return found[0] if found else None


class Scanner:
    def __init__(self, settings: Settings, index: Index | None = None, may_ask: bool = True) -> None:
        self.settings, self.home = settings, settings.home
        self.index = index or Index(settings.state)
        self.listing = walk(self.home.sessions)
        self.entries: dict[str, Entry] = {}
        self._may_ask = may_ask
        self.renew_harness()

    def relist(self) -> None:
        self.listing = walk(self.home.sessions)
        self.renew_harness()

    def renew_harness(self) -> None:
        self.harness = InstalledHarness(self.settings, self.index, self._may_ask)
        self.assessor = Assessor(self.home, self.listing, self.harness)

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
        if before and entry.outcome.events < max(before.committed, before.lost):
            entry.detect_loss(before, self.index.get(OWN_INODES, path, int))
        self.entries[path] = entry

    def refresh(self, folders: list[Folder] | None = None, progress: Progress | None = None) -> None:
        """Read what has changed, in `folders` or in the whole home."""
        if folders is None:
            folders = list(self.listing.folders.values())
            self.entries = self.index.load(LOGS, Entry)
            if gone := self.entries.keys() - {folder.log for folder in folders}:
                self.index.drop(LOGS, gone)
            if not self.entries:
                self.index.drop_others(LOGS)
        else:
            for folder in folders:
                self.entries |= self.index.load(LOGS, Entry, folder.log)
        if not (sizes := self.stale(folders)):
            return
        from dshwatch.pool import map_files
        from dshwatch.scan.examine import examine

        unsaved, done, total = {}, 0, sum(sizes.values())
        for path, entry in map_files(examine, sizes, _WORTH_A_POOL):
            self.accept(path, entry)
            unsaved[path] = entry
            if len(unsaved) == _SAVE_EVERY:
                self.index.put(LOGS, unsaved)
                unsaved.clear()
            if progress:
                progress(done := done + sizes[path], total)
        self.index.put(LOGS, unsaved)

    def report(self, folders: list[Folder] | None = None, progress: Progress | None = None) -> Report:
        self.refresh(folders, progress)
        activity = Activity(self.home)
        if activity.processes:
            self.harness.saw_running(activity.processes)
        pairs = [(folder, self.entries[folder.log]) for folder in folders or self.listing.folders.values()]
        self.learn({folder.log: entry for folder, entry in pairs})
        sessions = {
            folder.log: self.assessor.assess(folder, entry, activity.is_live(folder, entry.stamp))
            for folder, entry in pairs
            if entry.stamp or os.path.lexists(folder.log)
        }
        rearrangement = review_store(self.home, self.listing, self.entries)
        for check in rearrangement.checks:
            if check.code in PLACEMENT_CODES and (session := sessions.get(check.path)):
                _add_placement(session, check)
        ordered = sorted(sessions.values(), key=lambda session: session.id)
        report = Report(str(self.home.root), "", rearrangement.store(), ordered)
        self.note_validator(report)
        return report

    def note_validator(self, report: Report) -> None:
        report.validator, store = self.harness.describe(), report.store
        store.checks = [check for check in store.checks if check.code != Code.HARNESS_PATCHED]
        if patched := self.harness.patched:
            store.checks.append(Check.of(Finding(Code.HARNESS_PATCHED, ", ".join(patched)), "warning"))
        store.severity = worst(store.checks)

    def learn(self, entries: dict[str, Entry]) -> None:
        novel = {
            path: one.outcome for path, one in entries.items() if any(f.novel for f in one.outcome.findings)
        }
        if novel:
            self.harness.learn(novel)

    def find(self, ids: Iterable[str]) -> list[Session]:
        """The sessions that these ids or prefixes name. If their folders tell, no other log is read."""
        folders = list(self.listing.folders.values())
        names = {folder.path: folder.id for folder in folders}
        matches = {wanted: match_id(wanted, names.values()) for wanted in ids}
        chosen = [folder for folder in folders if names[folder.path] in matches.values()]
        sessions = self.report(chosen if all(matches.values()) else None).sessions
        found = []
        for wanted, name in matches.items():
            name = name or match_id(wanted, (session.id for session in sessions))
            copies = [one for one in sessions if name in (one.id, names[os.path.dirname(one.path)])]
            if not copies:
                raise UsageError(f"no session {wanted} in {self.home.sessions}")
            found.append(
                min(copies, key=lambda one: any(check.code in PLACEMENT_CODES for check in one.checks))
            )
        return found


def _add_placement(session: Session, check: Check) -> None:
    session.checks.append(check)
    session.severity, session.awaits_upgrade = worst(session.checks), False
    if session.severity == "repairable":
        session.repair_plans.insert(0, RepairPlan(check.code, [], CATALOGUE[check.code].repair))
    else:
        session.repair_plans, session.obstacle = (
            [],
            session.obstacle or "its copies cannot be told apart safely",
        )
