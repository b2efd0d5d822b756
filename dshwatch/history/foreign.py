"""Logs that other tools have left in the home as backups. They are only ever compared."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dshwatch.home.layout import Home, session_of
from dshwatch.logs.compare import header_of


def foreign_backups(home: Home) -> Iterator[tuple[str, Path]]:
    """Each with its session's id."""
    for root in (*home.root.glob("backup-sessions-*"), home.root / "session-repair/backups"):
        for path in sorted(root.rglob("*.jsonl*")):
            with contextlib.suppress(OSError):
                named = header_of(str(path)).get("id")
                yield named if type(named) is str else session_of(path), path
