"""Where dshwatch's own files belong."""

import os
from pathlib import Path

from dshwatch import platform


def xdg(kind: str, default: str) -> Path:
    named = os.environ.get(f"XDG_{kind}_HOME", "")
    return Path(named) if os.path.isabs(named) else Path.home() / default


def _own(kind: str, default: str, index: int) -> Path:
    """On every system an XDG folder comes first, if the user has named one or already has ours in it."""
    folder = xdg(kind, default) / "dshwatch"
    if os.path.isabs(os.environ.get(f"XDG_{kind}_HOME", "")) or os.path.isdir(folder):
        return folder
    return platform.current.own_folders()[index]


def config_file() -> Path:
    return _own("CONFIG", ".config", 0) / "config.toml"


def state() -> Path:
    """It holds a folder for each home."""
    return _own("STATE", ".local/state", 1)
