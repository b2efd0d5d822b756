"""Tells systemd how the daemon is doing. Where systemd did not start it, this does nothing."""

import os
import time

lazy import sdnotify  # installed only on Linux


class Systemd:
    def __init__(self) -> None:
        self._notifier = None
        if os.environ.get("NOTIFY_SOCKET"):
            self._notifier = sdnotify.SystemdNotifier()
            if self._notifier.socket:
                self._notifier.socket.setblocking(False)  # a listener that has stalled must not stall us
        period = os.environ.get("WATCHDOG_USEC", "")
        self.ping_seconds = int(period) / 3e6 if period.isdecimal() and int(period) else None
        for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"):
            os.environ.pop(name, None)  # children must not speak for us
        self._pinged = float("-inf")
        self._status = ""

    def tell(self, message: str) -> None:
        if self._notifier:
            # sdnotify encodes Latin-1, and drops the whole message if it cannot.
            self._notifier.notify(message.encode("ascii", "replace").decode())

    def status(self, line: str) -> None:
        if line != self._status:
            self._status = line
            self.tell(f"STATUS={line}")

    def ping(self) -> None:
        """Only the scan loop calls this, so the pings stop if it hangs."""
        if self.ping_seconds and time.monotonic() - self._pinged >= self.ping_seconds / 2:
            self._pinged = time.monotonic()
            self.tell("WATCHDOG=1")
