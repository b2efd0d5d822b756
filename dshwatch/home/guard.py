"""The one condition for writing in a home: that no harness uses it."""

import os
from pathlib import Path

from dshwatch.errors import HarnessRunningError
from dshwatch.home import processes
from dshwatch.home.layout import Home, walk
from dshwatch.platform import locks


class Guard:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._probed_with: dict[int, int] | None = None

    def check(self) -> None:
        """Raise HarnessRunningError, naming the process, unless the home is free."""
        if found := processes.harnesses(self._home.root):
            raise running(", ".join(map(str, found)))
        seen = locks.held_locks(self._home.sessions)
        others = {inode: pid for inode, pid in seen.items() if pid != os.getpid()}
        if others == self._probed_with:
            return
        # The kernel's table hides other pid namespaces, so only trying each lock is proof.
        for inode, path in walk(self._home.sessions).locks.items():
            if seen.get(inode) == os.getpid():
                continue
            try:
                with locks.exclusive(Path(path), create=False):
                    pass
            except BlockingIOError:
                holder = processes.describe(others[inode]) if inode in others else "a process"
                raise running(f"{holder} holds {path}") from None
            except (FileNotFoundError, PermissionError):
                continue
        self._probed_with = others


def running(who: str) -> HarnessRunningError:
    return HarnessRunningError(
        f"the harness is using this home: {who}. Stop it, then run `dshwatch run-pending`"
    )
