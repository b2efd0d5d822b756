"""Runs long work as other dshwatch commands, so that the daemon stays small and answers live logs at once."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable

import structlog

from dshwatch.settings import Settings

log = structlog.get_logger()

ChildCommand = tuple[str, ...]
SCAN: ChildCommand = ("scan", "--json")
SURVEY: ChildCommand = ("cache", "survey", "--json")
RUN: ChildCommand = ("run-pending",)


class ChildCommands:
    """One at a time, each at most once in the line."""

    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self._settings, self._wake = settings, wake
        self._waiting: dict[ChildCommand, None] = {}
        self._current: ChildCommand | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()

    def request(self, errand: ChildCommand) -> None:
        self._waiting[errand] = None

    def expects(self, errand: ChildCommand) -> bool:
        return errand in self._waiting or errand == self._current

    @property
    def about_to_start(self) -> bool:
        return bool(self._waiting) and not self._current

    def poll(self) -> ChildCommand | None:
        """Return the errand that has just ended, or else start the next."""
        if self._current and self._ended.is_set():
            ended, self._current, self._process = self._current, None, None
            self._wake()
            return ended
        if not self._current and self._waiting:
            self._current = next(iter(self._waiting))
            del self._waiting[self._current]
            self._ended.clear()
            threading.Thread(target=self._run, args=(self._current,), daemon=True).start()
        return None

    def _run(self, errand: ChildCommand) -> None:
        quiet = subprocess.DEVNULL
        try:
            command = self._settings.command(*errand)
            self._process = process = subprocess.Popen(
                command, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE, start_new_session=True
            )
            complaint = process.communicate()[1].decode(errors="replace").strip()
            if process.returncode not in (0, 1) or errand == RUN:
                log.info("ran a command", command=errand[0], exit=process.returncode, stderr=complaint[-300:])
        except OSError as error:
            log.error("cannot run a command", command=errand[0], error=str(error))
        self._ended.set()
        self._wake()

    def stop(self) -> None:
        if (process := self._process) and process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
