"""Sees each notice through to each notifier: it retries, also after a restart, until that is pointless."""

import collections
import queue
import threading
import time
from collections.abc import Callable, Set

from msgspec import Struct, structs

from dshwatch.daemon.journal import log
from dshwatch.daemon.notices import TOPICS, Notice
from dshwatch.daemon.notifiers import Notifier
from dshwatch.errors import explain
from dshwatch.index import Index
from dshwatch.platform.notices import NoDesktop

_SHELF = "outbox"
_FIRST_RETRY, _LONGEST_RETRY = 4.0, 3600.0
_KEPT = 200
"""How many notices wait for one notifier, or are remembered so that they can be withdrawn."""


class _Delivery(Struct, eq=False):
    notice: Notice
    sent: float
    failures: int = 0
    due: float = 0
    """By the monotonic clock, so it means nothing after a restart."""


class _Line:
    """One notifier, on a thread of its own. If it fails or hangs, it holds up nothing else."""

    def __init__(self, notifier: Notifier, wake: Callable[[], None]) -> None:
        self.notifier, self._wake = notifier, wake
        self.waiting: list[_Delivery] = []
        self.shown = collections.deque[tuple[Notice, int]](maxlen=_KEPT)
        self.under_way: _Delivery | None = None
        self.results = queue.SimpleQueue[int | Exception | None]()
        self.tasks = queue.SimpleQueue[Notice | int | None]()
        """A notice to deliver, a handle to withdraw, or None to end."""
        threading.Thread(target=self._serve, name=notifier.name, daemon=True).start()

    def _serve(self) -> None:
        while (task := self.tasks.get()) is not None:
            try:
                if isinstance(task, Notice):
                    self.results.put(self.notifier.deliver(task))
                else:
                    self.notifier.withdraw(task)
            except Exception as error:  # whatever it was, the notice has not been told
                if isinstance(task, Notice):
                    self.results.put(error)
            self._wake()


class Outbox:
    """All its methods are for the daemon's loop."""

    def __init__(
        self,
        notifiers: list[Notifier],
        index: Index,
        wake: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._index, self._clock = index, clock
        self._lines = [_Line(notifier, wake) for notifier in notifiers]
        for line in self._lines:
            stored = index.get(_SHELF, line.notifier.name, list[_Delivery]) or []
            line.waiting = [
                structs.replace(one, due=float("inf"))
                for one in stored
                if one.notice.items and one.notice.items[0].topic in TOPICS
            ]

    def resume(self) -> None:
        """What an earlier daemon left undelivered is held back until it is known to be still true."""
        for line in self._lines:
            for delivery in line.waiting:
                delivery.due = 0 if delivery.due == float("inf") else delivery.due

    def subjects(self) -> set[str]:
        """The keys of all that waits or is on the screen."""
        notices = (
            notice
            for line in self._lines
            for notice in (*(one.notice for one in line.waiting), *(one for one, _ in line.shown))
        )
        return {item.key for notice in notices for item in notice.items}

    def save(self) -> None:
        stored = {
            line.notifier.name: [structs.replace(one, due=0) for one in line.waiting] for line in self._lines
        }
        self._index.put(_SHELF, stored)

    def send(self, notice: Notice) -> None:
        log.info(notice.summary, notice=notice.topic.event, detail=notice.body())
        for line in self._lines:
            line.waiting = [*line.waiting[1 - _KEPT :], _Delivery(structs.replace(notice), time.time())]
        self.save()
        self.work()

    def retract(self, keys: Set[str]) -> None:
        """A notice is dropped, or withdrawn from the screen, once nothing in it is still so."""
        changed = False
        for line in self._lines if keys else ():
            for notice in (*(one.notice for one in line.waiting), *(one for one, _ in line.shown)):
                items = [item for item in notice.items if item.key not in keys]
                changed |= len(items) < len(notice.items)
                notice.items = items
            line.waiting = [one for one in line.waiting if one.notice.items]
            self._withdraw(line)
        if changed:
            self.save()

    def _withdraw(self, line: _Line) -> None:
        for shown in [one for one in line.shown if not one[0].items]:
            line.shown.remove(shown)
            line.tasks.put(shown[1])

    def _settle(self, line: _Line, delivery: _Delivery, result: int | Exception | None) -> None:
        if isinstance(result, Exception):
            delivery.due = self._clock() + min(_LONGEST_RETRY, _FIRST_RETRY * 2 ** min(delivery.failures, 20))
            say = log.debug if delivery.failures or isinstance(result, NoDesktop) else log.warning
            say(
                "notification failed, and will be tried again",
                notifier=line.notifier.name,
                error=explain(result),
            )
            delivery.failures += 1
        else:
            line.waiting = [one for one in line.waiting if one is not delivery]
            if result is not None:
                line.shown.append((delivery.notice, result))
                self._withdraw(line)
        self.save()

    def work(self) -> float | None:
        """Return when to call it again. It also wants a call whenever it wakes the loop."""
        dues = []
        for line in self._lines:
            if line.under_way and not line.results.empty():
                delivery, line.under_way = line.under_way, None
                self._settle(line, delivery, line.results.get())
            if line.under_way or not line.waiting:
                continue
            line.waiting = [one for one in line.waiting if time.time() - one.sent < one.notice.topic.lasts]
            line.under_way = next((one for one in line.waiting if one.due <= self._clock()), None)
            if line.under_way:
                line.tasks.put(structs.replace(line.under_way.notice))
            else:
                dues += [one.due for one in line.waiting if one.due != float("inf")]
        return min(dues, default=None)

    def finish(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.work()
        while any(line.under_way for line in self._lines) and time.monotonic() < deadline:
            time.sleep(0.01)
            self.work()
        for line in self._lines:
            line.tasks.put(None)
