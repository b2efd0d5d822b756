"""The Win32 functions that we call, and the means to call them safely on 64 bits."""

import ctypes
import functools
import os
import sys
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

ACCESS_DENIED, SHARING_VIOLATION, LOCK_VIOLATION, USER_MAPPED_FILE = 5, 32, 33, 1224
FOLDER_NOT_EMPTY = 145
INVALID_HANDLE = wintypes.HANDLE(-1).value

_TYPES: dict[str, Any] = {
    "b": wintypes.BOOL,
    "d": wintypes.DWORD,
    "i": ctypes.c_int,
    "n": ctypes.c_ssize_t,
    "p": ctypes.c_void_p,
    "s": wintypes.LPCWSTR,
}
"""By the letter that stands for each in a signature. `p` is a pointer or a handle, `n` as wide a number."""


@functools.cache
def _library(name: str) -> ctypes.WinDLL:
    return ctypes.WinDLL(name, use_last_error=True)


def function(library: str, name: str, signature: str) -> Any:
    """`signature` is like "sd>p": a letter for each argument, and one for the result."""
    arguments, _, result = signature.partition(">")
    found = _library(library)[name]
    found.argtypes, found.restype = [_TYPES[letter] for letter in arguments], _TYPES[result]
    return found


def last_error(path: str | os.PathLike[str] | None = None) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code).strip(), path and os.fspath(path), code)


def extended(path: str | os.PathLike[str]) -> str:
    """The form of a path that has no limit of 260 characters."""
    whole = os.path.abspath(path)
    if whole.startswith(("\\\\?\\", "\\\\.\\")):
        return whole
    return "\\\\?\\UNC" + whole[1:] if whole.startswith("\\\\") else "\\\\?\\" + whole


def system_program(name: str) -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", name)


def allow_long_paths() -> None:
    """Lift that limit for this whole process, so that no other module and no library needs `extended`.

    This flag is what the LongPathsEnabled policy, which only an administrator can set, turns on. Go's runtime
    sets it in the same way.
    """
    if sys.getwindowsversion().build >= 15063:
        environment_block = function("ntdll", "RtlGetCurrentPeb", ">p")()
        ctypes.c_ubyte.from_address(environment_block + 3).value |= 0x80


def is_packaged() -> bool:
    """Whether this Python is the Microsoft Store's.

    What that writes to the registry or to a new folder in AppData goes to a private copy, which no other
    program sees and which is deleted with it.
    """
    no_package, length = 15700, wintypes.UINT()
    ask = function("kernel32", "GetCurrentPackageFamilyName", "pp>i")
    return bool(ask(ctypes.byref(length), None) != no_package)


CloseHandle = function("kernel32", "CloseHandle", "p>b")
