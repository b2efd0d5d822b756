"""Every copy that we keep of a session, wherever it lies."""

import functools
import heapq
import os
from pathlib import Path

from msgspec import Struct

from dshwatch.history import manifest
from dshwatch.history.backups import Backups
from dshwatch.history.copy import Copy
from dshwatch.history.manifest import Backup, Saved
from dshwatch.history.mirror import Mirror
from dshwatch.history.timeline import timeline
from dshwatch.home.layout import Folder, generation
from dshwatch.index import Index
from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.settings import Settings
from dshwatch.text import iso_time

MIRROR, EARLIER_FILE = "mirror", "earlier"
_DISK_USE = "disk-use"
_MENDS = ("repair", "salvage")


class DiskUse(Struct):
    """In bytes."""

    backups: int = 0
    checkpoints: int = 0
    quarantine: int = 0

    @property
    def total(self) -> int:
        return self.backups + self.checkpoints + self.quarantine


class _Measured(Struct):
    stamps: list[Stamp | None]
    use: DiskUse


def _place(path: str) -> str:
    return "/".join(path.split(os.sep)[-3:])


class Copies:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.backups, self.mirror = Backups(settings), Mirror(settings)

    def is_from_here(self, backup: Backup) -> bool:
        """False if it was made in another sessions root, where the same id is another session."""
        return self.backups.places.home_of(backup.roots).sessions == self._settings.home.sessions

    def _copy(self, session_id: str, backup: Backup, saved: Saved) -> Copy:
        return Copy(
            id=backup.id,
            session=session_id,
            kind=backup.kind,
            time=backup.time,
            place=_place(saved.path),
            size=saved.size,
            extract=functools.partial(self.backups.content, backup, saved),
        )

    def of(self, session_id: str) -> list[Copy]:
        """The mirror's, checkpoints and backups, newest first."""
        logs = self.backups.catalogue().logs.get(session_id, [])
        saved = [self._copy(session_id, *log) for log in logs if self.is_from_here(log[0])]
        return list(
            heapq.merge(self.mirror.copies(session_id), saved, key=lambda one: one.time, reverse=True)
        )

    def get(self, session_id: str, copy_id: str, folder: Folder | None) -> Copy | None:
        """By its whole id, reading no other backup. Raises RefusedError if its manifest is damaged."""
        if copy_id[:1].isdigit() and self.backups.find(copy_id):
            backup = self.backups.get(copy_id)
            return next(
                (self._copy(session_id, backup, one) for one in backup.logs().get(session_id, [])), None
            )
        copies = [*self.mirror.copies(session_id), *(earlier_files(folder) if folder else ())]
        return next((copy for copy in copies if copy.id == copy_id), None)

    def is_dismissed(self, session_id: str) -> bool:
        """Whether the user has accepted that this session is deleted."""
        when = timeline(self._settings.state).dismissed.get(session_id)
        return when is not None and all(copy.time <= when for copy in self.of(session_id))

    def mended_through(self, session_id: str) -> int:
        """The events that the log had after our last repair or salvage that is in force, else 0."""
        past, through = timeline(self._settings.state), 0
        for deed in past.by_session.get(session_id, []):
            if deed.events is not None and past.in_force(deed):
                through = deed.events if deed.action in _MENDS else min(through, deed.events)
        return through

    def disk_use(self) -> DiskUse:
        """`status` asks each time, and must not read every manifest each time."""
        index, stamps = Index(self._settings.state), self.backups.stamps()
        known = index.get(_DISK_USE, "", _Measured)
        if not known or not stamps or known.stamps != stamps:
            index.put(_DISK_USE, {"": (known := _Measured(stamps, self._measure()))})
        return known.use

    def _measure(self) -> DiskUse:
        use = DiskUse()
        for backup in self.backups.catalogue().backups:
            if backup.kind == manifest.CHECKPOINT:
                use.checkpoints += self.backups.size_on_disk(backup)
            elif backup.kind == manifest.QUARANTINE:
                use.quarantine += self.backups.size_on_disk(backup)
            else:
                use.backups += self.backups.size_on_disk(backup)
        return use


def earlier_files(folder: Folder) -> list[Copy]:
    """The files that migrations left beside a log, newest first. Each is a copy as of its migration."""

    def copy(path: str) -> Copy:
        stamp = stamp_of(path)
        return Copy(
            id=os.path.basename(path),
            session=folder.id,
            kind=EARLIER_FILE,
            time=iso_time(stamp.modified // 1_000_000 if stamp else None) or "",
            place=_place(path),
            size=stamp.size if stamp else 0,
            extract=lambda scratch: Path(path),
        )

    names = [name for name in folder.names if generation(name) < generation(folder.log)]
    return [copy(os.path.join(folder.path, name)) for name in sorted(names, key=generation, reverse=True)]
