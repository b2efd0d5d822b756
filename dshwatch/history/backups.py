"""Verified copies of files, each set in a folder of its own with a manifest. They need no database."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from msgspec import Struct, field
lazy import zstandard

from dshwatch.errors import RefusedError, UsageError
from dshwatch.history import audit, manifest
from dshwatch.history.manifest import Backup, Saved
from dshwatch.history.places import Places
from dshwatch.home.layout import Home
from dshwatch.platform import files
from dshwatch.platform.files import Stamp, open_regular, private_folder, stamp_of
from dshwatch.settings import Settings
lazy from dshwatch.platform import children

_SHELVES = ("backups", "quarantine")
_ID = re.compile(r"([0-9]{8}-[0-9]{6})-([0-9a-f]{6})")
_CLOCK_TICK_NS = 50_000_000


class Damaged(Struct):
    """A backup whose manifest cannot be used."""

    folder: Path
    complaint: str


class Catalogue(Struct):
    """All manifests, which are not to be changed."""

    stamps: list[Stamp | None]
    """Of the shelves, when they were listed."""
    backups: list[Backup] = field(default_factory=list)
    """Oldest first."""
    damaged: list[Damaged] = field(default_factory=list)
    logs: dict[str, list[tuple[Backup, Saved]]] = field(default_factory=dict)
    """By session, newest first."""
    read: dict[str, tuple[Stamp | None, Backup]] = field(default_factory=dict)


_catalogues: dict[tuple[Path, Home], Catalogue] = {}
"""Many jobs in one process each ask for their session's copies, and must not each read every manifest."""


