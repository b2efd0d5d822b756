"""cache survey and cache reclaim."""

from argparse import Namespace

from dshwatch.api import cache
from dshwatch.cache.survey import Survey
from dshwatch.cli.output import emit, invocation, say, suggest
from dshwatch.settings import Settings
from dshwatch.text import plural, size
lazy from dshwatch.cli.jobs import submit


def _describe(settings: Settings, found: Survey) -> None:
    home = settings.home
    say(f"{plural(found.records, 'record')}, {size(found.bytes)}, in {home.records}", label="cache")
    if found.largest_rows:
        say(", ".join(f"{name} {size(count)}" for name, count in found.largest_rows.items()), label="largest")
    if found.orphans:
        say(
            f"{plural(len(found.orphans), 'record')} of deleted sessions, {size(found.orphan_bytes)}",
            label="left over",
        )
    if found.oversized:
        say(
            f"{plural(len(found.oversized), 'record')} with a copy of a long first message; "
            f"{len(found.clampable)} can be shortened, and the conversations keep theirs whole",
            label="oversized",
        )
    for label, ids in (("unreadable", found.unreadable), ("too new", found.unknown_version)):
        if ids:
            say(f"{len(ids)}, left alone: {', '.join(ids[:5])}", label=label)
    if found.single_file_bytes:
        state = "no longer read" if found.single_file_superseded else "still in use"
        say(f"{home.single_file_cache}, {size(found.single_file_bytes)}, {state}", label="older cache")
    say(size(found.reclaimable_bytes) if found.reclaimable_bytes else "nothing", label="reclaimable")


def survey(settings: Settings, args: Namespace) -> int:
    found = cache.survey(settings, vars(args))
    if args.json:
        emit(found)
        return 0
    _describe(settings, found)
    obstacles = [guard.detail for guard in found.guards if not guard.passes]
    for obstacle in obstacles:
        say(f"a reclaim would be refused: {obstacle}", label="not safe")
    if found.reclaimable_bytes and not obstacles:
        suggest(f"stop the harness, then run: {invocation(args)} cache reclaim --now")
    return 0


def reclaim(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, cache.reclaim(settings, vars(args)))
