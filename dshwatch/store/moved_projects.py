"""Finds the project folder that a folder under `sessions/` is named after."""

import os

from dshwatch.home.layout import project_key

_MAX_FOLDERS = 200


def folder_named_by(key: str) -> str | None:
    """The key does not tell a separator from a dash, so the disk is searched along it."""
    drive = key[2] + ":\\"
    pending = [drive if os.path.isdir(drive) else os.sep]
    for _, folder in zip(range(_MAX_FOLDERS), pending, strict=False):
        try:
            with os.scandir(folder) as entries:
                below = [entry.path for entry in entries if key.startswith(project_key(entry.path)[:-1])]
        except OSError:
            continue
        for path in below:
            if project_key(path) == key and os.path.isdir(path):
                return path
        pending += below
    return None
