"""repair, salvage and hide."""

from argparse import Namespace

from dshwatch.api import actions, requests, running
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.cli.jobs import require_some_or_all, submit
from dshwatch.cli.output import home_flags, progress_bar, warn
from dshwatch.settings import Settings
from dshwatch.text import plural
lazy from dshwatch.api import hiding


def _carry_out(settings: Settings, args: Namespace, request: requests.Request) -> int:
    for one in request.declined:
        warn(f"{one.session.id}: {one.reason}")
        for action in actions.for_session(one.session)[:1]:
            warn(f"{action.purpose}: {action.command(home_flags(args))}")
    if request.awaiting_upgrade:
        waiting = plural(request.awaiting_upgrade, "session")
        warn(f"{waiting} will not survive an upgrade; --for-upgrade includes those")
    for check in request.left[:3]:
        warn(f"left as it is: {check.message}")
        for action in actions.fixes([check]):
            warn(f"{action.purpose}: {action.command(home_flags(args))}")
    if not args.dry_run:
        running.record_refusals(settings, request)
    failed = 4 if request.left or any(one.fails for one in request.declined) else 0
    if (request.declined or request.left) and not request.jobs and not args.json:
        return failed
    return submit(settings, args, request.jobs) or failed


def repair(settings: Settings, args: Namespace) -> int:
    args.all |= not args.ids and bool(args.convert or args.keep)
    require_some_or_all(args)
    with progress_bar() as progress:
        request = requests.repair(
            Diagnosis(settings, progress),
            None if args.all else args.ids,
            for_upgrade=args.for_upgrade,
            ignorable=args.ignorable,
            convert=args.convert,
            keep=args.keep,
        )
    return _carry_out(settings, args, request)


def salvage(settings: Settings, args: Namespace) -> int:
    with progress_bar() as progress:
        request = requests.salvage(Diagnosis(settings, progress), args.ids)
    return _carry_out(settings, args, request)


def hide(settings: Settings, args: Namespace) -> int:
    with progress_bar() as progress:
        request = hiding.hide(Diagnosis(settings, progress), args.id, args.seqs, args.from_turn)
    return _carry_out(settings, args, request)
