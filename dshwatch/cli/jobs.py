"""The commands that queue jobs, and those that list, cancel and run them."""

from argparse import Namespace

from dshwatch.api import advice, requests
from dshwatch.cli.output import emit, invocation, say, suggest, warn
from dshwatch.cli.reports import full_report, open_home
from dshwatch.errors import UsageError
from dshwatch.history import audit
from dshwatch.history.backups import Backups
from dshwatch.jobs.queue import Job, Queue
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Session
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings
from dshwatch.text import plural


def _show(job: Job) -> None:
    say(f"job {job.id}: {job.name}" + (f": {job.message}" if job.message else ""), label=job.state)


def _run(settings: Settings, args: Namespace, queue: Queue, only: set[int] | None) -> int:
    from dshwatch.jobs import executor

    ended: list[Job] = []

    def finished(job: Job) -> None:
        ended.append(job)
        if not args.json:
            _show(job)

    try:
        executor.run_pending(
            settings, queue, finished, lambda: warn("waiting for another run to finish"), only
        )
    finally:
        if args.json:
            emit({"jobs": ended})
    if not args.json and not ended:
        say("No jobs are pending.")
    elif not args.json and any(job.state == "done" for job in ended):
        say(f"What changed is backed up, and `{invocation(args)} undo --now` reverses it.")
    return 4 if any(job.state in ("failed", "refused") for job in ended) else 0


def submit(settings: Settings, args: Namespace, jobs: list[Job]) -> int:
    """What every queueing command ends in."""
    if args.dry_run:
        from dshwatch.cli.dry_run import show

        return show(settings, jobs, args.json)
    queue = Queue(settings.state)
    queue.add(jobs)
    if args.now and jobs:
        return _run(settings, args, queue, {job.id for job in jobs})
    if args.json:
        emit({"jobs": jobs})
    elif jobs:
        for job in jobs:
            _show(job)
        suggest(f"stop the harness, then run: {invocation(args)} run-pending")
    else:
        say("There is nothing to do.")
    return 0


def _decline(settings: Settings, args: Namespace, kind: str, session: Session, reason: str) -> None:
    step = advice.next_step(session, invocation(args))
    warn(f"{session.id} is {session.severity}: {reason}" + (f"; {step}" if step else ""))
    if not args.dry_run:
        audit.append(settings.state, audit.Record(kind, "refused", reason, session=session.id))


def require_some_or_all(args: Namespace) -> None:
    if bool(args.ids) == args.all:
        raise UsageError("name some sessions, or say --all")


def repair(settings: Settings, args: Namespace) -> int:
    require_some_or_all(args)
    scanner = open_home(settings)
    report = full_report(scanner) if args.all else None
    sessions = report.sessions if report else scanner.find(args.ids)
    jobs = (
        requests.store_job(report.store)
        if report
        else [Job("store", "store")] * any(map(requests.is_misplaced, sessions))
    )
    code, waiting = 0, 0
    for session in sessions:
        for_upgrade = args.for_upgrade or not args.all
        findings = scanner.entries[session.path].outcome.findings
        named = any(one.code == Code.UNKNOWN_EVENT_TYPE and one.detail in args.ignorable for one in findings)
        if session.severity == "blocked":
            if not args.all:
                _decline(settings, args, "repair", session, session.obstacle)
                code = 4
        elif session.awaits_upgrade and not for_upgrade:
            waiting += 1
        elif named or requests.needs_log_repair(session):
            jobs.append(
                requests.job_for("repair", session, for_upgrade=for_upgrade, ignorable=args.ignorable)
            )
        elif not args.all and not session.broken:
            step = advice.next_step(session, invocation(args))
            warn(f"{session.id} needs no repair" + (f"; {step}" if step else ""))
    if waiting:
        warn(f"{plural(waiting, 'session')} will not survive an upgrade; --for-upgrade includes those")
    return submit(settings, args, jobs) or code


def salvage(settings: Settings, args: Namespace) -> int:
    jobs, code = [], 0
    for session in open_home(settings).find(args.ids):
        if session.severity == "blocked":
            jobs.append(requests.job_for("salvage", session, for_upgrade=True))
        else:
            _decline(settings, args, "salvage", session, "only a blocked log is salvaged")
            code = 4
    return submit(settings, args, jobs) or code


def restore(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, [requests.restore_job(Scanner(settings), args.id, args.backup, args.force)])


def undo(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, requests.undo_jobs(Backups(settings.state), args.job, args.force))


def list_jobs(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    jobs = Queue(settings.state).jobs(pending_only=not args.all)
    if args.json:
        emit({"jobs": jobs})
    elif not jobs:
        say("No jobs are pending.")
    for job in [] if args.json else jobs:
        _show(job)
    return 0


def cancel(settings: Settings, args: Namespace) -> int:
    if bool(args.numbers) == args.all:
        raise UsageError("name some jobs by number, or say --all")
    settings.require_known()
    queue = Queue(settings.state)
    jobs = [job for job in queue.jobs() if args.all or job.id in args.numbers]
    if missing := set(args.numbers) - {job.id for job in jobs}:
        raise UsageError(f"job {min(missing)} is not pending")
    for job in jobs:
        queue.finish(job, "cancelled", "")
        if not args.json:
            _show(job)
    if args.json:
        emit({"jobs": jobs})
    return 0


def run_pending(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    return _run(settings, args, Queue(settings.state), None)
