"""Checks one log and plans its repair."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from dshwatch.check.findings import Finding, Outcome
from dshwatch.diagnose.entries import Entry, committed_events
from dshwatch.diagnose.follow import Follower
from dshwatch.errors import explain
from dshwatch.home.layout import generation
from dshwatch.home.reader import Batch, LogReader


def batches(path: str, name: str | None = None, singly: bool = False) -> Iterator[Batch]:
    """All that can be read of a log."""
    return (item for item in LogReader(path, name).read(singly) if isinstance(item, Batch))


def raw_lines(path: str, name: str | None = None) -> Iterator[bytes]:
    return (line for batch in batches(path, name) for line in io.BytesIO(batch.text))


def source(path: str, by_frame: bool = False) -> Callable[[], Iterator[Any]]:
    """The lines of a log, for repairs. With `by_frame`, each knows the one frame that it came from."""
    from dshwatch.repair.lines import Line

    def read() -> Iterator[Line]:
        number = 0
        for batch in batches(path, singly=by_frame):
            for raw in io.BytesIO(batch.text):
                yield Line(raw, number, batch)
                number += 1

    return read


def unplanned(follower: Follower) -> Entry:
    """The entry for what `follower` has read, with a guess in place of a plan."""
    outcome, stamp = follower.outcome(), follower.reader.stamp
    assert stamp
    brief = structs.replace(outcome, findings=[finding.brief() for finding in outcome.findings])
    entry = Entry(
        stamp, brief, committed=committed_events(stamp, outcome.events, follower.events_before_last_append)
    )
    if faults := outcome.faults:
        from dshwatch.repair.planner import guess

        entry.guessed, (entry.steps, entry.obstacle) = True, guess(faults)
    return entry


def planned(follower: Follower, wanted: Callable[[Finding], bool] = lambda _: True) -> Entry:
    entry = unplanned(follower)
    if entry.guessed:
        from dshwatch.repair.planner import plan

        result = plan(source(follower.reader.path), follower.outcome(), entry.outcome.id or "", wanted=wanted)
        entry.guessed, entry.steps, entry.obstacle = False, result.steps, result.obstacle
    return entry


def unreadable(path: str, error: Exception) -> Entry:
    return Entry(
        None, Outcome(max(generation(path), 0), findings=[Finding("not-checked", explain(error), count=1)])
    )


def examine(path: str, wanted: Callable[[Finding], bool] = lambda _: True) -> Entry:
    """Never raises: whatever goes wrong with one log must not stop the scan of the others."""
    try:
        follower = Follower(path)
        follower.advance()
        return planned(follower, wanted)
    except Exception as error:
        return unreadable(path, error)
