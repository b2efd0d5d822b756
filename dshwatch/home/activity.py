"""Whether a harness uses the home, and which sessions it has open, seen without taking any lock."""

import os

from dshwatch.home import processes
from dshwatch.home.layout import Folder, Home, Listing
from dshwatch.platform import locks
from dshwatch.platform.files import Stamp


class Activity:
    def __init__(self, home: Home) -> None:
        self.processes = processes.harnesses(home.root)
        self.locks = locks.held_locks(home.sessions)

    def is_live(self, folder: Folder, stamp: Stamp | None) -> bool:
        """Releases that write v0 take no lock: it counts that a running one may have written it."""
        if folder.lock in self.locks:
            return True
        if not self.processes or not stamp or os.path.basename(folder.log).startswith("session.v"):
            return False
        return stamp.modified / 1e9 >= min(process.started for process in self.processes)

    def users(self, listing: Listing) -> dict[int, str]:
        """By pid, a name for each process that uses the home."""
        holders = {pid: listing.locks[inode] for inode, pid in self.locks.items() if inode in listing.locks}
        named = {pid: f"{processes.describe(pid)}, which holds {lock}" for pid, lock in holders.items()}
        return named | {process.pid: str(process) for process in self.processes}
