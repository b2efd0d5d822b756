"""Brings the mirror's copy of one log up to date. Call it inside a transaction of the catalog."""

import enum
import io
import os
import time
from typing import BinaryIO

from dshwatch.history.mirror.catalog import Version
from dshwatch.history.mirror.pieces import crc_of, first_bytes, within_rollback
from dshwatch.history.mirror.reading import Mirror, last_with_bytes
from dshwatch.home.frames import Flaw, Frames
from dshwatch.home.layout import is_compressed, session_of
from dshwatch.platform import files
from dshwatch.platform.files import Stamp, anchor_of

_BYTES_AT_ONCE = 8 << 20
_LARGEST_APPEND = 64 << 20
_BASES = 4
"""How many earlier versions are tried for the longest beginning that a new one can share."""
_FREE_CHECK, _CHECK_RATIO = 32 << 10, 8
"""An append is taken on trust by the bytes before it. The whole log is checked again once that costs at
most this many times what has been appended, so damage that comes with an append is soon found."""


class Result(enum.Enum):
    COPIED = enum.auto()
    UNFINISHED = enum.auto()
    CHANGED = enum.auto()
    """The log has not merely grown. Nothing was done: ask again with `settled` once it has come to rest."""
    MISSING = enum.auto()
    NO_ROOM = enum.auto()


def _prefix_crc(file: BinaryIO, size: int) -> tuple[int, int]:
    file.seek(0)
    return crc_of(files.blocks(file, size))


def _last_boundary(file: BinaryIO, size: int, compressed: bool) -> int:
    """Where the last whole frame or line of the first `size` bytes ends. Pieces begin only at such places."""
    if compressed:
        parts = Frames(file, size).read(0)
        return max((part.end for part in parts if not isinstance(part, Flaw) and part.last), default=0)
    file.seek(0)
    boundary = at = 0
    for block in files.blocks(file, size):
        boundary = at + end if (end := block.rfind(b"\n") + 1) else boundary
        at += len(block)
    return boundary


