"""The console, and the shells that people type in: cmd, PowerShell and Git Bash."""

import contextlib
import ctypes
import functools
import msvcrt
import os
import re
import sys
from collections.abc import Sequence
from ctypes import wintypes
from typing import TextIO

from dshwatch.platform.windows import api

assert sys.platform == "win32"

_UTF8, _ESCAPE_SEQUENCES = 65001, 0x4
_PLAIN = re.compile(r"-[\w-]*|[\w.\\/:~][\w.\\/:~+=-]*")
_POWERSHELL_QUOTES = "'\u2018\u2019\u201a\u201b"
_READ_INSIDE_DOUBLE_QUOTES = re.compile('[$`%"\u201c\u201d\u201e]')
"""By one of cmd and PowerShell, so that no spelling suits both."""


def _mode(stream: TextIO) -> int | None:
    mode = wintypes.DWORD()
    with contextlib.suppress(OSError, ValueError):
        handle = msvcrt.get_osfhandle(stream.fileno())
        if api.function("kernel32", "GetConsoleMode", "pp>b")(handle, ctypes.byref(mode)):
            return mode.value
    return None


def is_console(stream: TextIO) -> bool:
    return _mode(stream) is not None


@functools.cache
def turn_escapes_on(stream: TextIO) -> bool:
    if (mode := _mode(stream)) is None:
        return False
    set_mode = api.function("kernel32", "SetConsoleMode", "pd>b")
    return bool(set_mode(msvcrt.get_osfhandle(stream.fileno()), mode | _ESCAPE_SEQUENCES))


def is_broken(stream: TextIO) -> bool:
    """Python reports a closed pipe as EINVAL, like much else. Writing nothing to it tells them apart."""
    write, written = api.function("kernel32", "WriteFile", "ppdpp>b"), wintypes.DWORD()
    return not write(msvcrt.get_osfhandle(stream.fileno()), b"", 0, ctypes.byref(written), None)


def code_page_is_utf8() -> bool:
    return bool(api.function("kernel32", "GetConsoleOutputCP", ">d")() == _UTF8)


@functools.cache
def _typed_in_cmd() -> bool:
    """By the nearest shell above us. Where there is none, PowerShell is what Windows opens."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            if (name := parent.name().lower()) in ("cmd.exe", "powershell.exe", "pwsh.exe"):
                return name == "cmd.exe"
    return False


def quoted_for_programs(word: str) -> str:
    """In double quotes, as the C runtime reads them. A doubled quote keeps cmd inside the quotes too."""
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'


def quoted_for_cmd(word: str) -> str:
    """cmd expands %NAME% even inside quotes. With the quotes closed around each %, no name is left."""
    return "%".join(map(quoted_for_programs, word.split("%")))


def _quote(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    if not _READ_INSIDE_DOUBLE_QUOTES.search(word):
        return quoted_for_programs(word)
    if _typed_in_cmd():
        return quoted_for_cmd(word)
    return "'" + re.sub(f"[{_POWERSHELL_QUOTES}]", r"\g<0>\g<0>", word) + "'"


def join(words: Sequence[str]) -> str:
    if "MSYSTEM" in os.environ:
        import shlex

        return shlex.join(words)
    line = " ".join(map(_quote, words))
    # To PowerShell, a quoted program is only a string.
    return f"& {line}" if line.startswith(("'", '"')) and not _typed_in_cmd() else line
