"""Starts the daemon, runs its one loop, and stops it."""

import contextlib
import gc
import queue
import sys
import time

from dshwatch.daemon import journal
from dshwatch.daemon.batching import BATCH_SECONDS, batching
from dshwatch.daemon.claim import Claim
from dshwatch.daemon.journal import log
from dshwatch.daemon.monitor import Monitor
from dshwatch.daemon.schedule import SCRUB, SWEEP, Schedule
from dshwatch.daemon.systemd import Systemd
from dshwatch.daemon.watcher import Watcher
from dshwatch.errors import DshwatchError, UsageError, explain, own_failure
from dshwatch.platform import children
from dshwatch.platform.files import stamp_of
from dshwatch.settings import Settings

_REST_OF_A_BATCH = 0.003
_SWITCH_SECONDS = 0.001
"""The mirror's thread waits this long after each system call while a long log is being checked."""
_WAKE, _FILES, _STOP = "wake", "files", "stop"

Signals = queue.SimpleQueue[str]
"""Safe to fill from a signal handler."""


class _Loop:
    """Watches one set of roots, until it is told to stop or the harness's config moves them."""

    def __init__(self, settings: Settings, signals: Signals, systemd: Systemd, claim: Claim) -> None:
        self._settings, self._signals, self._systemd, self._claim = settings, signals, systemd, claim
        self._busy = False
        self._watcher = Watcher(settings.home, lambda: signals.put(_FILES))
        batching()
        self._watcher.arm()  # before the home is listed, so that nothing falls between the two
        self._monitor = Monitor(settings, self._wake)
        self._schedule = Schedule(settings.config.daemon.sweep_seconds, signals.put)
        self._config_stamps: object = None
        self._moved: Settings | None = None
        self._last_error = ""

    def _wake(self) -> None:
        self._signals.put(_WAKE)

    def _wait(self, until: float | None) -> set[str]:
        until = min(until or float("inf"), self._schedule.next_tick)
        if self._busy:
            time.sleep(min(BATCH_SECONDS, max(0, until - time.monotonic())))
        timeout = min(max(0, until - time.monotonic()), self._systemd.ping_seconds or float("inf"))
        received = set()
        with contextlib.suppress(queue.Empty):
            if not self._busy:
                received.add(self._signals.get(timeout=timeout))
            if _FILES in received and timeout:
                time.sleep(_REST_OF_A_BATCH)
            while True:
                received.add(self._signals.get_nowait())
        return received

    def _follow_roots(self, whatever_the_stamps: bool) -> None:
        root = self._settings.home.root
        patches = (root / "cordis.patch.yml", *root.glob("profiles/*/cordis.patch.yml"))
        before, self._config_stamps = self._config_stamps, list(map(stamp_of, patches))
        if whatever_the_stamps or before != self._config_stamps:
            settings = self._settings.reloaded()
            self._moved = settings if settings.home != self._settings.home else None

    def _turn(self, received: set[str]) -> float | None:
        monitor, watcher = self._monitor, self._watcher
        changed, lost = watcher.drain()
        monitor.notice(changed)
        self._busy = bool(changed) and not batching().active
        ticked, sweep_due = self._schedule.ticks(), SWEEP in received
        if ticked and self._claim.renew():
            monitor.rebuild_state()
        if ticked or sweep_due or lost:
            self._follow_roots(sweep_due or lost)
        if self._moved:
            return None
        rearmed = (lost or ticked or sweep_due) and watcher.arm(again=(lost or sweep_due) and watcher.blind)
        if lost or rearmed or sweep_due or (ticked and watcher.blind):
            monitor.sweep(replan=sweep_due)
        if SCRUB in received:
            monitor.mirroring.scrub()
        if ticked:
            watcher.poll_storages()
            monitor.tick()
        return monitor.work()

    def _carry_on(self, error: Exception) -> None:
        message = explain(error) if isinstance(error, OSError | DshwatchError) else own_failure(error)
        if message != self._last_error:
            log.error("carrying on after an error", error=message)
        self._last_error = message

    def run(self) -> Settings | None:
        """Return the settings to go on with, if the roots have moved."""
        try:
            self._monitor.start()
            self._schedule.start()
            self._systemd.tell("READY=1")
            gc.freeze()  # what has been loaded so far stays, and need not be looked through again
            received: set[str] = set()
            while _STOP not in received:
                try:
                    until = self._turn(received)
                except UsageError:
                    raise
                except Exception as error:
                    self._carry_on(error)
                    until = time.monotonic() + 0.2
                if self._moved:
                    log.info("following the harness's config", sessions=str(self._moved.home.sessions))
                    return self._moved
                self._systemd.ping()
                self._systemd.status(self._monitor.health)
                received = self._wait(until)
            self._systemd.tell("STOPPING=1")
            self._monitor.notice(self._watcher.drain()[0])
            return None
        finally:
            self._schedule.stop()
            self._watcher.close()
            self._monitor.stop()


def run(settings: Settings) -> None:
    journal.configure(settings.config.daemon.log_level)
    sys.setswitchinterval(_SWITCH_SECONDS)
    signals, systemd = Signals(), Systemd()
    children.on_stop_request(lambda: signals.put(_STOP))
    current: Settings | None = settings
    while current:
        claim = Claim(current)
        try:
            if not current.home.sessions.is_dir():
                log.warning("waiting for a folder that does not exist yet", folder=str(current.home.sessions))
            current = _Loop(current, signals, systemd, claim).run()
        finally:
            claim.release()
