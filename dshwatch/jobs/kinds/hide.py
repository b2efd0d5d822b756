"""Prepares taking messages out of the model's sight."""

import os
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.harness.probe import Sample
from dshwatch.home.layout import is_compressed
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import reset_record
from dshwatch.jobs.intents import Hide
from dshwatch.jobs.work import Work, locate
from dshwatch.logs.follow import Follower, check_file
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.repair.edits.hide import hiding
from dshwatch.repair.edits.messages import Message, Messages
from dshwatch.repair.engine.draft import Draft, Edit
from dshwatch.repair.engine.planner import plan
from dshwatch.repair.preservation import lost_messages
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
    folder = locate(job, scanner)
    log, follower = folder.log, Follower(folder.log)
    follower.advance()
    before, source = follower.outcome(), source_of(log, by_frame=True)
    scanner.harness.learn({log: before})
    if unchecked := [one for one in before.findings if one.problem.unchecked]:
        raise RefusedError(f"it is never changed: {unchecked[0].problem.explanation}")
    if any(one.problem.content_gone or one.hides_session for one in before.faults):
        raise RefusedError(_REPAIR_FIRST)
    messages = Messages(source)
    chosen = (
        messages.by_fingerprints(job.fingerprints)
        if job.fingerprints
        else messages.choose(job.seqs, job.from_turn)
    )
    if not chosen:
        return Work("the model is already shown none of those messages", events=before.events)

    candidate, edits = private_folder(scratch) / os.path.basename(log), list[Edit]()
    outcomes = [before]

    def check(draft: Draft, version: int) -> Outcome:
        edits.clear()
        write_log(draft(edits.append), log, candidate, is_compressed(log))
        outcomes.append(check_file(str(candidate)))
        return outcomes[-1]

    def is_new(fault: Finding) -> bool:
        """Such as a compaction that the last turn left open."""
        return all(fault.code != old.code for old in before.faults)

    session_id = before.id or folder.id
    result = plan(
        source,
        before,
        session_id,
        wanted=is_new,
        check=check,
        prove=lambda *_: lost_messages(source_of(log), source_of(str(candidate))),
        edit=hiding(messages, chosen),
    )
    after = outcomes[-1]
    if result.obstacle:
        raise RefusedError(f"those messages cannot be hidden: {result.obstacle}")
    if any(scanner.assessor.is_fault(one) and not one.upgrade_only for one in after.faults):
        raise RefusedError(_REPAIR_FIRST)

    def companions() -> list[Change]:
        if locate(job, scanner).log != log:
            raise RefusedError("the harness migrated it while the job was being prepared")
        return reset_record(scanner.home, session_id) if result.steps else []

    judgeable = not after.faults and not after.newer
    return Work(
        _summary(chosen),
        [Change(Path(log), candidate, follower.reader.stamp)],
        edits,
        companions=companions,
        samples=[Sample(str(candidate), session_id, after.cwd, after.format)] if judgeable else [],
        details=list(map(str, chosen)),
        events=after.events,
    )
