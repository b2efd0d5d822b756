"""The jobs that point sessions at a moved folder, another preset, or their workspaces."""

import os
import posixpath

from dshwatch.errors import UsageError
from dshwatch.jobs.intents import Job, Rebind
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings
from dshwatch.store.presets import Presets
from dshwatch.text import is_windows_path


def _full(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def folder(settings: Settings, old: str, new: str) -> list[Job]:
    """`old` may be another system's path, or empty for the sessions that name no folder."""
    settings.require_home()
    if not new or not os.path.isdir(new := _full(new)):
        raise UsageError(
            f"{new or 'NEW'} is not a folder on this machine; name the one where the project lies now"
        )
    if old.startswith("/"):
        old = posixpath.normpath(old)
    elif old and not is_windows_path(old):
        old = _full(old)
    if old == new:
        raise UsageError("the old folder and the new one are the same")
    return [Rebind(what="folder", old=old, new=new)]


def preset(settings: Settings, old: str, new: str) -> list[Job]:
    settings.require_home()
    if not old or not new or old == new:
        raise UsageError("name the preset that is gone, and another one to use")
    presets = Presets(Scanner(settings))
    if presets.is_missing(new):
        raise UsageError(f"there is no preset {new}; the harness has {', '.join(map(str, presets.declared))}")
    return [Rebind(what="preset", old=old, new=new)]


def workspaces(settings: Settings) -> list[Job]:
    settings.require_home()
    return [Rebind(what="workspaces")]
