"""Works out where one home keeps its sessions, storages and attachments."""

import os
from pathlib import Path

from dshwatch.home.harness_config import sharing, storages_of
from dshwatch.home.layout import Home


def holds_anything(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False


def find_roots(root: Path, sessions: Path | None = None, storages: Path | None = None) -> Home:
    """`sessions` and `storages` are what the user named, which comes before the harness's config.

    Where profiles have different roots, it is the first one that holds anything.
    """
    profiles = storages_of(root)
    if not sessions:
        usual = Path(os.path.realpath(root / "sessions"))
        roots = list(dict.fromkeys(one.sessions or usual for one in profiles if one.keeps_logs)) or [usual]
        sessions = roots[0] if len(roots) == 1 else next(filter(holds_anything, roots), roots[0])
    shared = sharing(profiles, sessions) or profiles
    storages = storages or next((one.storages for one in shared if one.storages), None)
    attachments = [one.attachments for one in shared]
    return Home(
        root,
        sessions,
        storages or Path(os.path.realpath(root / "storages")),
        attachments[0],
        attachments_known=None not in attachments and len(set(attachments)) == 1,
        spellings=tuple(dict.fromkeys(one.spelling for one in sharing(profiles, sessions) if one.spelling)),
    )
