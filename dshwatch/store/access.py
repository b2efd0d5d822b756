"""Finds what this user may not read, write or lock, as after `sudo dsh`."""

import os
from collections.abc import Container

from dshwatch.home.layout import Folder, Home, Listing
from dshwatch.home.profiles import MANIFEST_NAME, PATCH_NAME, profile_names
from dshwatch.platform.base import LOCK_NAME
from dshwatch.platform.files import can_access, fix_access_command
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check
from dshwatch.store.checks import store_check

_NAMED_SINGLY = 3


def _is_denied(path: str, write: bool = True) -> bool:
    return not can_access(path, write) and os.path.exists(path)


def _denied_in(folder: Folder, log: str) -> list[str]:
    """To go on, the harness appends to the log, and opens the lock file for writing or creates it."""
    lock = folder.path + os.sep + LOCK_NAME if folder.lock else folder.path
    if can_access(log, True, False) and can_access(lock, True, not folder.lock):
        return []
    return [path for path in dict.fromkeys((folder.path, lock, log)) if _is_denied(path)]


def _denied_elsewhere(home: Home, listing: Listing, projects: set[str]) -> list[str]:
    written = [home.sessions, *sorted(projects), home.storages, home.records, home.attachments]
    read = [home.workspaces, home.root / PATCH_NAME, home.root / "profiles"]
    for name in profile_names(home.root):
        folder = home.root / "profiles" / name
        read += [folder, folder / MANIFEST_NAME, folder / PATCH_NAME]
        written.append(folder / "cordis.yml")  # at each start
    return [
        path
        for paths, write in ((written, True), (read, False))
        for path in map(str, paths)
        if path not in listing.unreadable and _is_denied(path, write)
    ]


class _Remedies:
    """Where several files are denied, one command mends all that lie under one root."""

    def __init__(self, home: Home, denied: list[str]) -> None:
        self._roots = [str(root) for root in (home.root, home.sessions, home.storages, home.attachments)]
        self._denied = self.by_root(denied)
        self._commands: dict[str, str] = {}

    def _root_of(self, path: str) -> str:
        return next((root for root in self._roots if (path + os.sep).startswith(root + os.sep)), path)

    def by_root(self, paths: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in paths:
            found.setdefault(self._root_of(path), []).append(path)
        return found

    def check(self, code: Code, path: str, count: int = 1) -> Check:
        denied = self._denied[root := self._root_of(path)]
        if root not in self._commands:
            self._commands[root] = fix_access_command(root if len(denied) > 1 else path, denied)
        check = store_check(code, "blocked", path, f"and {count - 1} more" if count > 1 else "")
        check.message += f" To get access back, run: {self._commands[root]}"  # last, so that it can be pasted
        check.count = count
        return check

    def checks(self, code: Code, paths: list[str]) -> list[Check]:
        if len(paths) <= _NAMED_SINGLY:
            return [self.check(code, path) for path in paths]
        return [self.check(code, some[0], len(some)) for some in self.by_root(paths).values()]


def review_access(home: Home, listing: Listing, logs: Container[str]) -> tuple[list[Check], dict[str, Check]]:
    """The store's checks, and one for each of `logs` that it concerns."""
    by_log, projects = {}, set()
    for path, folder in listing.folders.items():
        if (log := folder.log) in logs:
            projects.add(path.rpartition(os.sep)[0])
            if denied := _denied_in(folder, log):
                by_log[log] = denied
    closed = [path for path in listing.unreadable if not can_access(path, folder=True)]
    denied = _denied_elsewhere(home, listing, projects) + [
        path for paths in by_log.values() for path in paths
    ]
    remedies = _Remedies(home, closed + denied)
    checks = remedies.checks(Code.FOLDER_UNREADABLE, closed) + remedies.checks(Code.ACCESS_DENIED, denied)
    checks += [
        store_check(Code.FOLDER_UNREADABLE, "blocked", path, listing.unreadable[path])
        for path in sorted(listing.unreadable.keys() - set(closed))
    ]
    return checks, {log: remedies.check(Code.ACCESS_DENIED, paths[0]) for log, paths in by_log.items()}
