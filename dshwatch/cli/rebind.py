"""rebind folder, rebind preset and rebind workspaces."""

from argparse import Namespace

from dshwatch.api import rebind
from dshwatch.cli.jobs import submit
from dshwatch.settings import Settings


def folder(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, rebind.folder(settings, args.old, args.new))


def preset(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, rebind.preset(settings, args.old, args.new))


def workspaces(settings: Settings, args: Namespace) -> int:
    return submit(settings, args, rebind.workspaces(settings))
