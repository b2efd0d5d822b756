"""Which jobs a request, or a report, calls for."""

import os

from dshwatch.errors import UsageError
from dshwatch.history.backups import Backup, Backups
from dshwatch.jobs.queue import Job, Kind
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Session, Store
from dshwatch.scan.scanner import Scanner, match_id
from dshwatch.store.placement import PLACEMENT_CODES


def job_for(kind: Kind, session: Session, **options: object) -> Job:
    return Job(kind, os.path.dirname(session.path), session.id, **options)  # type: ignore[arg-type]


def store_job(store: Store) -> list[Job]:
    codes = {check.code for check in store.checks if check.severity == "repairable"}
    return [Job("store", "store")] if codes & {*PLACEMENT_CODES, Code.WORKSPACE_INVALID} else []


def needs_log_repair(session: Session) -> bool:
    """A second copy of a session leaves with the store's repair instead."""
    codes = {plan.code for plan in session.repair_plans}
    return bool(codes - set(PLACEMENT_CODES)) and Code.DUPLICATE_SESSION not in codes


def is_misplaced(session: Session) -> bool:
    return any(check.code in PLACEMENT_CODES and check.severity == "repairable" for check in session.checks)


def session_with_backups(scanner: Scanner, backups: list[Backup], wanted: str) -> str:
    """Resolve an id among the sessions that exist and those of which only backups are left."""
    ids = [folder.id for folder in scanner.listing.folders.values()]
    if found := match_id(wanted, [*ids, *(backup.session for backup in backups if backup.session)]):
        return found
    raise UsageError(f"no session {wanted} in {scanner.home.sessions} or among its backups")


def restore_job(scanner: Scanner, wanted: str, named: str | None, force: bool) -> Job:
    backups = Backups(scanner.settings.state)
    every = backups.all()
    session_id = session_with_backups(scanner, every, wanted)
    own = [backup for backup in every if backup.session == session_id and backup.log_of(session_id)]
    before_changes = [backup for backup in own if backup.reason != "checkpoint" and backup.applied]
    if not named and not own:
        raise UsageError("; ".join([f"there is no backup of {session_id}", *backups.damaged]))
    backup = backups.get(named) if named else (before_changes or own)[-1]
    if (saved := backup.log_of(session_id)) is None:
        raise UsageError(f"backup {backup.id} holds no log of {session_id}")
    return Job("restore", os.path.dirname(saved.path), session_id, force=force, source=backup.id)


def undo_jobs(backups: Backups, job_id: int | None, force: bool) -> list[Job]:
    made = [backup for backup in backups.all() if backup.job and backup.applied]
    chosen = [
        backup for backup in made if backup.job == job_id or (job_id is None and backup.run == made[-1].run)
    ]
    if not chosen:
        complaint = (
            "no job has changed anything" if job_id is None else f"job {job_id} left no backup to return to"
        )
        raise UsageError("; ".join([complaint, *backups.damaged]))
    jobs = []
    for backup in reversed(chosen):
        saved = backup.log_of(backup.session) if backup.session else None
        whole = "cache" if any("session_projcache" in one.path for one in backup.files) else "store"
        jobs.append(
            Job(
                "undo",
                os.path.dirname(saved.path) if saved else whole,
                backup.session,
                force=force,
                source=backup.id,
            )
        )
    return jobs
