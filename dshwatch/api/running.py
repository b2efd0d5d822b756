"""Previews, queues, runs and cancels jobs."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec import Struct

from dshwatch.errors import HarnessRunningError, UsageError
from dshwatch.history import audit
from dshwatch.jobs.intents import Job
from dshwatch.jobs.queue import Queue
from dshwatch.scan.scanner import Progress
from dshwatch.settings import Settings
lazy from dshwatch.api.requests import Request
lazy from dshwatch.home.guard import Guard
lazy from dshwatch.jobs import executor
lazy from dshwatch.jobs.executor import rehearse

_POLL_SECONDS = 0.5


class FileChange(Struct):
    path: str
    action: str
    """`write` or `remove`."""


class Preview(Struct):
    """What one job would do now."""

    kind: str
    session: str | None
    refused: bool
    message: str
    files: list[FileChange]
    edits: list[Any]
    name: str
    details: list[str]


def preview(settings: Settings, jobs: list[Job], progress: Progress | None = None) -> Iterator[Preview]:
    for job, work, refused in rehearse(settings, jobs, progress):
        files = [
            FileChange(str(one.path), "remove" if one.content is None else "write") for one in work.changes
        ]
        yield Preview(job.kind, job.session, refused, work.message, files, work.edits, job.name, work.details)


def enqueue(settings: Settings, jobs: list[Job]) -> None:
    """Each job gets its number."""
    Queue(settings).add(jobs)


def record_refusals(settings: Settings, request: Request) -> None:
    for one in request.declined:
        if one.fails:
            audit.append(
                settings.state, audit.Record(request.kind, "refused", one.reason, session=one.session.id)
            )


def list_jobs(settings: Settings, pending_only: bool = True) -> list[Job]:
    return Queue(settings).jobs(pending_only)


def cancel(settings: Settings, numbers: Collection[int] | None) -> list[Job]:
    """With None, every pending job."""
    queue = Queue(settings)
    jobs = [job for job in queue.jobs() if numbers is None or job.id in numbers]
    if missing := set(numbers or ()) - {job.id for job in jobs}:
        raise UsageError(f"job {min(missing)} is not pending")
    for job in jobs:
        queue.finish(job, "cancelled", "")
    return jobs


def run(
    settings: Settings,
    finished: Callable[[Job], None],
    only: set[int] | None = None,
    *,
    waiting: Callable[[str], None] = lambda _: None,
    wait_for_harness: bool = False,
    keep_waiting: Callable[[], bool] = lambda: True,
    progress: Progress | None = None,
    unwatched: bool = False,
) -> None:
    """Run the pending jobs, or `only` these. `waiting` is told, once each time, what holds them up.

    Beside a running harness it raises HarnessRunningError, unless it is to `wait_for_harness`.
    """

    def other_run() -> None:
        waiting("another dshwatch is running jobs")

    queue = Queue(settings)
    while True:
        try:
            return executor.run_pending(settings, queue, finished, other_run, only, progress, unwatched)
        except HarnessRunningError as error:
            if not wait_for_harness:
                raise
            waiting(str(error))
        guard = Guard(settings.home)
        while _is_in_use(guard.check):
            if not keep_waiting():
                return None
            time.sleep(_POLL_SECONDS)


def _is_in_use(check: Callable[[], None]) -> bool:
    try:
        check()
    except HarnessRunningError:
        return True
    return False
