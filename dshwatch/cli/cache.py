"""cache survey and cache reclaim."""

from argparse import Namespace

import msgspec

from dshwatch.cache.survey import survey_home
from dshwatch.cli.output import emit, invocation, say, suggest
from dshwatch.config import CacheConfig
from dshwatch.errors import UsageError
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings
from dshwatch.text import plural, size


def _options(settings: Settings, args: Namespace) -> CacheConfig:
    if not settings.home.storages.exists():
        settings.require_home()
        if args.store or settings.config.store:
            raise UsageError(f"{settings.home.storages} does not exist")
    values = msgspec.structs.asdict(settings.config.cache)
    given = {name: value for name in values if (value := getattr(args, name, None)) is not None}
    try:
        return msgspec.convert(values | given, CacheConfig)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`--").replace("_", "-")) from error


def survey(settings: Settings, args: Namespace) -> int:
    config = _options(settings, args)
    found = survey_home(Scanner(settings), config)
    if args.json:
        emit(found)
        return 0
    say(f"{found.records}, {size(found.bytes)}, in {settings.home.records}", label="records")
    say(
        ", ".join(f"{name} {size(count)}" for name, count in found.largest_rows.items()) or "none",
        label="largest",
    )
    say(f"{len(found.orphans)}, {size(found.orphan_bytes)}", label="orphans")
    say(
        f"{plural(len(found.oversized), 'title input')}, of which {len(found.clampable)} can be clamped",
        label="oversized",
    )
    for label, ids in (("unreadable", found.unreadable), ("too new", found.unknown_version)):
        if ids:
            say(f"{len(ids)}, left alone: {', '.join(ids[:5])}", label=label)
    if found.single_file_bytes:
        state = "superseded by the records" if found.single_file_superseded else "still in use"
        say(
            f"{settings.home.single_file_cache}, {size(found.single_file_bytes)}, {state}",
            label="older cache",
        )
    say(
        f"{size(found.reclaimable_bytes)} in {plural(found.reclaimable_records, 'record')}",
        label="reclaimable",
    )
    for guard in found.guards:
        say(f"{guard.name} " + ("passes" if guard.passes else f"refuses: {guard.detail}"), label="guard")
    if found.reclaimable_bytes and all(guard.passes for guard in found.guards):
        suggest(f"stop the harness, then run: {invocation(args)} cache reclaim --now")
    return 0


def reclaim(settings: Settings, args: Namespace) -> int:
    from dshwatch.cli.jobs import submit
    from dshwatch.jobs.queue import Job

    return submit(settings, args, [Job("reclaim", "cache", cache=_options(settings, args))])
