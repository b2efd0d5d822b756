"""What can be learnt about another process. Any of it may be secret, and the process may end at any time."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

lazy import psutil

from dshwatch import platform
from dshwatch.platform.base import Running

_YOUNG_SECONDS, _START_SECONDS = 5, 0.05


class Inspected:
    """`program` and `words` are cheap. The rest is asked of psutil, which is imported only then."""

    def __init__(self, running: Running) -> None:
        self.pid, self.program, self.words = running

    def _ask[T](self, question: Callable[[psutil.Process], T]) -> T | None:
        with contextlib.suppress(psutil.Error, OSError):
            return question(psutil.Process(self.pid))
        return None

    @cached_property
    def environment(self) -> dict[str, str] | None:
        """None if it is secret, which macOS shows as empty. So it is too while a program is being started."""
        environment = self._ask(lambda process: process.environ())
        if not environment and abs(time.time() - self.started) < _YOUNG_SECONDS:
            time.sleep(_START_SECONDS)
            environment = self._ask(lambda process: process.environ())
        return environment or None

    @cached_property
    def cwd(self) -> str | None:
        return self._ask(lambda process: process.cwd()) or None

    @cached_property
    def ancestors(self) -> list[int]:
        return self._ask(lambda process: [parent.pid for parent in process.parents()]) or []

    @property
    def started(self) -> float:
        return self._ask(lambda process: process.create_time()) or 0.0

    @property
    def user_folder(self) -> str | None:
        """What `~` is to it."""
        if named := platform.current.user_folder(self.environment or {}):
            return named
        user = self._ask(lambda process: process.username().rpartition("\\")[2])
        folder = os.path.expanduser(f"~{user}") if user else "~"
        return None if folder.startswith("~") else folder

    def runs_as_user(self, folder: Path | None) -> bool:
        """Whether it runs as this user, or as the owner of `folder`."""
        return bool(self._ask(lambda process: platform.current.runs_as_user(process, folder)))

    def absolute(self, path: str) -> str | None:
        """A path as the process means it, with no link followed."""
        if os.path.isabs(path) and os.path.abspath(path) == os.path.normpath(path):
            return os.path.normpath(path)
        return self.cwd and os.path.normpath(os.path.join(self.cwd, path))


def pids() -> set[int]:
    return platform.current.pids()


def inspect(chosen: Iterable[int]) -> Iterator[Inspected]:
    return map(Inspected, platform.current.running(chosen))


def describe(pid: int) -> str:
    for process in inspect([pid]):
        return f"{os.path.basename(process.words[0] if process.words else process.program)} (pid {pid})"
    return f"pid {pid}" if pid > 0 else "a process"
