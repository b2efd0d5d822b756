"""Which jobs mend what. This is the one place that decides it, for the user and for the daemon alike."""

import os
from collections.abc import Sequence

from msgspec import Struct, field

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.errors import UsageError
from dshwatch.jobs.intents import Job, Repair, Salvage, StoreRepair
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check, Session, Store


class Declined(Struct, frozen=True):
    session: Session
    reason: str
    fails: bool = True
    """What was asked will not happen. Otherwise there was only nothing to do."""


class Request(Struct):
    kind: str
    jobs: list[Job] = field(default_factory=list)
    declined: list[Declined] = field(default_factory=list)
    awaiting_upgrade: int = 0
    """Sessions that were left out because only a newer harness would refuse them."""
    left: list[Check] = field(default_factory=list)
    """Faults of the store that stay until the user chooses or acts."""


def _is_for_store_job(check: Check) -> bool:
    return check.severity == "repairable" and not check.needs_consent and not check.problem.mended_with_log


def _awaits_choice(check: Check) -> bool:
    return check.broken and check.needs_consent


def _needs_log_repair(session: Session) -> bool:
    """A second copy of a session leaves with the store's job instead."""
    mendable = any(check.severity == "repairable" and not check.path for check in session.checks)
    spare = any(
        check.code == Code.DUPLICATE_SESSION and check.path == session.path for check in session.checks
    )
    return mendable and session.severity == "repairable" and not spare


def _repair_of(session: Session, for_upgrade: bool = False, ignorable: Sequence[str] = ()) -> Repair:
    target = os.path.dirname(session.path)
    return Repair(target=target, session=session.id, for_upgrade=for_upgrade, ignorable=list(ignorable))


def unasked(session: Session) -> Job | None:
    """What the daemon may queue for a session."""
    if session.awaits_upgrade or session.needs_consent or not _needs_log_repair(session):
        return None
    job = _repair_of(session)
    job.by_daemon = True
    return job


def unasked_for_store(store: Store) -> list[Job]:
    return [StoreRepair(by_daemon=True)] if any(map(_is_for_store_job, store.checks)) else []


def _why_no_repair(session: Session) -> Declined:
    if session.deleted:
        return Declined(session, "it was deleted")
    if around := [check for check in session.checks if check.severity == "blocked" and check.path]:
        return Declined(session, around[0].message)
    if session.severity == "blocked":
        return Declined(session, f"it cannot be repaired without loss: {session.obstacle}")
    if session.broken:
        return Declined(session, next(check.message for check in session.checks if check.broken))
    if unchecked := [check for check in session.checks if check.problem.unchecked]:
        return Declined(session, unchecked[0].message)
    if beyond := [check for check in session.checks if check.fix and check.severity == "warning"]:
        return Declined(session, f"a repair does not help here. {beyond[0].message}")
    return Declined(session, "it needs no repair", fails=False)


def repair(
    diagnosis: Diagnosis,
    names: Sequence[str] | None,
    *,
    for_upgrade: bool = False,
    ignorable: Sequence[str] = (),
    convert: bool = False,
    keep: str = "",
) -> Request:
    """Of the sessions with these names, or with None of the whole home."""
    if names is None:
        diagnosis.require_home()
        sessions, around = diagnosis.report().sessions, diagnosis.report().store.checks
    else:
        sessions = diagnosis.find(names)
        around = [check for session in sessions for check in session.checks if check.path]
    if keep and not os.path.exists(keep := os.path.realpath(os.path.expanduser(keep))):
        raise UsageError(f"{keep} does not exist")
    request = Request("repair")
    if convert or keep or any(map(_is_for_store_job, around)):
        request.jobs.append(StoreRepair(convert=convert, keep=keep))
    for session in sessions:
        entry = diagnosis.scanner.entries.get(session.path)
        findings = entry.outcome.findings if entry else []
        marks = any(one.code == Code.UNKNOWN_EVENT_TYPE and one.detail in ignorable for one in findings)
        placed = any(check.path and (convert or keep or _is_for_store_job(check)) for check in session.checks)
        if session.awaits_upgrade and names is None and not for_upgrade:
            request.awaiting_upgrade += session.severity == "repairable"
        elif _needs_log_repair(session) or (marks and session.severity != "blocked"):
            request.jobs.append(_repair_of(session, for_upgrade or names is not None, ignorable))
        elif names is not None and not (placed and (keep or session.severity != "blocked")):
            request.declined.append(_why_no_repair(session))
    if names is None and not convert and not keep:
        request.left = [check for check in around if check.severity == "blocked" or _awaits_choice(check)]
    return request


def salvage(diagnosis: Diagnosis, names: Sequence[str]) -> Request:
    request = Request("salvage")
    for session in diagnosis.find(names):
        if any(check.severity == "blocked" and not check.path for check in session.checks):
            request.jobs.append(Salvage(target=os.path.dirname(session.path), session=session.id))
        elif session.severity == "blocked" or session.deleted:
            request.declined.append(Declined(session, _why_no_repair(session).reason))
        else:
            reason = f"it is {session.severity}, and only what is blocked needs a salvage"
            request.declined.append(Declined(session, reason))
    return request
