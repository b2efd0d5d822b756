"""Starts the daemon, runs its one loop, and stops it."""

import contextlib
import logging
import queue
import signal
import sys
import time

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from dshwatch.daemon.monitor import Monitor
from dshwatch.daemon.notifiers import Outbox
from dshwatch.daemon.systemd import Systemd
from dshwatch.daemon.watcher import Watcher
from dshwatch.errors import UsageError, explain
from dshwatch.platform import locks
from dshwatch.platform.files import private_folder
from dshwatch.settings import Settings

log = structlog.get_logger()

_TICK_SECONDS = 2
_BREATH = 0.12
"""After file events, more are let gather: a turn of the loop costs about the same for one as for several."""
_WAKE, _TICK, _SWEEP, _STOP = "wake", "tick", "sweep", "stop"


def _configure_logging(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            # Values are shown by repr, so that nothing in an id or a path acts on a terminal.
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


class _Loop:
    def __init__(self, settings: Settings) -> None:
        self._signals = queue.SimpleQueue[str]()  # safe to fill from a signal handler
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._signals.put(_STOP))
        self._busy = False
        self._systemd, self._post = Systemd(), Outbox(settings.config.notify)
        self._watcher = Watcher(settings.home, self._wake)
        self._monitor = Monitor(settings, self._post, self._wake)
        # A job that is late, as after a suspend, runs once instead of being skipped.
        self._scheduler = BackgroundScheduler(
            timezone="UTC", job_defaults={"misfire_grace_time": None, "coalesce": True}
        )
        for name, seconds in ((_TICK, _TICK_SECONDS), (_SWEEP, settings.config.daemon.sweep_seconds)):
            self._scheduler.add_job(self._signals.put, "interval", [name], seconds=seconds)

    def _wake(self) -> None:
        self._signals.put(_WAKE)

    def _wait(self, until: float | None) -> set[str]:
        if self._busy:
            time.sleep(_BREATH if until is None else min(_BREATH, max(0, until - time.monotonic())))
        waits = (None if until is None else max(0, until - time.monotonic()), self._systemd.ping_seconds)
        received = set()
        with contextlib.suppress(queue.Empty):
            received.add(
                self._signals.get(timeout=min((one for one in waits if one is not None), default=None))
            )
            while True:
                received.add(self._signals.get_nowait())
        return received

    def _turn(self, received: set[str]) -> float | None:
        monitor, watcher = self._monitor, self._watcher
        changed, lost = watcher.drain()
        monitor.notice(changed)
        self._busy = bool(changed)
        ticked, sweep_due = _TICK in received, _SWEEP in received
        rearmed = (lost or ticked or sweep_due) and watcher.arm(again=sweep_due and watcher.blind)
        if lost or rearmed or sweep_due or (ticked and watcher.blind):
            monitor.sweep(replan=sweep_due)
        if ticked:
            monitor.tick()
        return monitor.work()

    def run(self) -> None:
        try:
            self._watcher.arm()
            self._monitor.start()
            self._scheduler.start()
            self._systemd.tell("READY=1")
            received: set[str] = set()
            while _STOP not in received:
                try:
                    until = self._turn(received)
                except Exception as error:
                    log.error("carrying on after an error", error=explain(error), kind=type(error).__name__)
                    until = time.monotonic() + 1
                self._systemd.ping()
                self._systemd.status(self._monitor.health)
                received = self._wait(until)
        finally:
            self._systemd.tell("STOPPING=1")
            self._monitor.stop()
            self._post.finish(1)


def run(settings: Settings) -> None:
    _configure_logging(settings.config.daemon.log_level)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locks.exclusive(private_folder(settings.state) / "daemon.lock"))
        except BlockingIOError:
            raise UsageError(f"a dshwatch daemon already watches {settings.home.root}") from None
        if not settings.home.sessions.is_dir():
            log.warning("waiting for a folder that does not exist yet", folder=str(settings.home.sessions))
        _Loop(settings).run()
