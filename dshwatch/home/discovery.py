"""Finds the home of a user who has not named one."""

import contextlib
import os
from pathlib import Path

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.home import known_homes
from dshwatch.platform import files
lazy from dshwatch.home import processes
lazy from dshwatch.home.programs import Kind

_REMEMBERED = "found-homes.json"


class _Remembered(Struct):
    """Homes that only a running harness revealed. They must still be found once it is quit for a repair."""

    homes: list[str]
    version: int = 1


def _is_used(home: str) -> bool:
    return any(os.path.isdir(os.path.join(home, name)) for name in ("sessions", "storages", "profiles"))


def _distinct(homes: list[str]) -> list[str]:
    return list({os.path.realpath(home): home for home in homes if _is_used(home)}.values())


def other_homes(root: Path) -> list[str]:
    """The homes in the usual folders, apart from `root`."""
    user = os.path.expanduser("~")
    usual = _distinct([known_homes.default_home(user), *known_homes.app_homes(os.environ, user)])
    return [home for home in usual if os.path.realpath(home) != str(root)]


def _in_use(user: str, state: Path) -> list[str]:
    found = [one for one in processes.running() if one.kind is not Kind.SUSPECT and one.user_folder == user]
    # Under our own state lie the scratch homes in which the installed harness is asked.
    return [home for process in found for home in process.homes if not Path(home).is_relative_to(state)]


def find_homes(state: Path) -> list[str]:
    """~/.dsh if the harness has used it, or else every home that can be found."""
    user = os.path.expanduser("~")
    if _is_used(known_homes.default_home(user)):
        return [known_homes.default_home(user)]
    usual, remembered = known_homes.app_homes(os.environ, user), []
    with contextlib.suppress(OSError, ValueError):
        remembered = jsontext.load_as((state / _REMEMBERED).read_bytes(), _Remembered).homes
    homes = _distinct([*usual, *remembered, *_in_use(user, state)])
    if (unusual := [home for home in homes if home not in usual]) and unusual != remembered:
        with contextlib.suppress(OSError):
            files.replace(files.private_folder(state) / _REMEMBERED, jsontext.dumps(_Remembered(unusual)))
    return homes
