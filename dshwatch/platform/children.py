"""Finding, starting and stopping other programs."""

import os
from collections.abc import Callable, Sequence
from typing import Any
lazy from subprocess import Popen

from dshwatch import platform


def find_program(name: str) -> str | None:
    """The absolute path of a program, given its name or path. On Windows `dsh` also finds `dsh.cmd`."""
    found = platform.current.find_program(os.path.expanduser(name))
    return found and os.path.abspath(found)


def start(words: Sequence[str | os.PathLike[str]], **options: Any) -> Popen[Any]:
    """As `Popen`, in a process group of its own and with no console window."""
    return platform.current.start([os.fspath(word) for word in words], options)


def stop(process: Popen[Any], grace: float = 2) -> None:
    """End what `start` started, with its descendants. If they can be asked to, they get `grace` seconds."""
    if process.returncode is None:
        platform.current.stop(process, grace)


def cores() -> int:
    """How many this process may use."""
    return platform.current.cores()


def is_running(pid: int) -> bool:
    return platform.current.is_running(pid)


def on_stop_request(handler: Callable[[], None]) -> None:
    """Call `handler`, as a signal handler, when this process is asked to end."""
    platform.current.on_stop_request(handler)