class Backups:
    def __init__(self, settings: Settings) -> None:
        self._state, self._key = settings.state, (settings.state, settings.home)
        self.places = Places(settings)
        self._last_id: str | None = None

    def folder(self, backup: Backup) -> Path:
        return self._state / _SHELVES[backup.kind == manifest.QUARANTINE] / backup.id

    def _folders(self) -> Iterator[str]:
        for shelf in _SHELVES:
            with (
                contextlib.suppress(FileNotFoundError, NotADirectoryError),
                os.scandir(self._state / shelf) as entries,
            ):
                yield from (entry.path for entry in entries if entry.name[0].isdigit())

    def _read(self, folder: Path) -> Backup | Damaged:
        with contextlib.suppress(OSError, ValueError):
            with open_regular(folder / manifest.NAME) as file:
                backup = manifest.decode(file.read(), self.places)
            if backup.version > manifest.FORMAT:
                return Damaged(folder, f"{folder}: it was made by a newer dshwatch")
            if backup.id == folder.name:
                return backup
        return Damaged(folder, f"{folder}: its manifest cannot be read; the files beside it are plain copies")

    def stamps(self) -> list[Stamp | None]:
        """They change with any backup. Empty just after a change, since the next might not show in them."""
        stamps = [stamp_of(self._state / shelf) for shelf in _SHELVES]
        return (
            stamps
            if all(abs(time.time_ns() - one.modified) > _CLOCK_TICK_NS for one in stamps if one)
            else []
        )

    def catalogue(self) -> Catalogue:
        fresh, known = Catalogue(self.stamps()), _catalogues.get(self._key)
        if known and fresh.stamps and known.stamps == fresh.stamps:
            return known
        for folder in self._folders():
            stamp, earlier = stamp_of(os.path.join(folder, manifest.NAME)), known and known.read.get(folder)
            found = earlier[1] if earlier and earlier[0] == stamp else self._read(Path(folder))
            if isinstance(found, Damaged):
                fresh.damaged.append(found)
            else:
                fresh.backups.append(found)
                fresh.read[folder] = stamp, found
        fresh.backups.sort(key=lambda backup: backup.order)
        for backup in reversed(fresh.backups):
            for session_id, logs in backup.logs().items():
                fresh.logs.setdefault(session_id, []).extend((backup, saved) for saved in logs)
        _catalogues[self._key] = fresh
        return fresh

    def find(self, wanted: str) -> Backup | Damaged | None:
        """By its id, or a unique prefix of it."""
        folders = [self._state / shelf / wanted for shelf in _SHELVES if _ID.fullmatch(wanted)]
        folders = [one for one in folders if one.is_dir()] or [
            Path(one) for one in self._folders() if wanted and os.path.basename(one).startswith(wanted)
        ]
        if len(folders) > 1:
            raise UsageError(f"{len(folders)} backups match {wanted}; see `dshwatch backups list`")
        return self._read(folders[0]) if folders else None

    def get(self, wanted: str) -> Backup:
        found = self.find(wanted)
        if found is None:
            raise UsageError(f"no backup matches {wanted}; see `dshwatch backups list`")
        if isinstance(found, Damaged):
            raise RefusedError(found.complaint)
        return found

    def draft(self, reason: str, session: str | None, job: int | None = None, run: str = "") -> Backup:
        """Its id sorts after all others, also if the clock has stepped back."""
        backup = Backup("", reason, session, job, run, roots=self.places.roots, version=manifest.FORMAT)
        moment = backup.time[:19].replace("-", "").replace(":", "").replace("T", "-")
        if self._last_id is None:
            self._last_id = max(filter(_ID.fullmatch, map(os.path.basename, self._folders())), default="")
        serial = int.from_bytes(os.urandom(3)) >> 1
        if (last := _ID.fullmatch(self._last_id)) and last[1] >= moment:
            moment, serial = last[1], min(int(last[2], 16) + 1 + serial % 64, 0xFFFFFF)
        backup.id = self._last_id = f"{moment}-{serial:06x}"
        return backup

    @contextlib.contextmanager
    def creating(self, backup: Backup) -> Iterator[Path]:
        """Yields the folder for `save`. The backup exists only once all of it is on the disk."""
        final = self.folder(backup)
        first = not final.parent.is_dir()
        partial = final.with_name(f".partial-{os.getpid()}-{backup.id}")
        try:
            yield private_folder(partial)
            with files.create_private(partial / manifest.NAME) as file:
                file.write(manifest.encode(backup, self.places))
                files.sync(file)
            files.sync_folder(partial)
            files.swap(partial, final)
        except BaseException:
            files.remove_tree(partial, ignore_errors=True)
            raise
        files.sync_folder(final.parent)
        if first:
            files.sync_folder(self._state)

    def remove_partial(self) -> None:
        """What a dshwatch that was killed had begun to copy, or to delete."""
        for shelf in _SHELVES:
            for folder in (self._state / shelf).glob(".partial-*"):
                pid = folder.name.split("-")[1]
                if not pid.isdigit() or int(pid) == os.getpid() or not children.is_running(int(pid)):
                    files.remove_tree(folder, ignore_errors=True)

    @staticmethod
    def save(path: Path, folder: Path, number: int) -> Saved:
        """Copy a file as it is now, and read the copy back. Records and other JSON are compressed."""
        if path.is_symlink():
            return Saved(str(path), link=os.readlink(path))
        packed = path.suffix == ".json"
        saved = Saved(str(path), f"{number}.json.zst" if packed else f"{number}/{path.name}", packed=packed)
        target = folder / saved.stored
        private_folder(target.parent)
        with open_regular(path) as source, files.create_private(target) as file:
            status = os.fstat(source.fileno())
            saved.mode = stat.S_IMODE(status.st_mode)
            saved.sha256, saved.size = files.fingerprint(source, status.st_size)
            source.seek(0)
            if packed:
                zstandard.ZstdCompressor().copy_stream(source, file)
            else:
                file.writelines(files.blocks(source, saved.size))
            files.sync(file)
        if not packed:
            files.sync_folder(target.parent)
        _verify(target, saved)
        return saved

    def content(self, backup: Backup, saved: Saved, scratch: Path) -> Path:
        """A file with the saved bytes, which have just been checked against their hash."""
        stored = self.verified(backup, saved)
        if not saved.packed:
            return stored
        target = private_folder(scratch) / saved.stored
        with _open(stored, saved) as source, files.create_private(target) as file:
            file.writelines(files.blocks(source))
        return target

    def verified(self, backup: Backup, saved: Saved) -> Path:
        _verify(stored := self.folder(backup) / saved.stored, saved)
        return stored

    def size_on_disk(self, backup: Backup) -> int:
        packed = (stamp_of(self.folder(backup) / saved.stored) for saved in backup.files if saved.packed)
        plain = sum(saved.size for saved in backup.files if not saved.packed)
        return plain + sum(stamp.size for stamp in packed if stamp)

    def rewrite(self, backup: Backup) -> None:
        folder = self.folder(backup)
        files.replace(folder / manifest.NAME, manifest.encode(backup, self.places))
        os.utime(folder.parent)  # tells every process's catalogue

    def delete(self, folders: dict[Path, str | None], action: str) -> None:
        """Each comes with its session. A kill leaves a backup whole or gone."""
        records = []
        try:
            for folder, session in folders.items():
                files.swap(folder, doomed := folder.with_name(f".partial-{os.getpid()}-{folder.name}"))
                records.append(audit.Record(action, "done", "deleted", session=session, backup=folder.name))
                files.remove_tree(doomed)
        finally:
            if records:
                audit.append(self._state, *records)


def _open(stored: Path, saved: Saved) -> BinaryIO:
    file = open_regular(stored)
    return cast(BinaryIO, zstandard.ZstdDecompressor().stream_reader(file)) if saved.packed else file


def _verify(stored: Path, saved: Saved) -> None:
    with contextlib.suppress(FileNotFoundError, zstandard.ZstdError), _open(stored, saved) as file:
        if files.fingerprint(file)[0] == saved.sha256:
            return
    raise RefusedError(f"the backup {stored} is damaged: it is missing or does not match its hash")
