"""The latest look at the home, which pages share, since a large home takes longer to check than to show."""

import gc
import threading
import time
from collections import Counter
from concurrent.futures import Future, wait

from dshwatch.api import status
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.api.listing import Filter, list_sessions
from dshwatch.scan.report import Session
from dshwatch.scan.scanner import Progress
from dshwatch.settings import Settings

_MANY_SESSIONS, _SLOW_SECONDS = 1000, 0.2
_SECONDS_PER_SESSION = 0.0001
_REST_PER_WORK, _SHORTEST_REST, _OLDEST = 20, 2.0, 60.0
_PATIENCE_SECONDS = 5.0


class StillLookingError(Exception):
    """The page is to say so, and to try again."""


class Look:
    def __init__(self, settings: Settings, progress: Progress) -> None:
        self.started, self.time = time.monotonic(), time.strftime("%H:%M:%S")
        self.diagnosis = Diagnosis(settings, progress)
        self.sessions = list_sessions(self.diagnosis, Filter())
        self.status = status.status(self.diagnosis)
        self.report = self.diagnosis.report()
        ids = Counter(session.id for session in self.sessions)
        self.twins = {name for name, count in ids.items() if count > 1}
        self.titles = {session.id: session.title for session in self.sessions}
        self.unwell = [session for session in self.sessions if session.severity != "healthy"]
        self.seconds = time.monotonic() - self.started
        self._searched: tuple[Filter, list[Session]] = Filter(), self.sessions

    @property
    def is_shared(self) -> bool:
        """Otherwise each page looks anew. A long log that is being written makes every look slow."""
        is_busy = self.seconds > _SLOW_SECONDS and self.status.harness.running
        return len(self.sessions) > _MANY_SESSIONS or bool(is_busy)

    @property
    def stamp(self) -> int:
        """Changes with whatever a person would want to see."""
        unwell = frozenset((session.path, session.severity) for session in self.unwell)
        return hash((unwell, len(self.sessions), self.report.deleted, self.report.store.severity))

    def matching(self, wanted: Filter) -> list[Session]:
        """The last search is kept for its further pages."""
        searched = self._searched
        if searched[0] != wanted:
            searched = self._searched = wanted, list_sessions(self.diagnosis, wanted)
        return searched[1]


class Looks:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._latest: Look | None = None
        self._coming: Future[Look] | None = None
        self._changed_at = 0.0
        self.share_done = 0.0

    def outdate(self) -> None:
        """No page is to be made from a look that began before now."""
        self._changed_at = time.monotonic()

    def renew(self) -> Future[Look]:
        with self._lock:
            if self._coming is None or self._coming.done():
                self._coming, self.share_done = Future(), 0.0
                threading.Thread(target=self._look, args=[self._coming], daemon=True).start()
            return self._coming

    def _look(self, coming: Future[Look]) -> None:
        def progress(done: int, total: int) -> None:
            self.share_done = done / max(total, 1)

        try:
            look = Look(self._settings, progress)
        except Exception as error:  # the page that waits for it shows it
            coming.set_exception(error)
            return
        if self._latest is None:  # the first also paid for starting up, and for what had never been read
            look.seconds = min(look.seconds, len(look.sessions) * _SECONDS_PER_SESSION)
        self._latest = look
        coming.set_result(look)
        gc.collect()  # only that closes the databases of earlier looks, and macOS allows 256 open files

    def latest(self) -> Look | None:
        """At once. If it is getting old, the next is begun."""
        look = self._latest
        if look and time.monotonic() - look.started > max(_SHORTEST_REST, _REST_PER_WORK * look.seconds):
            self.renew()
        return look

    def current(self) -> Look:
        look, now = self._latest, time.monotonic()
        not_before = self._changed_at
        if look and not look.is_shared:
            not_before = now
        elif look and look.started >= (not_before := max(not_before, now - _OLDEST - look.seconds)):
            return self.latest() or look
        while wait([coming := self.renew()], _PATIENCE_SECONDS).done:
            if (look := coming.result()).started >= not_before:
                return look
        raise StillLookingError
