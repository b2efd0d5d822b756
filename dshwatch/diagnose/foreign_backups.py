"""Logs that other tools have left in the home as backups. They are only ever compared."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dshwatch.check.checker import parse_header
from dshwatch.diagnose.examine import raw_lines
from dshwatch.home.layout import Home, unescape_id


def foreign_backups(home: Home) -> Iterator[tuple[str, Path]]:
    """Each with its session's id."""
    for root in (*home.root.glob("backup-sessions-*"), home.root / "session-repair/backups"):
        for path in sorted(root.rglob("*.jsonl*")):
            with contextlib.suppress(OSError):
                named = parse_header(next(raw_lines(str(path)), b"")).get("id")
                yield named if type(named) is str else unescape_id(path.parent.name), path
