"""Works out where one home keeps its sessions, storages and attachments."""

import os
from pathlib import Path

from dshwatch.home.layout import Home


def find_roots(root: Path, sessions: Path | None = None, storages: Path | None = None) -> Home:
    """`sessions` and `storages` are what the user named, which comes before all else."""
    return Home(
        root,
        sessions or Path(os.path.realpath(root / "sessions")),
        storages or Path(os.path.realpath(root / "storages")),
    )
