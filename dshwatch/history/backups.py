"""Verified copies of files, each set in a folder of its own with a manifest. They need no database."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import zstandard
from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.errors import RefusedError, UsageError
from dshwatch.history import audit
from dshwatch.home.layout import generation, unescape_id
from dshwatch.platform import files
from dshwatch.platform.files import open_regular, private_folder

FORMAT = 1
_MANIFEST = "manifest.json"
_SHELVES = ("backups", "quarantine")


class Saved(Struct):
    """One file before and after a job. A hash of None means that it did not exist."""

    path: str
    stored: str = ""
    sha256: str | None = None
    size: int = 0
    mode: int = 0o600
    packed: bool = False
    after: str | None = None
    after_size: int = 0
    companion: bool = False
    """It only changed in step with a log."""


class Backup(Struct):
    id: str
    reason: str
    """The kind of job, or `checkpoint`."""
    session: str | None = None
    job: int | None = None
    run: str = ""
    applied: bool = True
    """False if its job was rolled back."""
    files: list[Saved] = field(default_factory=list)
    time: str = field(default_factory=audit.now)
    version: int = FORMAT

    def log_of(self, session_id: str) -> Saved | None:
        logs = [one for one in self.files if one.sha256 and generation(one.path) >= 0]
        if self.session != session_id:
            logs = [one for one in logs if unescape_id(Path(one.path).parent.name) == session_id]
        return max(logs, key=lambda one: generation(one.path), default=None)


class Backups:
    def __init__(self, state: Path) -> None:
        self._state = state
        self.damaged: list[str] = []
        """Folders whose manifest `all` could not read."""

    def folder(self, backup: Backup) -> Path:
        return self._state / _SHELVES[backup.reason == "store"] / backup.id

    def _folders(self) -> Iterator[Path]:
        return (folder for shelf in _SHELVES for folder in (self._state / shelf).glob("[0-9]*"))

    def _read(self, folder: Path) -> Backup | None:
        try:
            backup = jsontext.load_as((folder / _MANIFEST).read_bytes(), Backup)
        except (OSError, ValueError):
            self.damaged.append(
                f"{folder}: its manifest cannot be read; the files beside it are plain copies"
            )
            return None
        if backup.version > FORMAT:
            self.damaged.append(f"{folder}: it was made by a newer dshwatch")
            return None
        return backup

    def all(self) -> list[Backup]:
        """Oldest first."""
        self.damaged = []
        return sorted(filter(None, map(self._read, self._folders())), key=lambda backup: backup.time)

    def get(self, wanted: str) -> Backup:
        folders = [self._state / shelf / wanted for shelf in _SHELVES if os.sep not in wanted]
        folders = [one for one in folders if one.is_dir()] or [
            one for one in self._folders() if one.name.startswith(wanted)
        ]
        if len(folders) != 1 or not wanted:
            raise UsageError(f"{len(folders) or 'no'} backups match {wanted}; see `dshwatch backups list`")
        if backup := self._read(folders[0]):
            return backup
        raise RefusedError(self.damaged[-1])

    def draft(self, reason: str, session: str | None, job: int | None = None, run: str = "") -> Backup:
        backup = Backup("", reason, session, job, run)
        moment = backup.time[:19].replace("-", "").replace(":", "").replace("T", "-")
        backup.id = f"{moment}-{os.urandom(3).hex()}"
        return backup

    @contextlib.contextmanager
    def creating(self, backup: Backup) -> Iterator[Path]:
        """Yields the folder for `save`. The backup exists only once all of it is on the disk."""
        final = self.folder(backup)
        partial = private_folder(final.with_name(f".partial-{os.getpid()}-{backup.id}"))
        try:
            yield partial
            files.replace(partial / _MANIFEST, jsontext.stringify(jsontext.loads(jsontext.dumps(backup))))
            partial.rename(final)
            files.sync_folder(final.parent)
            files.sync_folder(self._state)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def partial_folders(self) -> Iterator[tuple[int, Path]]:
        """Each with the pid that was writing it."""
        for shelf in _SHELVES:
            yield from (
                (int(one.name.split("-")[1]), one) for one in (self._state / shelf).glob(".partial-*")
            )

    @staticmethod
    def save(path: Path, folder: Path, number: int) -> Saved:
        """Copy a file as it is now, and read the copy back. Records and other JSON are compressed."""
        packed = path.suffix == ".json"
        saved = Saved(
            str(path), f"{number}/{path.name}" if not packed else f"{number}.json.zst", packed=packed
        )
        target = private_folder((folder / saved.stored).parent) / Path(saved.stored).name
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

    def mark_rolled_back(self, backup: Backup) -> None:
        backup.applied = False
        files.replace(self.folder(backup) / _MANIFEST, jsontext.dumps(backup))

    def delete(self, backup: Backup) -> None:
        shutil.rmtree(self.folder(backup))
        audit.append(
            self._state,
            audit.Record("backups clear", "done", "deleted", session=backup.session, backup=backup.id),
        )


def _open(stored: Path, saved: Saved) -> BinaryIO:
    file = open_regular(stored)
    return cast(BinaryIO, zstandard.ZstdDecompressor().stream_reader(file)) if saved.packed else file


def _verify(stored: Path, saved: Saved) -> None:
    with contextlib.suppress(FileNotFoundError, zstandard.ZstdError), _open(stored, saved) as file:
        if files.fingerprint(file)[0] == saved.sha256:
            return
    raise RefusedError(f"the backup {stored} is damaged: it is missing or does not match its hash")
