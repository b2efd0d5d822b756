"""The one condition for writing in a home: that no harness uses it."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from dshwatch import platform
from dshwatch.errors import HarnessRunningError, RefusedError
from dshwatch.home import processes
from dshwatch.home.activity import blind_spot, name_holder, spellings
from dshwatch.home.layout import LOCK_NAME, Home, walk
from dshwatch.platform import files
from dshwatch.platform import processes as all_processes
from dshwatch.platform.base import UNKNOWN_PID

_QUIT_APP = "Closing its window is not enough: quit it from its icon in the tray or menu bar"
_CLEARED_SECONDS = 0.5
"""Less than any harness takes to start."""
_PROOF_SECONDS = 2
_PROOF_SHARE = 0.05
"""Trying every lock is repeated after `_PROOF_SECONDS`, but takes no more than this share of the time."""


class Guard:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._ours: set[str] = set()
        self._seen: dict[str, None] = dict.fromkeys(spellings(home))
        """Spellings of the sessions root. One that a harness has used may be used again."""
        self._cleared: set[int] = set()
        self._cleared_until = 0.0
        self._last_held: str | None = None
        self._proved_with: dict[int, int] | None = None
        self._proof_ends = 0.0

    def check(self) -> None:
        """Raise HarnessRunningError unless the home is free, and RefusedError if that cannot be told here."""
        if reason := blind_spot(self._home):
            raise RefusedError(f"nothing is changed, because {reason}")
        self._look_for_processes()
        table = platform.current.lock_table(str(self._home.sessions))
        others = {inode: pid for inode, pid in table.items() if pid != os.getpid()}
        if others != self._proved_with or time.monotonic() > self._proof_ends:
            self._proved_with = None
            self._try_every_lock(others)
            self._proved_with = others

    def _look_for_processes(self) -> None:
        """A run asks before every job, so for a moment only new processes are looked at."""
        present = all_processes.pids()
        if time.monotonic() < self._cleared_until and not processes.any_harness_among(
            present - self._cleared
        ):
            return
        if found := processes.harnesses(self._home):
            self._seen |= dict.fromkeys(spellings(self._home, found))
            raise running(", ".join(map(str, found)), any(process.kind.is_desktop for process in found))
        self._cleared, self._cleared_until = present, time.monotonic() + _CLEARED_SECONDS

    def _try_every_lock(self, table: dict[int, int]) -> None:
        """No list of locks shows other containers or machines, so only this is proof."""
        began, listing = time.monotonic(), walk(self._home.sessions)
        locked = {inode: os.path.dirname(path) for inode, path in listing.locks.items()}
        # Trying a free lock could make a harness's open fail, so those that seem held go first.
        likely = [*filter(None, [self._last_held]), *(locked[inode] for inode in table if inode in locked)]
        rest = listing.folders if platform.current.locks_by_name else locked.values()
        folders = [folder for folder in dict.fromkeys([*likely, *rest]) if folder not in self._ours]
        self._last_held = platform.current.find_held(list(self._seen), folders)
        if self._last_held:
            raise self._held(self._last_held)
        now = time.monotonic()
        self._proof_ends = now + max(_PROOF_SECONDS, (now - began) / _PROOF_SHARE)

    def _held(self, folder: str) -> HarnessRunningError:
        stamp = files.stamp_of(os.path.join(folder, LOCK_NAME))
        pid = platform.current.lock_table(folder).get(stamp.inode if stamp else 0, UNKNOWN_PID)
        return running(name_holder(pid, folder))

    @contextlib.contextmanager
    def holding(self, folders: Iterable[str | Path]) -> Iterator[None]:
        """Hold the harness's own lock on these session folders, however many. Calls may nest."""
        wanted = sorted(set(map(str, folders)) - self._ours)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(platform.current.hold_sessions(list(self._seen), wanted))
            except BlockingIOError as error:
                raise self._held(error.filename) from None
            except PermissionError as error:
                fix = files.fix_access_command(os.path.dirname(error.filename), [error.filename])
                raise RefusedError(f"you may not open {error.filename}. To get it back: {fix}") from error
            taken = {folder for folder in wanted if platform.current.locks_by_name or os.path.isdir(folder)}
            self._ours |= taken
            stack.callback(self._ours.difference_update, taken)
            yield


def running(who: str, is_app: bool = False) -> HarnessRunningError:
    return HarnessRunningError(f"the harness is using this home: {who}. {_QUIT_APP if is_app else 'Quit it'}")
