"""Lets file events gather in the kernel. Dealing with several costs about as much as with one."""

import functools
import sys
import threading
import time
from collections.abc import Callable

BATCH_SECONDS = 0.15
_FULL_BYTES, _WHEN_FULL_SECONDS = 768, 0.05
"""With some 16 events, a batch has paid for itself, and waiting longer for the next only delays it."""
_HURRY_SECONDS, _IN_A_HURRY_SECONDS = 0.1, 0.01


class Batching:
    """Has watchdog read inotify at most once a batch.

    It hands each read through four threads, which costs more than checking and copying the append does. It
    has no setting for this, so one of its methods is wrapped. Where that is missing, `active` is False.
    """

    def __init__(self) -> None:
        self._rests_until = self._hurries_until = 0.0
        self._hurry = threading.Event()
        source = getattr(sys.modules.get("watchdog.observers.inotify_c"), "InotifyFD", None)
        self.active = False
        if source and (read := getattr(source, "_read_event_buffer", None)):
            source._read_event_buffer = self._after_a_rest(read)
            self.active = True

    def _after_a_rest(self, read: Callable[..., bytes]) -> Callable[..., bytes]:
        def read_batch(source: object, size: int, *timeout: object, **options: object) -> bytes:
            if not timeout and not options:
                self._hurry.clear()
                now = time.monotonic()
                longest = _IN_A_HURRY_SECONDS if now < self._hurries_until else BATCH_SECONDS
                self._hurry.wait(min(longest, self._rests_until - now))
            if data := read(source, size, *timeout, **options):
                rest = BATCH_SECONDS if len(data) < _FULL_BYTES else _WHEN_FULL_SECONDS
                self._rests_until = time.monotonic() + (rest if len(data) < size // 2 else 0)
            return data

        return read_batch

    def hurry(self) -> None:
        """Pass events on at once for a moment, so that it can be told whether a burst is over."""
        now = time.monotonic()
        resting, self._hurries_until = now >= self._hurries_until, now + _HURRY_SECONDS
        if resting:
            self._hurry.set()


@functools.cache
def batching() -> Batching:
    """watchdog has one reader of inotify for the whole process."""
    return Batching()
