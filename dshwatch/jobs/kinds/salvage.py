"""Prepares the salvage of one log, and says what that gives up."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.formats.lines import Source
from dshwatch.home.layout import is_compressed
from dshwatch.jobs.candidate import samples_of
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.intents import Salvage
from dshwatch.jobs.kinds.mend import Mending
from dshwatch.jobs.work import Work
from dshwatch.logs.follow import check_file
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder
from dshwatch.repair.edits.as_new import as_new
from dshwatch.scan.scanner import Scanner


def _losses(mending: Mending, scanner: Scanner) -> Iterator[str]:
    """The plan knows of holes between rows, but not of what lay after the last."""
    yield from mending.plan.losses
    basis = mending.basis
    if basis.damage_left:
        yield "gone: whatever lay in the part of the file that cannot be read, and is in no copy"
    loss = scanner.detector.losses.all().get(mending.log.folder.id)
    if loss and loss.events > basis.outcome.events:
        yield f"gone: the last {loss.events - basis.outcome.events} of its {loss.events} events"
    elif not basis.outcome.events:
        yield "gone: all that the log held, for nothing in it can be read"


def _add_branch(mending: Mending, scanner: Scanner, branch: Source, scratch: Path, work: Work) -> str:
    """Makes the other window's conversation a session of its own, and returns its id."""
    digest = hashlib.sha256()
    for line in branch():
        digest.update(line.raw)
    new_id, name = f"session-{digest.hexdigest()[:32]}", os.path.basename(mending.log.path)
    content = private_folder(scratch / new_id) / name
    write_log(as_new(branch, new_id, " (other window)")(), mending.basis.path, content, is_compressed(name))
    outcome = check_file(str(content))
    if faults := list(filter(scanner.assessor.is_fault, outcome.findings)):
        raise RefusedError(f"the other window's conversation would not open: {faults[0].problem.explanation}")
    if not (target := Path(scanner.home.folder(outcome.cwd, new_id), name)).exists():
        work.changes.insert(0, Change(target, content, None))
        work.samples += samples_of(content, outcome)
        mending.newcomers.append(outcome)
    return new_id


def prepare(job: Salvage, scanner: Scanner, scratch: Path) -> Work:
    mending = Mending(job, scanner, scratch)
    work = mending.prepare()
    if not work.changes or mending.basis.older:
        return work
    ids = [_add_branch(mending, scanner, branch, scratch, work) for branch in mending.plan.branches]
    notes = [work.message, *(list(_losses(mending, scanner)) or ["nothing is gone"])]
    notes += (
        [f"what was typed in another window becomes a session of its own: {', '.join(ids)}"] if ids else []
    )
    work.message = "; ".join(filter(None, notes))
    work.details += [f"gone: {edit.reason}" for edit in work.edits if edit.action == "lose"]
    return work
