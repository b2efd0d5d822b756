"""Runs the jobs that were asked for in the panel, as soon as the harness has stopped."""

import threading
from collections.abc import Callable

from msgspec import Struct

from dshwatch.api import running
from dshwatch.errors import DshwatchError, explain
from dshwatch.home.activity import Activity
from dshwatch.jobs.intents import Job
from dshwatch.settings import Settings


class RunState(Struct, frozen=True):
    pending: list[Job]
    """Those that were asked for here, and have not ended."""
    ended: list[Job]
    obstacle: str
    """What they wait for."""
    error: str
    """Why the last run broke off."""


class Runner:
    """Pages call `ask` and `state`. The process's main thread calls `run`, so that signals reach a job."""

    def __init__(self, settings: Settings, changed: Callable[[], None]) -> None:
        self._settings, self._changed = settings, changed
        self.wanted = threading.Event()
        self._asked: frozenset[int] = frozenset()
        self._lock = threading.Lock()
        self._obstacle = self._error = ""
        self.share_done = 0.0

    def ask(self, numbers: set[int]) -> None:
        """These jobs, which are in the queue, are to run. Others there are left alone."""
        with self._lock:
            self._asked = frozenset(numbers) | (self._asked if self.state().pending else frozenset())
            self._error = ""
            self.wanted.set()
        self._changed()

    def state(self) -> RunState:
        asked = self._asked
        jobs = [job for job in running.list_jobs(self._settings, False) if job.id in asked] if asked else []
        pending = [job for job in jobs if job.state == "pending"]
        ended = [job for job in jobs if job.state != "pending"]
        return RunState(pending, ended, self._obstacle if pending else "", self._error)

    def run(self) -> None:
        self.wanted.clear()
        try:
            self._run()
        except (DshwatchError, OSError) as error:
            self._error = explain(error)
        finally:
            self._obstacle = ""
            self._changed()

    def _run(self) -> None:
        def waiting(obstacle: str) -> None:
            self._obstacle = obstacle

        def progress(done: int, total: int) -> None:
            self._obstacle, self.share_done = "", done / max(total, 1)

        self.share_done = 0.0
        running.run(
            self._settings,
            lambda _: self._changed(),
            set(self._asked),
            waiting=waiting,
            wait_for_harness=True,
            keep_waiting=lambda: not self.wanted.is_set() and bool(self.state().pending),
            progress=progress,
            # Whoever goes to quit the harness may leave the page.
            unwatched=bool(Activity(self._settings.home).processes),
        )
