"""Runs long work as other dshwatch commands, so that the daemon stays small and answers live logs at once."""

import subprocess
import threading
from collections.abc import Callable

from dshwatch.daemon.journal import log
from dshwatch.platform import children
from dshwatch.settings import Settings

ChildCommand = tuple[str, ...]
SCAN: ChildCommand = ("scan", "--json")
SURVEY: ChildCommand = ("cache", "survey", "--json")
RUN: ChildCommand = ("run-pending",)


def show(log: str) -> ChildCommand:
    """Like SCAN, for one log."""
    return ("show", log, "--json")


class ChildCommands:
    """One at a time, each at most once in the line."""

    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self._settings, self._wake = settings, wake
        self._waiting: dict[ChildCommand, None] = {}
        self._current: ChildCommand | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()

    def request(self, command: ChildCommand) -> None:
        self._waiting[command] = None

    def expects(self, command: ChildCommand) -> bool:
        return command in self._waiting or command == self._current

    @property
    def about_to_start(self) -> bool:
        return bool(self._waiting) and not self._current

    def poll(self) -> ChildCommand | None:
        """Return the command that has just ended, or else start the next."""
        if self._current and self._ended.is_set():
            ended, self._current, self._process = self._current, None, None
            self._wake()
            return ended
        if self.about_to_start:
            self._current = command = next(iter(self._waiting))
            del self._waiting[command]
            self._ended.clear()
            self._start(command)
        return None

    def _start(self, command: ChildCommand) -> None:
        quiet = subprocess.DEVNULL
        try:
            words = self._settings.command(*command)
            self._process = children.start(words, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE)
        except OSError as error:
            log.error("cannot run a command", command=command[0], error=str(error))
            self._ended.set()
            self._wake()
        else:
            threading.Thread(target=self._wait, args=(command, self._process), daemon=True).start()

    def _wait(self, command: ChildCommand, process: subprocess.Popen[bytes]) -> None:
        complaint = process.communicate()[1].decode(errors="replace").strip()
        if process.returncode not in (0, 1) or command == RUN:
            log.info("ran a command", command=command[0], exit=process.returncode, stderr=complaint[-300:])
        self._ended.set()
        self._wake()

    def stop(self) -> None:
        if self._process:
            children.stop(self._process)
