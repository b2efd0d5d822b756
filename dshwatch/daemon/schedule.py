"""What the daemon does by the clock."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.background import BackgroundScheduler

TICK_SECONDS = 2
SWEEP, SCRUB = "sweep", "scrub"
_SCRUB_SECONDS, _FIRST_SCRUB = 3600, 2
"""Each run checks only what is a week old. The first comes early, for machines that are on only briefly."""


class Schedule:
    """Slow work is APScheduler's. That goes by the wall clock, so ticks do not, and they set it right."""

    def __init__(self, sweep_seconds: float, signal: Callable[[str], None]) -> None:
        # A job that is late, as after a suspend, runs once instead of being skipped.
        self._scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )
        self._scheduler.add_job(signal, "interval", [SWEEP], seconds=sweep_seconds)
        first = datetime.now(UTC) + timedelta(seconds=_FIRST_SCRUB)
        self._scheduler.add_job(signal, "interval", [SCRUB], seconds=_SCRUB_SECONDS, next_run_time=first)
        self.next_tick = time.monotonic() + TICK_SECONDS
        self._offset = time.time() - time.monotonic()

    def start(self) -> None:
        self._scheduler.start()

    def ticks(self) -> bool:
        """True once for each tick."""
        if (now := time.monotonic()) < self.next_tick:
            return False
        self.next_tick = now + TICK_SECONDS
        before, self._offset = self._offset, time.time() - now
        if abs(self._offset - before) > TICK_SECONDS:  # the clock was set, or the machine has slept
            for job in self._scheduler.get_jobs():
                job.modify(next_run_time=datetime.now(UTC))
        return True

    def stop(self) -> None:
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
