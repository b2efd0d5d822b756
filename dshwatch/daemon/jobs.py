"""The daemon's dealings with the queue. Watching goes on while that cannot be used."""

import contextlib
import time
from collections.abc import Iterator

from dshwatch.daemon.announcer import Announcer
from dshwatch.daemon.children import RUN, ChildCommands
from dshwatch.daemon.journal import log
from dshwatch.daemon.news import READY, News
from dshwatch.daemon.outbox import Outbox
from dshwatch.errors import DshwatchError, explain
from dshwatch.home.presence import Presence
from dshwatch.jobs.intents import Job
from dshwatch.jobs.queue import Queue
from dshwatch.settings import Settings

Offer = tuple[Job, str]
"""A job, and the signature of what it is for."""


class Jobs:
    def __init__(self, settings: Settings, announcer: Announcer, outbox: Outbox, news: News) -> None:
        self._settings, self._announcer, self._outbox, self._news = settings, announcer, outbox, news
        self._queue: Queue | None = None
        self._reloaded = 0.0
        self._tried: set[int] = set()
        self._failing = False
        self._unqueued: dict[str, Offer] = {}
        self.pending: list[Job] = []

    def _open(self) -> Queue:
        self._queue = self._queue or Queue(self._settings)
        return self._queue

    @contextlib.contextmanager
    def _despite_trouble(self) -> Iterator[None]:
        try:
            yield
        except (OSError, DshwatchError) as error:
            if not self._failing:
                log.warning("cannot use the job queue, and will keep trying", error=explain(error))
            self._failing = True

    def offer(self, offers: list[Offer]) -> None:
        waiting = {job.target for job in self.pending} if offers else set()
        self._unqueued |= {offer[0].target: offer for offer in offers if offer[0].target not in waiting}
        if self._unqueued:
            with self._despite_trouble():
                for job in self._open().offer(list(self._unqueued.values())):
                    log.info("queued", job=job.id, kind=job.kind, session=job.session)
                    self.pending.append(job)
                self._unqueued, self._failing = {}, False

    def reload(self) -> bool:
        """Return whether any job has ended."""
        before = {job.id for job in self.pending}
        self.offer([])
        with self._despite_trouble():
            if (queue := self._open()).may_have_changed(self._reloaded):
                self._reloaded, self.pending = time.time(), queue.jobs()
                self._withdraw_ready(keep=self.pending)
                self._announcer.tell_now([self._news.done(job) for job in queue.take_unreported()])
        return not before <= {job.id for job in self.pending}

    def _withdraw_ready(self, keep: list[Job]) -> None:
        keys = {key for key in self._outbox.subjects() if key.startswith(READY)}
        self._outbox.retract(keys - {f"{READY}{job.id}" for job in keep})

    def harness_stopped(self) -> None:
        self._tried.clear()
        self._withdraw_ready(keep=[])
        self._announcer.tell_now([self._news.ready(job) for job in self.pending])

    def tend(self, presence: Presence, children: ChildCommands) -> None:
        """With `auto_run`, each job gets one try for each time that the harness stops."""
        untried = {job.id for job in self.pending} - self._tried
        if self._settings.config.jobs.auto_run and untried and not presence.running:
            presence.look()
            if not presence.running:
                self._tried |= untried
                children.request(RUN)
        if presence.running and self.pending:
            self._withdraw_ready(keep=[])
