"""Checks one log and plans its repair."""

from msgspec import structs

from dshwatch.errors import explain, own_failure
from dshwatch.home.layout import generation, session_of
from dshwatch.logs.follow import Follower
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.scan.entries import Entry
lazy from dshwatch.logs.read import source_of
lazy from dshwatch.repair.engine.planner import guess, plan


def unplanned(follower: Follower) -> Entry:
    """The entry for what `follower` has read, with a guess in place of a plan."""
    outcome = follower.outcome()
    brief = structs.replace(outcome, findings=[finding.brief() for finding in outcome.findings])
    reader = follower.reader
    entry = Entry(reader.stamp, brief, committed=follower.events_before_last_append, anchor=reader.anchor)
    if faults := outcome.faults:
        entry.guessed, (entry.steps, entry.obstacle) = True, guess(faults)
    return entry


def planned(follower: Follower) -> Entry:
    entry, path = unplanned(follower), follower.reader.path
    if entry.guessed:
        session_id = entry.outcome.id or session_of(path)
        result = plan(source_of(path), follower.outcome(), session_id)
        entry.guessed, entry.steps, entry.obstacle = False, result.steps, result.obstacle
    return entry


def unreadable(path: str, error: Exception) -> Entry:
    """It has no stamp, so it is never taken for what is known of the file."""
    if isinstance(error, OSError | MemoryError):
        finding = Finding(Code.NOT_CHECKED, explain(error), count=1)
    else:
        finding = Finding(Code.DSHWATCH_FAILED, own_failure(error), count=1)
    return Entry(None, Outcome(max(generation(path), 0), findings=[finding]))


def examine(path: str) -> Entry:
    """Whatever goes wrong with one log must not stop the scan of the others."""
    try:
        follower = Follower(path)
        follower.advance()
        return planned(follower)
    except Exception as error:
        return unreadable(path, error)
