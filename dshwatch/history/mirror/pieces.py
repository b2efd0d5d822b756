"""The files that hold the bytes of logs. Versions of one log share the pieces that they begin with."""

import contextlib
import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from dshwatch.history.database import key
from dshwatch.history.mirror.catalog import Version
from dshwatch.home.layout import escape_id
from dshwatch.platform import files
lazy from dshwatch.logs.compare import header_of

_ROLLBACK_NS = 5_000_000_000
_NAME = re.compile(r"(.+\+)([0-9a-f]{8})(?:-([0-9a-f]{8})-([0-9]+))?\.(session[^+]+)")


def within_rollback(before: files.Stamp, after: files.Stamp) -> bool:
    """Whether a log changed so soon after an append that the harness may have taken that append back."""
    return before.inode == after.inode and 0 <= after.modified - before.modified <= _ROLLBACK_NS


def crc_of(blocks: Iterable[bytes]) -> tuple[int, int]:
    """Their size and checksum."""
    size = crc = 0
    for block in blocks:
        size, crc = size + len(block), zlib.crc32(block, crc)
    return size, crc


def first_bytes(pieces: list[tuple[str, int]], size: int) -> list[tuple[str, int]]:
    kept = []
    for name, length in pieces:
        if size > 0:
            kept.append((name, min(length, size)))
        size -= length
    return kept


def prefix_for(session_id: str) -> str:
    """What the names of a session's pieces begin with. The hash tells apart ids that differ only in case."""
    return f"{escape_id(session_id)[:48]}-{hashlib.sha256(key(session_id)).hexdigest()[:8]}+"


class Name(Struct):
    """The name of a piece's file, which is enough to put a log together if the catalog is lost."""

    file: str
    prefix: str
    token: str
    follows: tuple[str, int] | None
    """The token of the piece before it, and how many of that one's bytes come first."""
    log: str

    @classmethod
    def of(cls, file: str) -> Name | None:
        if not (found := _NAME.fullmatch(file)):
            return None
        return cls(file, found[1], found[2], (found[3], int(found[4])) if found[3] else None, found[5])


def _name_after(version: Version) -> str:
    last = Name.of(version.pieces[-1][0]) if version.pieces else None
    follows = f"-{last.token}-{version.pieces[-1][1]}" if last else ""
    return f"{prefix_for(version.session)}{os.urandom(4).hex()}{follows}.{version.name}"


class Pieces:
    def __init__(self, mirror: Path) -> None:
        self.folder = mirror / "logs"
        self._inside = f"{self.folder}{os.sep}"

    def path(self, name: str) -> str:
        return self._inside + name

    def names(self) -> list[str]:
        try:
            return os.listdir(self.folder)
        except FileNotFoundError:
            return []

    def blocks(self, pieces: list[tuple[str, int]], start: int = 0) -> Iterator[bytes]:
        """Unverified. It ends early at a file that is gone."""
        with contextlib.suppress(FileNotFoundError):
            for name, length in pieces:
                if start < length:
                    with files.open_regular(self.path(name)) as file:
                        file.seek(start)
                        yield from files.blocks(file, length - start)
                start = max(0, start - length)

    def last_change(self, version: Version) -> int | None:
        """Of any of its files. None if one is gone or too short."""
        latest = 0
        for name, length in version.pieces:
            if not (stamp := files.stamp_of(self.path(name))) or stamp.size < length:
                return None
            latest = max(latest, stamp.modified, stamp.changed)
        return latest

    def is_suspect(self, version: Version) -> bool:
        """Whether something else has been at its files."""
        return (latest := self.last_change(version)) is None or latest > version.touched

    def header(self, name: str) -> dict[str, Any]:
        """Of a piece with which a log begins. Empty if it cannot be read."""
        try:
            return header_of(self.path(name))
        except OSError:
            return {}

    def anchor(self, version: Version) -> int:
        return crc_of(self.blocks(version.pieces, max(0, version.size - files.ANCHOR_BYTES)))[1]

    def sound_part(self, version: Version) -> tuple[int, int] | None:
        """The size and CRC of all of it, or of what a power cut has left of it. None if it is damaged."""
        for expected in filter(None, ((version.size, version.crc), version.synced)):
            if crc_of(self.blocks(first_bytes(version.pieces, expected[0]))) == expected:
                return expected if expected[0] or not version.size else None
        return None

    def append(self, version: Version, data: bytes) -> None:
        """The bytes go first and the catalog follows, so what a kill leaves past the end is written over."""
        if version.sealed or not version.pieces:
            pieces = version.pieces
            name, length = _name_after(version), 0
            files.private_folder(self.folder)
        else:
            *pieces, (name, length) = version.pieces
        with open(self.path(name), "r+b") if length else files.create_private(self.folder / name) as file:
            file.seek(length)
            file.write(data)
        version.synced = version.synced or (version.size, version.crc)
        version.pieces, version.sealed = [*pieces, (name, length + len(data))], False
        version.crc = zlib.crc32(data, version.crc)

    def sync(self, version: Version) -> None:
        for name, _ in version.pieces:
            with contextlib.suppress(FileNotFoundError), open(self.path(name), "r+b") as file:
                files.sync(file)

    def release(self, used: Iterable[tuple[str, int]], remaining: Iterable[Version]) -> None:
        """Free what the `remaining` versions of a session no longer need of the pieces that were `used`."""
        needed: dict[str, int] = {}
        for version in remaining:
            for name, length in version.pieces:
                needed[name] = max(length, needed.get(name, 0))
        for name, length in used:
            with contextlib.suppress(FileNotFoundError):
                if name not in needed:
                    files.remove(Path(self.path(name)))
                elif needed[name] < min(length, os.stat(self.path(name)).st_size):
                    os.truncate(self.path(name), needed[name])
