"""Finds what this user may not read, write or lock, as after `sudo dsh`."""

import os
from collections.abc import Container

from dshwatch.home.layout import Home, Listing
from dshwatch.platform.base import LOCK_NAME
from dshwatch.platform.files import can_access, fix_access_command
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check
from dshwatch.store.checks import store_check

_NAMED = 3


def _remedy(path: str) -> str:
    return f"to get it back, run: {fix_access_command(path)}"


def denial(path: str, folder: str) -> Check:
    """The remedy covers all of `folder`, whose other files are likely to be alike."""
    return store_check(Code.ACCESS_DENIED, "blocked", path, _remedy(folder))


def _is_denied(path: str, write: bool = True) -> bool:
    return not can_access(path, write) and os.path.lexists(path) and not _dangles(path)


def _dangles(path: str) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def _denied_in_folder(folder: str, log: str, has_lock: bool) -> str | None:
    """To go on, the harness appends to the log and opens the lock file for writing, or creates it."""
    for path in (folder + os.sep + LOCK_NAME if has_lock else folder, log):
        if not can_access(path, True) and (_is_denied(path) or _is_denied(folder)):
            return path
    return None


def review_access(home: Home, listing: Listing, logs: Container[str]) -> tuple[list[Check], dict[str, Check]]:
    """The store's checks, and one for each of `logs` that it concerns."""
    checks = [
        store_check(
            Code.FOLDER_UNREADABLE, "blocked", path, _remedy(path) if _is_denied(path, False) else reason
        )
        for path, reason in listing.unreadable.items()
    ]
    by_log, projects = {}, set()
    for path, folder in listing.folders.items():
        if (log := folder.log) in logs:
            projects.add(path.rpartition(os.sep)[0])
            if denied := _denied_in_folder(path, log, bool(folder.lock)):
                by_log[log] = denial(denied, denied)
    shared = [
        str(path)
        for path in (home.sessions, *sorted(projects), home.storages, home.records, home.attachments)
    ]
    closed = [path for path in shared if path not in listing.unreadable and _is_denied(path)]
    closed += [str(home.workspaces)] if _is_denied(str(home.workspaces), write=False) else []
    denials = [*(denial(path, path) for path in closed), *by_log.values()]
    if len(denials) > _NAMED:
        denials = _summarise(home, [check.path for check in denials])
    return checks + denials, by_log


def _summarise(home: Home, paths: list[str]) -> list[Check]:
    """One command for each root, in place of one for each file."""
    checks = []
    for root in map(str, (home.root, home.sessions, home.storages, home.attachments)):
        inside = {path for path in paths if path == root or path.startswith(root + os.sep)}
        if inside:
            paths = [path for path in paths if path not in inside]
            checks.append(
                store_check(
                    Code.ACCESS_DENIED,
                    "blocked",
                    root,
                    f"{len(inside)} files and folders in it; {_remedy(root)}",
                )
            )
            checks[-1].count = len(inside)
    return checks
