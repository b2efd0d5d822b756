"""Lists, cancels and runs jobs, and is what every queueing command ends in."""

from argparse import Namespace

from dshwatch.api import running
from dshwatch.cli.output import LABEL, emit, invocation, progress_bar, say, suggest, warn
from dshwatch.errors import HarnessRunningError, UsageError
from dshwatch.jobs.intents import Job
from dshwatch.settings import Settings
from dshwatch.text import plural
lazy from dshwatch.cli.dry_run import show

_LISTED = 10
"""Jobs that went well and get a line each, unless --verbose."""


def require_some_or_all(args: Namespace) -> None:
    if bool(args.ids) == args.all:
        raise UsageError("name some sessions, or say --all")


def _show(job: Job) -> None:
    say(f"job {job.id}: {job.name}" + (f": {job.message}" if job.message else ""), label=job.state)


def _conclude(args: Namespace, ended: list[Job], waited: bool) -> None:
    if not ended:
        say("No jobs are pending.")
    if not args.verbose and (more := sum(not job.fell_short for job in ended[_LISTED:])):
        say(f"and {more} more, which `{invocation(args, 'jobs', '--all')}` lists", LABEL)
    if done := [job for job in ended if job.backup]:
        which = [str(done[0].id)] if len(done) == 1 else []
        if which or not any(job.kind == "undo" for job in done):  # a bare undo steps further back
            say(f"What changed is backed up, and `{invocation(args, 'undo', *which, '--now')}` reverses it.")
    if done or waited:
        say("It is safe to start the harness again.")


def _run(settings: Settings, args: Namespace, only: set[int] | None, wait: bool = False) -> int:
    ended: list[Job] = []

    def finished(job: Job) -> None:
        ended.append(job)
        if not args.json and (len(ended) <= _LISTED or job.fell_short or args.verbose):
            _show(job)

    try:
        with progress_bar("Running jobs") as progress:
            running.run(
                settings,
                finished,
                only,
                waiting=lambda reason: warn(f"waiting: {reason}"),
                wait_for_harness=wait,
                progress=progress,
                unwatched=only is None and progress is None,
            )
    except HarnessRunningError as error:
        error.add_note("The jobs stay queued. This runs them as soon as the harness has stopped:")
        error.add_note(f"  {invocation(args, 'run-pending', '--wait')}")
        raise
    finally:
        if args.json:
            emit({"jobs": ended})
    if not args.json:
        _conclude(args, ended, wait)
    return 4 if any(job.fell_short for job in ended) else 0


def submit(settings: Settings, args: Namespace, jobs: list[Job]) -> int:
    if args.dry_run:
        return show(settings, args, jobs)
    running.enqueue(settings, jobs)
    if args.now and jobs:
        return _run(settings, args, {job.id for job in jobs})
    if args.json:
        emit({"jobs": jobs})
    elif jobs:
        for job in jobs if args.verbose else jobs[:_LISTED]:
            _show(job)
        if len(jobs) > _LISTED and not args.verbose:
            say(f"and {plural(len(jobs) - _LISTED, 'more job')}", LABEL)
        suggest(
            f"run this, and quit the harness when it suits you: {invocation(args, 'run-pending', '--wait')}"
        )
    else:
        say("There is nothing to do.")
    return 0


def _list(args: Namespace, jobs: list[Job]) -> int:
    if args.json:
        emit({"jobs": jobs})
    elif not jobs:
        say("No jobs are pending.")
    for job in [] if args.json else jobs:
        _show(job)
    return 0


def list_jobs(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    return _list(args, running.list_jobs(settings, pending_only=not args.all))


def cancel(settings: Settings, args: Namespace) -> int:
    if bool(args.numbers) == args.all:
        raise UsageError("name some jobs by number, or say --all")
    settings.require_known()
    return _list(args, running.cancel(settings, None if args.all else args.numbers))


def run_pending(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    return _run(settings, args, None, args.wait)
