"""Changes to the files that go with a log: its cache record and its workspace."""

import os

from dshwatch import jsontext
from dshwatch.cache import records
from dshwatch.cache.edits import forget_seqs
from dshwatch.home.layout import Home
from dshwatch.jobs.changeset import Change
from dshwatch.problems.findings import Outcome
from dshwatch.store import workspaces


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
