"""restore and undo."""

from argparse import Namespace

from dshwatch.api import requests
from dshwatch.cli.jobs import submit
from dshwatch.history.backups import Backups
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings


def restore(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, [requests.restore_job(Scanner(settings), args.id, args.backup, args.force)])


def undo(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, requests.undo_jobs(Backups(settings.state), args.job, args.force))
