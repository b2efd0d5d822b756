"""The folders in which the harness and its desktop apps keep a home, unless they are told otherwise."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from dshwatch import platform


class _App(NamedTuple):
    program: str
    """A pattern for the path of its program."""
    home: tuple[str, ...]
    """In the system's folder for application data."""
    official: bool = False
    """It may use ~/.dsh, with the profile `desktop`, even if that home exists too."""


_APPS = (
    _App(r"dsh[-_ ]?desktop", ("dsh-desktop", "harness")),
    _App(r"deepseek[-_ ]?harness(?!-sdk)", ("DeepSeek Harness Official", "home"), official=True),
    _App(r"deepseek[-_ ]?gui", ("DeepSeekGUI", "dsh")),
)


def default_home(user_folder: str) -> str:
    return os.path.join(user_folder, ".dsh")


def app_homes(environment: Mapping[str, str], user_folder: str, program: str | None = None) -> list[str]:
    """The homes that exist of every desktop app, or those that the app with this program may use."""
    data = platform.current.application_data(environment, user_folder)
    apps = [app for app in _APPS if program is None or re.search(app.program, program, re.IGNORECASE)]
    homes = list(filter(os.path.isdir, (os.path.join(data, *app.home) for app in apps)))
    may_share = any(app.official or not homes for app in apps)
    if may_share and os.path.isdir(os.path.join(default_home(user_folder), "profiles", "desktop")):
        homes.append(default_home(user_folder))
    return homes
