"""The console, and the shells that people type in: cmd, PowerShell and Git Bash."""

import contextlib
import ctypes
import functools
import msvcrt
import os
import re
import stat
import sys
from collections.abc import Sequence
from ctypes import wintypes
from typing import TextIO
lazy import shlex

lazy import psutil

from dshwatch.platform.windows import api

assert sys.platform == "win32"

UTF8, _EAST_ASIAN = 65001, (932, 936, 949, 950)
_ESCAPE_SEQUENCES = 0x4
_CMD, _OLD_POWERSHELL, _OURS = "cmd.exe", "powershell.exe", "dshwatch.exe"
_SHELLS = (_CMD, _OLD_POWERSHELL, "pwsh.exe")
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


def code_page() -> int:
    """0 without a console."""
    return int(api.function("kernel32", "GetConsoleOutputCP", ">d")())


@functools.cache
def _callers() -> list[str]:
    """The programs above us, nearest first, without the launchers that only pass our arguments on."""
    names: list[str] = []
    ours = sys.argv[1:] or sys.orig_argv[-1:]
    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            name = parent.name().lower()
            if names or name in _SHELLS or not (name == _OURS or parent.cmdline()[-len(ours) :] == ours):
                names.append(name)
    return names


def _shell() -> str:
    """The nearest above us. Where there is none, PowerShell is what Windows opens."""
    return next((name for name in _callers() if name in _SHELLS), _OLD_POWERSHELL)


def encoding_for(stream: TextIO) -> str:
    """A shell, and `more` or `findstr` in it, reads a pipe by the code page. Only those of East Asia hold
    enough to be worth heeding. A console takes any text, and files and other programs get UTF-8."""
    with contextlib.suppress(OSError, ValueError):
        is_piped = code_page() in _EAST_ASIAN and stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)
        if is_piped and _callers()[:1] == [_shell()]:
            return f"cp{code_page()}"
    return "utf-8"


def quoted_for_programs(word: str) -> str:
    """In double quotes, as the C runtime reads them. A doubled quote keeps cmd inside the quotes too."""
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'


def quoted_for_cmd(word: str) -> str:
    """cmd expands %NAME% even inside quotes. With the quotes closed around each %, no name is left."""
    return "%".join(map(quoted_for_programs, word.split("%")))


def _quote(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    if not word and _shell() == _OLD_POWERSHELL:  # which drops an empty argument
        return "'\"\"'"
    if not _READ_INSIDE_DOUBLE_QUOTES.search(word):
        return quoted_for_programs(word)
    if _shell() == _CMD:
        return quoted_for_cmd(word)
    return "'" + re.sub(f"[{_POWERSHELL_QUOTES}]", r"\g<0>\g<0>", word) + "'"


def join(words: Sequence[str]) -> str:
    if "MSYSTEM" in os.environ:
        return shlex.join(words)
    line = " ".join(map(_quote, words))
    # To PowerShell, a quoted program is only a string.
    return f"& {line}" if line.startswith(("'", '"')) and _shell() != _CMD else line
