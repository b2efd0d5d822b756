"""Starting and stopping programs on Windows, which has neither process groups to kill nor signals to send."""

import contextlib
import ctypes
import functools
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

lazy import psutil

from dshwatch.platform.windows import api, console

assert sys.platform == "win32"

_KILL_ON_CLOSE, _DESCENDANTS_ARE_FREE, _EXTENDED_LIMITS = 0x2000, 0x1000, 9
_SET_QUOTA_AND_TERMINATE = 0x101


def start(words: Sequence[str], options: dict[str, Any], program: str | None) -> subprocess.Popen[Any]:
    flags = (
        subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW | options.pop("creationflags", 0)
    )
    words = [program or words[0], *words[1:]]
    if not words[0].lower().endswith((".cmd", ".bat")):
        return subprocess.Popen(words, creationflags=flags, **options)
    # cmd reads a batch file's arguments, and would run what follows an "&" that is not in quotes.
    interpreter, line = api.system_program("cmd.exe"), " ".join(map(console.quoted_for_cmd, words))
    return subprocess.Popen(f'"{interpreter}" /d /s /c "{line}"', creationflags=flags, **options)


def stop(process: subprocess.Popen[Any]) -> None:
    descendants = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for descendant in descendants:
        with contextlib.suppress(psutil.Error):
            descendant.kill()
    psutil.wait_procs(descendants, timeout=5)  # until then their files cannot be removed


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", ctypes.c_uint32),
        ("affinity", ctypes.c_size_t),
        ("classes", ctypes.c_uint32 * 2),
        ("input_and_output", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


@functools.cache
def _job() -> int:
    """It ends its members when we end, but not what they start, such as a browser."""
    job: int = api.function("kernel32", "CreateJobObjectW", "ps>p")(None, None)
    limits = _Limits(flags=_KILL_ON_CLOSE | _DESCENDANTS_ARE_FREE)
    set_limits = api.function("kernel32", "SetInformationJobObject", "pipd>b")
    if not job or not set_limits(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)):
        raise api.last_error()
    return job


def end_with_us(pid: int) -> None:
    if handle := api.function("kernel32", "OpenProcess", "dbd>p")(_SET_QUOTA_AND_TERMINATE, False, pid):
        api.function("kernel32", "AssignProcessToJobObject", "pp>b")(_job(), handle)
        api.CloseHandle(handle)
