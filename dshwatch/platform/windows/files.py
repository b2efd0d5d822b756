"""Files on Windows, where whoever has a file open decides what others may do with it."""

import contextlib
import ctypes
import functools
import msvcrt
import os
import stat
import sys
import time
from collections.abc import Callable
from ctypes import wintypes
from pathlib import Path

from dshwatch.platform.windows import api

assert sys.platform == "win32"

_CreateFile = api.function("kernel32", "CreateFileW", "sddpddp>p")
_MoveFile = api.function("kernel32", "MoveFileExW", "ssd>b")
_READ = 0x80000000
_SHARE_EVERYTHING, _OPEN_EXISTING, _FOLDERS_TOO = 0x7, 3, 0x02000000
_REPLACE_EXISTING, _WRITE_THROUGH = 0x1, 0x8
_HELD = (api.ACCESS_DENIED, api.SHARING_VIOLATION, api.LOCK_VIOLATION, api.USER_MAPPED_FILE)
_PATIENCE_SECONDS, _READ_PATIENCE_SECONDS = 10, 0.5


def _patiently(action: Callable[[], object], errors: tuple[int, ...], seconds: float) -> None:
    """A virus scanner or an indexer opens each new file for a moment, and shares it with nobody."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while True:
        try:
            action()
            return
        except OSError as error:
            if error.winerror not in errors or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 2, 0.2)


def _open(path: str, access: int, flags: int = 0) -> int:
    handle: int = _CreateFile(
        api.extended(path), access, _SHARE_EVERYTHING, None, _OPEN_EXISTING, flags, None
    )
    if handle == api.INVALID_HANDLE:
        raise api.last_error(path)
    return handle


def open_to_read(path: str) -> int:
    """Python's own `open` would make the harness's rename or delete of this file fail."""
    handles: list[int] = []
    _patiently(lambda: handles.append(_open(path, _READ)), (api.SHARING_VIOLATION,), _READ_PATIENCE_SECONDS)
    return msvcrt.open_osfhandle(handles[0], os.O_RDONLY | os.O_NOINHERIT)


def can_access(path: str, write: bool) -> bool:
    """`os.access` knows nothing of access control lists."""
    read_or_list, write_or_add = 0x1, 0x2 | 0x4
    try:
        api.CloseHandle(_open(path, read_or_list | (write_or_add if write else 0), _FOLDERS_TOO))
    except OSError as error:
        return error.winerror == api.SHARING_VIOLATION
    return True


class _Overlapped(ctypes.Structure):
    _fields_ = (("status", ctypes.c_size_t * 2), ("offset", ctypes.c_uint64), ("event", wintypes.HANDLE))


def lock(descriptor: int) -> None:
    """One byte far past the holder's name, since nobody else can read what is locked."""
    exclusively_and_at_once, place = 0x3, _Overlapped(offset=1 << 20)
    take = api.function("kernel32", "LockFileEx", "pddddp>b")
    if not take(msvcrt.get_osfhandle(descriptor), exclusively_and_at_once, 0, 1, 0, ctypes.byref(place)):
        raise BlockingIOError if ctypes.get_last_error() == api.LOCK_VIOLATION else api.last_error()


def _make_writable(path: Path) -> None:
    """A read-only file can be neither replaced nor removed."""
    with contextlib.suppress(OSError):
        if not path.lstat().st_mode & stat.S_IWRITE:
            path.chmod(stat.S_IWRITE)


def swap(source: Path, target: Path) -> None:
    def move() -> None:
        if not _MoveFile(api.extended(source), api.extended(target), _REPLACE_EXISTING | _WRITE_THROUGH):
            raise api.last_error(target)

    if os.path.isdir(target):  # the error for that is the one for a hold, which would be waited for
        os.rmdir(target)
    _make_writable(target)
    _patiently(move, _HELD, _PATIENCE_SECONDS)


def remove(path: Path) -> None:
    _make_writable(path)
    _patiently(lambda: os.unlink(path), () if os.path.isdir(path) else _HELD, _PATIENCE_SECONDS)


def remove_folder(path: Path) -> None:
    """A removed file stays in its folder until the last program has closed it."""
    _make_writable(path)
    _patiently(lambda: os.rmdir(path), (*_HELD, api.FOLDER_NOT_EMPTY), _PATIENCE_SECONDS)


@functools.cache
def user_sid() -> str:
    token, size, text = wintypes.HANDLE(), wintypes.DWORD(), wintypes.LPWSTR()
    this_process, query, token_user = -1, 0x8, 1
    user = (ctypes.c_void_p * 32)()  # it starts with a pointer to the SID, which follows it
    if not api.function("advapi32", "OpenProcessToken", "ndp>b")(this_process, query, ctypes.byref(token)):
        raise api.last_error()
    try:
        ask = api.function("advapi32", "GetTokenInformation", "pipdp>b")
        to_text = api.function("advapi32", "ConvertSidToStringSidW", "pp>b")
        if not ask(token, token_user, user, ctypes.sizeof(user), ctypes.byref(size)):
            raise api.last_error()
        if not to_text(user[0], ctypes.byref(text)):
            raise api.last_error()
    finally:
        api.CloseHandle(token)
    return str(text.value)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", wintypes.DWORD), ("descriptor", ctypes.c_void_p), ("inherit", wintypes.BOOL))


@functools.cache
def _private() -> _SecurityAttributes:
    """Full access for this user and the system, nothing from the parent, and passed on to all below."""
    descriptor = ctypes.c_void_p()
    parse = api.function("advapi32", "ConvertStringSecurityDescriptorToSecurityDescriptorW", "sdpp>b")
    if not parse(f"D:P(A;OICI;FA;;;{user_sid()})(A;OICI;FA;;;SY)", 1, ctypes.byref(descriptor), None):
        raise api.last_error()
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)


def make_private_folder(path: Path) -> None:
    create = api.function("kernel32", "CreateDirectoryW", "sp>b")
    if not create(api.extended(path), ctypes.byref(_private())):
        raise api.last_error(path)
