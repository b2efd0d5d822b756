"""Every copy that we keep of a session, wherever it lies."""

import functools
from pathlib import Path

from msgspec import Struct

from dshwatch.history.backups import Backups
from dshwatch.history.copy import Copy
from dshwatch.settings import Settings


class DiskUse(Struct):
    """In bytes."""

    backups: int = 0
    checkpoints: int = 0
    quarantine: int = 0

    @property
    def total(self) -> int:
        return self.backups + self.checkpoints + self.quarantine


class Copies:
    def __init__(self, settings: Settings) -> None:
        self._backups = Backups(settings.state)

    def of(self, session_id: str) -> list[Copy]:
        """Newest first."""
        return [
            Copy(
                id=backup.id,
                session=session_id,
                kind="quarantine" if backup.reason == "store" else backup.reason,
                time=backup.time,
                place="/".join(Path(saved.path).parts[-3:]),
                size=saved.size,
                extract=functools.partial(self._backups.content, backup, saved),
            )
            for backup in reversed(self._backups.all())
            if (saved := backup.log_of(session_id))
        ]

    def mended_through(self, session_id: str) -> int:
        """The events that the log had after our last repair or salvage that is in force, else 0."""
        return 0

    def disk_use(self) -> DiskUse:
        return DiskUse(sum(saved.size for backup in self._backups.all() for saved in backup.files))
