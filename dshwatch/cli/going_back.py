"""restore and undo."""

from argparse import Namespace

from dshwatch.api import going_back
from dshwatch.cli.jobs import submit
from dshwatch.cli.output import progress_bar
from dshwatch.errors import UsageError
from dshwatch.settings import Settings


def restore(settings: Settings, args: Namespace) -> int:
    if bool(args.id) == args.all:
        raise UsageError("name a session, or say --all")
    if not args.all:
        return submit(
            settings, args, going_back.restore(settings, args.id, args.backup, args.force, args.as_new)
        )
    if args.backup:
        raise UsageError("--backup names a copy of one session, so it does not go with --all")
    with progress_bar() as progress:
        jobs = going_back.restore_all(settings, args.force, args.as_new, progress)
    return submit(settings, args, jobs)


def undo(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, going_back.undo(settings, args.job, args.force))
