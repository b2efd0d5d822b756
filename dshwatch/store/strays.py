"""Finds the logs that lie where the harness does not expect them, and all the copies of their sessions."""

import functools
import os
from collections import Counter, defaultdict

from dshwatch.formats.traits import TRAITS
from dshwatch.home.layout import (
    Folder,
    Home,
    Listing,
    generation,
    is_compressed,
    is_same_folder,
    log_name,
    read_folder,
)
from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
from dshwatch.scan.entries import Entry
from dshwatch.store.twins import LogCopy, is_hidden
from dshwatch.text import is_windows_path
lazy from dshwatch.logs.compare import header_of
lazy from dshwatch.scan.examine import examine


@functools.lru_cache(maxsize=256)
def _examined(path: str, stamp: Stamp | None) -> Entry:
    return examine(path)


def entry_of(path: str, entries: dict[str, Entry]) -> Entry:
    """Also of a log that the scan has not read."""
    return entries.get(path) or _examined(path, stamp_of(path))


def _newest(names: list[str], compressed: bool) -> str | None:
    return max((name for name in names if is_compressed(name) == compressed), key=generation, default=None)


def _newer_format(path: str, beside: list[LogCopy]) -> LogCopy | None:
    """The copy of which this log is an older format. Beside an emptied log, it is a copy of its own."""
    if not beside:
        return None
    try:
        session_id = header_of(path).get("id")
    except OSError:
        session_id = None
    return next((copy for copy in beside if session_id in (None, copy.outcome.id)), None)


class Strays:
    def __init__(self, home: Home, listing: Listing, entries: dict[str, Entry], compressed: bool) -> None:
        self._home, self._listing, self._entries, self._compressed = home, listing, entries, compressed
        self._root = f"{home.sessions}{os.sep}"
        self.unread: list[str] = []
        """Logs in the wrong encoding, in folders that nobody has asked about yet."""
        self.lone_links: list[str] = []
        """Symlinks to sessions that lie nowhere else in the store."""

    def proper_folder(self, outcome: Outcome, present: list[str]) -> str:
        """Where the header says, in the spelling of a `present` folder if the harness takes it for that."""
        assert outcome.id
        expected = self._home.folder(outcome.cwd, outcome.id)
        from_windows = is_windows_path(outcome.cwd or "")
        for folder in present:
            if is_same_folder(folder, expected) or (from_windows and folder.lower() == expected.lower()):
                return folder
        return expected

    def _read(self, path: str, problem: Code | None = None) -> LogCopy:
        entry = entry_of(path, self._entries)
        unread = not entry.stamp or any(one.code == Code.NOT_CHECKED for one in entry.outcome.findings)
        return LogCopy(path, entry.outcome, problem, unread=unread)

    def _judge(self, path: str) -> LogCopy:
        copy = self._read(path)
        outcome = copy.outcome
        if outcome.id and outcome.format in TRAITS and not is_hidden(outcome):
            name = log_name(outcome.format, self._compressed)
            if (place := self.proper_folder(outcome, [copy.folder]) + os.sep + name) != path:
                copy.problem, copy.detail = Code.SESSION_ID_MISMATCH, f"it belongs at {place}"
        return copy

    def _copies_in(self, folder: Folder) -> list[LogCopy]:
        """Of one session's logs in one encoding, only the newest format counts."""
        copies: list[LogCopy] = []
        for name in sorted(folder.names, key=lambda name: (-generation(name), name)):
            path = folder.path + os.sep + name
            alike = [copy for copy in copies if is_compressed(copy.path) == is_compressed(name)]
            if newer := _newer_format(path, alike):
                newer.older.append(path)
            elif is_compressed(name) == self._compressed:
                copies.append(self._judge(path))
            else:
                copies.append(self._read(path, Code.WRONG_ENCODING))
        return copies

    def _linked(self, names: set[str]) -> list[tuple[str, LogCopy]]:
        """The harness looks for an id in every project folder, through symlinks, but lists no symlink."""
        found = []
        for link in filter(os.path.isdir, self._listing.unlisted):
            depth = link.removeprefix(self._root).count(os.sep)
            folder = read_folder(link, Listing()) if depth == 1 else None
            if folder and os.path.basename(link) in names:
                copy = self._read(folder.log, Code.DUPLICATE_SESSION)
                copy.link, copy.detail = link, "it is a symlink to another copy"
                found.append((folder.id, copy))
            elif (folder or depth == 0) and not os.path.realpath(link).startswith(self._root):
                self.lone_links.append(link)
        return found

    def find(self) -> list[list[LogCopy]]:
        """The copies of each session that has a stray one."""
        folders, entries, compressed = self._listing.folders, self._entries, self._compressed
        names = Counter(path.rpartition(os.sep)[2] for path in folders)
        groups: dict[str, list[LogCopy]] = defaultdict(list)
        for path in self._listing.flat_logs:
            copy = self._read(path, Code.LOG_IN_PROJECT_FOLDER)
            groups[copy.outcome.id or path].append(copy)
        for session_id, copy in self._linked(set(names)):
            groups[session_id].append(copy)
        passed: list[Folder] = []
        for folder in folders.values():
            entry = entries.get(log := folder.log)
            odd = [name for name in folder.names if is_compressed(name) != compressed]
            if entry and (
                odd
                or names[folder.path.rpartition(os.sep)[2]] > 1
                or not self._is_in_place(log, entry.outcome)
            ):
                self._add(groups, folder)
            else:
                passed.append(folder)
        wanted = groups.keys() | {Folder(copy.folder, []).id for copies in groups.values() for copy in copies}
        for folder in passed:
            if wanted and folder.id in wanted:
                self._add(groups, folder)
            elif folder.log not in entries and (name := _newest(folder.names, not compressed)):
                self.unread.append(folder.path + os.sep + name)
        return [copies for copies in groups.values() if _does_harm(copies)]

    def _is_in_place(self, log: str, outcome: Outcome) -> bool:
        return not outcome.id or log == (
            self._home.folder(outcome.cwd, outcome.id) + os.sep + log_name(outcome.format, self._compressed)
        )

    def _add(self, groups: dict[str, list[LogCopy]], folder: Folder) -> None:
        for copy in self._copies_in(folder):
            # Where the harness cannot read a header, it goes by the folder's name.
            by_name = not copy.outcome.id or (is_hidden(copy.outcome) and not copy.problem)
            groups[folder.id if by_name else str(copy.outcome.id)].append(copy)


def _does_harm(copies: list[LogCopy]) -> bool:
    has_twins = len({copy.folder for copy in copies}) > 1 and any(copy.outcome.id for copy in copies)
    return has_twins or any(copy.problem for copy in copies)
