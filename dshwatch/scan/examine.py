"""Checks one log and plans its repair."""

from collections.abc import Callable

from msgspec import structs

from dshwatch.errors import explain
from dshwatch.home.layout import generation
from dshwatch.logs.follow import Follower
from dshwatch.logs.read import source_of
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.scan.entries import Entry, committed_events


def unplanned(follower: Follower) -> Entry:
    """The entry for what `follower` has read, with a guess in place of a plan."""
    outcome, stamp = follower.outcome(), follower.reader.stamp
    assert stamp
    brief = structs.replace(outcome, findings=[finding.brief() for finding in outcome.findings])
    entry = Entry(
        stamp, brief, committed=committed_events(stamp, outcome.events, follower.events_before_last_append)
    )
    if faults := outcome.faults:
        from dshwatch.repair.engine.planner import guess

        entry.guessed, (entry.steps, entry.obstacle) = True, guess(faults)
    return entry


def planned(follower: Follower, wanted: Callable[[Finding], bool] = lambda _: True) -> Entry:
    entry = unplanned(follower)
    if entry.guessed:
        from dshwatch.repair.engine.planner import plan

        result = plan(
            source_of(follower.reader.path), follower.outcome(), entry.outcome.id or "", wanted=wanted
        )
        entry.guessed, entry.steps, entry.obstacle = False, result.steps, result.obstacle
    return entry


def unreadable(path: str, error: Exception) -> Entry:
    return Entry(
        None, Outcome(max(generation(path), 0), findings=[Finding(Code.NOT_CHECKED, explain(error), count=1)])
    )


def examine(path: str, wanted: Callable[[Finding], bool] = lambda _: True) -> Entry:
    """Never raises: whatever goes wrong with one log must not stop the scan of the others."""
    try:
        follower = Follower(path)
        follower.advance()
        return planned(follower, wanted)
    except Exception as error:
        return unreadable(path, error)
