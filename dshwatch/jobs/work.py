"""What preparing a job takes, and hands to the executor. Preparing changes nothing in the home."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.check.findings import Outcome
from dshwatch.diagnose import records
from dshwatch.diagnose.probe import Sample
from dshwatch.diagnose.scan import Scanner
from dshwatch.errors import DshwatchError
from dshwatch.home.layout import Folder, Home, escape_id, read_folder
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.queue import Job
from dshwatch.repair import workspaces
from dshwatch.repair.draft import Edit
from dshwatch.repair.records import forget_seqs


class GoneError(DshwatchError):
    """The job's session has been deleted."""


class Work(Struct):
    message: str
    changes: list[Change] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    sample: Sample | None = None
    """A candidate that the installed harness must accept."""
    companions: Callable[[], list[Change]] = list
    """Changes to files that other jobs change too, and so are worked out at the last moment."""


def locate(job: Job, scanner: Scanner) -> Folder:
    """The job's session as it is now, also if a repair of the store has moved it."""
    listing = scanner.listing
    if folder := read_folder(job.target, listing):
        return folder
    for path in scanner.home.sessions.glob(f"*/{escape_id(job.session or '.')}"):
        if folder := read_folder(str(path), listing):
            return folder
    raise GoneError("its log is gone")


def reset_record(home: Home, session_id: str) -> list[Change]:
    """Stop the session's cache record from feeding stale seqs to the harness."""
    path = home.record(session_id)
    if not path or not path.is_file():
        return []
    data, stamp = records.read(path)
    try:
        document = jsontext.loads(data)
        forget_seqs(document)
    except (ValueError, LookupError, TypeError, RecursionError):
        return []  # the harness cannot read it either
    content = jsontext.stringify(document)
    return [] if content == data else [Change(path, content, stamp, companion=True)]


def mend_workspaces(home: Home, returning: list[Outcome], companion: bool) -> list[Change]:
    """Put hidden sessions back in their workspaces. Unless it is a `companion`, also mend the file."""
    if not home.workspaces.is_file():
        return []
    data, stamp = records.read(home.workspaces)
    review = workspaces.review(data)
    if review.mended is None or (companion and review.complaints):
        return []
    changed = bool(review.complaints)
    for outcome in returning:
        if outcome.id and outcome.cwd and not outcome.subagent:
            changed |= workspaces.readmit(
                review.mended, outcome.id, (outcome.cwd, os.path.realpath(outcome.cwd))
            )
    change = Change(
        home.workspaces, jsontext.stringify(review.mended), stamp, companion=not review.complaints
    )
    return [change] if changed else []


Prepare = Callable[[Job, Scanner, Path], Work]
"""The path is a scratch folder of the job's own."""
