"""Whether a harness uses the home, and which sessions it has open, seen without taking any lock."""

import os
from collections.abc import Iterable

from dshwatch import platform
from dshwatch.home import processes
from dshwatch.home.layout import LOCK_NAME, Folder, Home, Listing, unescape_id
from dshwatch.home.processes import Process
from dshwatch.platform.base import UNKNOWN_PID
from dshwatch.platform.files import Stamp
from dshwatch.platform.processes import describe
lazy from dshwatch.home import known_homes


def spellings(home: Home, running: Iterable[Process] = ()) -> list[str]:
    """Each way that a harness may spell the sessions root, if its locks depend on that. Ours is first."""
    if not platform.current.locks_by_name:
        return [str(home.sessions)]
    user = os.path.expanduser("~")
    homes = [str(home.root), os.environ.get("DSH_HOME", ""), known_homes.default_home(user)]
    homes += [
        *known_homes.app_homes(os.environ, user),
        *(one for process in running for one in process.homes),
    ]
    roots = [
        *home.spellings,
        *(os.path.join(os.path.expanduser(one), "sessions") for one in homes if one),
    ]
    same = [os.path.abspath(root) for root in roots if processes.same_folder(root, home.sessions)]
    return list(dict.fromkeys([str(home.sessions), *same]))


def blind_spot(home: Home) -> str:
    return next(
        filter(None, (platform.current.blind_spot(str(one)) for one in (home.sessions, home.root))), ""
    )


def name_holder(pid: int, folder: str) -> str:
    return f"{describe(pid)}, which has the session {unescape_id(os.path.basename(folder))} open"


class Activity:
    def __init__(self, home: Home, known: list[Process] | None = None) -> None:
        """With the harnesses `known`, only the locks are looked at."""
        self.processes = processes.harnesses(home) if known is None else known
        self.unknown = blind_spot(home)
        """Why a harness could be running unseen, or nothing."""
        self._parts = [pid for process in self.processes for pid in process.parts]
        self._locks = platform.current.view_locks(spellings(home, self.processes), self._parts)

    def is_live(self, folder: Folder, stamp: Stamp | None) -> bool | None:
        """None if it cannot be told. The oldest releases take no lock: what one may have written counts."""
        if self._locks.is_held(folder.path, folder.lock):
            return True
        recent = stamp and any(stamp.modified / 1e9 >= process.started for process in self.processes)
        if recent and not os.path.basename(folder.log).startswith("session.v"):
            return True
        return False if self._locks.complete and not self.unknown else None

    def users(self, listing: Listing) -> dict[int, str]:
        """By pid, a name for each process that uses the home."""
        holders = self._locks.holders(listing.folders, listing.locks)
        for pid in (UNKNOWN_PID, *self._parts) if self.processes else ():
            holders.pop(pid, None)
        named = {
            pid: name_holder(pid, lock.removesuffix(os.sep + LOCK_NAME)) for pid, lock in holders.items()
        }
        return named | {process.pid: str(process) for process in self.processes}