class Copier:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._catalog, self._pieces = mirror, mirror.catalog, mirror.pieces
        self.unchecked: dict[str, int] = {}
        """By place, the bytes that were appended since the whole log was last compared."""
        self.silently_changed: list[str] = []
        """Places of logs that differ from their copy although they look as if they had at most grown."""
        self.shortened: list[Version] = []
        """Versions as they were before their end was dropped. Its bytes are freed after the commit."""
        self.room = 0
        """How many more bytes may be written."""

    def update(self, place: str, thorough: bool = False, settled: bool = False) -> Result:
        """With `thorough`, all of the log is compared with its copy, whatever its stamp says."""
        versions = self._catalog.of(session_of(place))
        version = next((one for one in versions if one.place == place and one.state == "current"), None)
        try:
            file = files.open_regular(self._mirror.log_of(place))
        except FileNotFoundError, NotADirectoryError:
            return Result.MISSING if version else Result.COPIED
        with file:
            stamp = Stamp.of(os.fstat(file.fileno()))
            if version and (version.stamp, version.size) == (stamp, stamp.size) and not thorough:
                return Result.COPIED
            if version and self._pieces.is_suspect(version) and not self.verify(version):
                version = None
            if version and version.pieces and not self._carries_on(version, file, stamp, thorough):
                if not settled:
                    return Result.CHANGED
                version = self._part_from(version, file, stamp)
            if not version or not version.pieces:
                if version:
                    self._catalog.drop(version)
                version = self._begin(place, versions, file, stamp)
            return self._append(version, file, stamp)

    def _looks_grown(self, version: Version, file: BinaryIO, stamp: Stamp) -> bool:
        size = version.size
        same_file = stamp.inode == version.stamp.inode
        return same_file and size <= stamp.size and anchor_of(file, size) == version.anchor

    def _carries_on(self, version: Version, file: BinaryIO, stamp: Stamp, thorough: bool) -> bool:
        size = version.size
        if not thorough and size < stamp.size and self._looks_grown(version, file, stamp):
            if stamp == version.stamp:  # the copy is being made in parts
                return True
            appended = self.unchecked.get(version.place, 0) + stamp.size - size
            if size > _FREE_CHECK + _CHECK_RATIO * appended:
                self.unchecked[version.place] = appended
                return True
        self.unchecked.pop(version.place, None)
        return size <= stamp.size and _prefix_crc(file, size) == (size, version.crc)

    def _append(self, version: Version, file: BinaryIO, stamp: Stamp) -> Result:
        size = version.size
        result = Result.NO_ROOM if stamp.size - size > max(self.room, 0) else Result.COPIED
        if result is Result.NO_ROOM and not version.id:
            return result
        if result is Result.COPIED and size < stamp.size:
            file.seek(size)
            if data := file.read(min(stamp.size - size, _BYTES_AT_ONCE)):
                version.last_append = size if version.id and stamp != version.stamp else size + len(data)
                self._pieces.append(version, data)
                self.room -= len(data)
                size += len(data)
                result = Result.UNFINISHED if size < stamp.size else result
            version.summary = None
        version.stamp, version.anchor, version.written = stamp, anchor_of(file, size), time.time()
        version.touched = self._pieces.last_change(version) or 0
        self._catalog.save(version)
        return result

    def verify(self, version: Version) -> bool:
        """Whether its pieces are sound. It gives up what a power cut kept from reaching the disk."""
        sound = self._pieces.sound_part(version)
        version.checked, version.touched = int(time.time()), self._pieces.last_change(version) or 0
        if sound is None:
            version.state, version.ended, version.judged = "damaged", version.ended or time.time(), False
        elif sound[0] < version.size:
            self._shorten(version, *sound)
        self._catalog.save(version)
        return sound is not None

    def _shorten(self, version: Version, size: int, crc: int) -> None:
        self.shortened.append(Version(session=version.session, pieces=version.pieces, stamp=version.stamp))
        version.pieces, version.crc, version.sealed = first_bytes(version.pieces, size), crc, True
        version.synced = version.synced if version.synced and version.synced[0] < size else None
        version.anchor, version.last_append, version.summary = self._pieces.anchor(version), size, None

    def _common(self, version: Version, file: BinaryIO) -> int:
        """How many bytes the version and the log begin with alike."""
        file.seek(0)
        common = 0
        for ours in self._pieces.blocks(version.pieces):
            if (theirs := file.read(len(ours))) != ours:
                low, high = 0, len(theirs)
                while low < high:
                    middle = (low + high + 1) // 2
                    low, high = (
                        (middle, high) if ours[low:middle] == theirs[low:middle] else (low, middle - 1)
                    )
                return common + low
            common += len(ours)
        return common

    def _part_from(self, version: Version, file: BinaryIO, stamp: Stamp) -> Version | None:
        """Keep the version as an earlier one, unless all that the log lacks of it was never committed."""
        if not self.verify(version):
            return None
        if (common := self._common(version, file)) == version.size:
            return version
        if self._looks_grown(version, file, stamp):
            self.silently_changed.append(version.place)
        boundary = _last_boundary(file, common, is_compressed(version.place))
        if self._is_uncommitted(version, boundary, file, stamp):
            self._shorten(version, *_prefix_crc(file, boundary))
            return version
        self.retire(version, deleted=False)
        return None

    def _is_uncommitted(self, version: Version, start: int, file: BinaryIO, stamp: Stamp) -> bool:
        """Whether the version's bytes from `start` on are a torn tail, or an append that was rolled back."""
        if not start or version.size - start > _LARGEST_APPEND:
            return False
        tail = b"".join(self._pieces.blocks(version.pieces, start))
        just_after = within_rollback(version.stamp, stamp)
        if not is_compressed(version.place):
            return b"\n" not in tail or (just_after and start == stamp.size and start >= version.last_append)
        parts = Frames(io.BytesIO(tail), len(tail)).read(0, singly=True)
        kinds = [
            part.kind if isinstance(part, Flaw) else "whole"
            for part in parts
            if isinstance(part, Flaw) or part.last
        ]
        if kinds == ["torn"]:
            return True
        # What a rollback leaves is no failed append itself, and damage is never a rollback.
        rest = Frames(file, stamp.size).read(start)
        fresh = just_after and not version.sealed
        return kinds == ["whole"] and fresh and not any(isinstance(part, Flaw) for part in rest)

    def retire(self, version: Version, deleted: bool) -> None:
        """The log is no longer like this. The version stays for `keep_days` from now."""
        if not version.pieces:
            self._catalog.drop(version)
            if not deleted or not (earlier := last_with_bytes(self._catalog.of(version.session))):
                return
            version = earlier
        version.state, version.ended = "deleted" if deleted else "replaced", time.time()
        self._catalog.save(version)

    def _begin(self, place: str, versions: list[Version], file: BinaryIO, stamp: Stamp) -> Version:
        version = Version(session=session_of(place), place=place, stamp=stamp, checked=int(time.time()))
        earlier = [one for one in versions if one.place == place and one.state in ("replaced", "deleted")]
        earlier.sort(key=lambda one: one.ended)
        shares = [(self._common(one, file), one.id, one) for one in earlier[-_BASES:]]
        for common, _, base in sorted(shares, reverse=True):
            if common == base.size == max(shares)[0] and _prefix_crc(file, common)[1] == base.crc:
                base.state, base.ended, base.judged = "current", 0, False
                self._catalog.save(base)
                return base
        if shares:
            common, _, base = max(shares)
            size, version.crc = _prefix_crc(file, _last_boundary(file, common, is_compressed(place)))
            version.pieces, version.sealed = first_bytes(base.pieces, size), True
            version.synced = base.synced if base.synced and base.synced[0] < size else None
        return version
