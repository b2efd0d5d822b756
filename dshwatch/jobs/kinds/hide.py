"""Prepares taking messages out of the model's sight."""

from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.jobs.candidate import Candidate, samples_of
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import reset_record
from dshwatch.jobs.intents import Hide
from dshwatch.jobs.work import Work
from dshwatch.logs.read import source_of
from dshwatch.repair.edits.hide import hiding
from dshwatch.repair.edits.messages import Message, Messages
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural

_REPAIR_FIRST = "it is damaged: repair it first, which may be all that it needs"


def _summary(chosen: list[Message]) -> str:
    """Without any text: it goes into logs and notifications."""
    said = f"{plural(len(chosen), 'message')} hidden from the model, and still in the log"
    if any(message.kind == "summary" for message in chosen):
        return f"{said}; one is a summary, so the model also forgets the earlier messages that it stood for"
    return said


def prepare(job: Hide, scanner: Scanner, scratch: Path) -> Work:
    log = Candidate(job, scanner, scratch)
    if any(one.problem.content_gone or one.hides_session for one in log.before.faults):
        raise RefusedError(_REPAIR_FIRST)
    messages = Messages(source_of(log.path))
    chosen = (
        messages.by_fingerprints(job.fingerprints)
        if job.fingerprints
        else messages.choose(job.seqs, job.from_turn)
    )
    if not chosen:
        return Work("those messages are hidden already", events=log.before.events)
    # Only what the new rows bring about is mended, such as a compaction that the last turn left open.
    known = {fault.code for fault in log.before.faults}
    plan = log.plan(lambda fault: fault.code not in known, edit=hiding(messages, chosen))
    if plan.obstacle:
        raise RefusedError(f"those messages cannot be hidden: {plan.obstacle}")
    if any(scanner.assessor.is_fault(one) and not one.upgrade_only for one in log.after.faults):
        raise RefusedError(_REPAIR_FIRST)

    def companions() -> list[Change]:
        log.require_unmigrated()
        return reset_record(scanner.home, log.session_id) if plan.steps else []

    return Work(
        _summary(chosen),
        [log.replacement(log.content)],
        log.edits,
        companions=companions,
        samples=samples_of(log.content, log.after),
        details=list(map(str, chosen)),
        events=log.after.events,
    )
