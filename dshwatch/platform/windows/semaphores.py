"""The harness's session lock on Windows: a semaphore that is named after the path of the lock file."""

import contextlib
import ctypes
import errno
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import wintypes

from dshwatch.platform.base import LOCK_NAME, UNKNOWN_PID, LockView
from dshwatch.platform.windows import api

assert sys.platform == "win32"

_Create = api.function("kernel32", "CreateSemaphoreW", "piis>p")
_Open = api.function("kernel32", "OpenSemaphoreW", "dbs>p")
_Release = api.function("kernel32", "ReleaseSemaphore", "pip>b")
_Wait = api.function("kernel32", "WaitForSingleObject", "pd>d")
_LogonSession = api.function("kernel32", "ProcessIdToSessionId", "dp>b")
_SYNCHRONIZE = 0x00100000


def _digest(path: str) -> str:
    return hashlib.sha256(path.lower().encode(errors="replace")).hexdigest()


def _names(roots: Sequence[str], folder: str) -> list[str]:
    """One for each spelling. Two that differ only in case give the same name."""
    below = folder[len(roots[0]) :] if folder.startswith(roots[0] + os.sep) else None
    paths = [folder] if below is None else [root + below for root in roots]
    return list({f"Local\\dsh-session-lock-{_digest(path + os.sep + LOCK_NAME)}" for path in paths})


def _mark(root: str) -> str:
    """While this exists, the locks under that root are dshwatch's and no harness's."""
    return f"Local\\dshwatch-writing-{_digest(root)}"


def _exists(name: str) -> bool:
    """It exists only while its holder has it open. Opening it leaves its count alone, so no harness fails."""
    if handle := _Open(_SYNCHRONIZE, False, name):
        api.CloseHandle(handle)
        return True
    return ctypes.get_last_error() == api.ACCESS_DENIED  # an elevated harness has it


def _logon_session(pid: int) -> int | None:
    number = wintypes.DWORD()
    return number.value if _LogonSession(pid, ctypes.byref(number)) else None


def find_held(roots: Sequence[str], folders: Iterable[str]) -> str | None:
    return next((folder for folder in folders if any(map(_exists, _names(roots, folder)))), None)


class SemaphoreView(LockView):
    def __init__(self, roots: Sequence[str], harness_pids: Sequence[int]) -> None:
        self._roots = roots
        # `Local\` names are those of one logon session, so a harness in another has its own.
        self.complete = all(_logon_session(pid) == _logon_session(os.getpid()) for pid in harness_pids)

    def _first_held(self, folders: Iterable[str]) -> str | None:
        mark = _mark(self._roots[0])
        held = find_held(self._roots, folders)
        # Looked at again, since dshwatch may have let go of both the lock and the mark in between.
        return held if held and not _exists(mark) and find_held(self._roots, [held]) else None

    def is_held(self, folder: str, inode: int) -> bool:
        return self._first_held([folder]) is not None

    def holders(self, folders: Iterable[str], lock_files: Mapping[int, str]) -> dict[int, str]:
        held = self._first_held(folders)
        return {UNKNOWN_PID: held} if held else {}


@contextlib.contextmanager
def hold(roots: Sequence[str], folders: Sequence[str], as_harness: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if not as_harness and (mark := _Create(None, 1, 1, _mark(roots[0]))):
            stack.callback(api.CloseHandle, mark)
        wanted = {name: folder for folder in folders for name in _names(roots, folder)}
        for name, folder in wanted.items():
            if handle := _Create(None, 1, 1, name):
                stack.callback(api.CloseHandle, handle)
            elif ctypes.get_last_error() != api.ACCESS_DENIED:
                raise api.last_error(folder)
            if not handle or _Wait(handle, 0):
                raise BlockingIOError(errno.EAGAIN, "the session is locked", folder)
            stack.callback(_Release, handle, 1, None)
        yield
