"""Confirms, on the files themselves, that a rewritten log still holds every message."""

import os
from collections.abc import Iterator
from pathlib import Path

from dshwatch.logs.read import source_of
from dshwatch.logs.write import Copied
from dshwatch.platform import files
from dshwatch.repair.preservation import lost_messages


def _bytes_of(path: str, start: int, size: int) -> Iterator[bytes]:
    with files.open_regular(path) as file:
        file.seek(start)
        yield from files.blocks(file, size)


def _ends_agree(before: str, after: str, copied: Copied) -> bool:
    heads = (_bytes_of(path, 0, copied.head) for path in (before, after))
    tails = (_bytes_of(path, os.path.getsize(path) - copied.tail, copied.tail) for path in (before, after))
    return all(old == new for pair in (heads, tails) for old, new in zip(*pair, strict=True))


def _middle(path: str, copied: Copied, target: Path) -> str:
    with files.create_private(target) as file:
        file.writelines(_bytes_of(path, copied.head, os.path.getsize(path) - copied.head - copied.tail))
    return str(target)


def lost_between(before: str, after: str, copied: Copied) -> list[str]:
    """Frames that both files begin or end with hold the same rows, so the rest is tried alone first.

    That takes each message to lie in one row. The parts are written beside `after`.
    """
    if 2 * (copied.head + copied.tail) > os.path.getsize(before) and _ends_agree(before, after, copied):
        folder, name = Path(after).parent, os.path.basename(after)
        old, new = (
            _middle(before, copied, folder / f"old-{name}"),
            _middle(after, copied, folder / f"new-{name}"),
        )
        if not lost_messages(source_of(old), source_of(new)):
            return []
    return lost_messages(source_of(before), source_of(after))
