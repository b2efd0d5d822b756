"""Where dshwatch keeps what it knows of one home."""

import hashlib
import os
import re
from pathlib import Path


def state_folder(parent: Path, root: Path, sessions: Path | None = None) -> Path:
    """The private folder, in `parent`, of the home at the resolved path `root`."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", root.name).strip("-")[:24] or "home"
    return parent / f"{label}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"
