"""What a backup says of itself."""

import os
from pathlib import Path

from msgspec import Struct, field, structs

from dshwatch import jsontext
from dshwatch.history import audit
from dshwatch.history.losses import Loss
from dshwatch.history.places import Places, Roots
from dshwatch.home.layout import generation, session_of
from dshwatch.platform import files

FORMAT = 2
NAME = "manifest.json"
CHECKPOINT, QUARANTINE = "checkpoint", "quarantine"


def link_mark(target: str) -> str:
    """Stands for a symlink where a file has its hash."""
    return f"link:{target}"


def mark_of(path: Path, limit: int | None = None) -> str | None:
    """What `Saved.before` and `Saved.after` are compared with. None if nothing is there."""
    return link_mark(os.readlink(path)) if path.is_symlink() else files.hash_of(path, limit)


class Saved(Struct):
    """One file before and after a job. A hash of None means that it did not exist."""

    path: str
    """Whole in memory, and relative to the home on the disk."""
    stored: str = ""
    sha256: str | None = None
    size: int = 0
    mode: int = 0o600
    packed: bool = False
    after: str | None = None
    after_size: int = 0
    companion: bool = False
    """It only changed in step with a log."""
    link: str | None = None
    """Where it pointed, if it was a symlink."""
    superseded: bool = False
    """A log of a later generation lay beside it already."""

    @property
    def before(self) -> str | None:
        return self.sha256 if self.link is None else link_mark(self.link)

    @property
    def is_log(self) -> bool:
        return generation(self.path) >= 0

    @property
    def folder_id(self) -> str:
        """For a log: the session that its folder is named for."""
        return session_of(self.path)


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
    roots: Roots | None = None
    reverses: str | None = None
    """For an undo: the backup of the job that it undid."""
    ended_losses: list[Loss] = field(default_factory=list)
    """Those that its job made good, and that an undo brings about again."""
    version: int = 1

    @property
    def kind(self) -> str:
        return QUARANTINE if self.reason == "store" else self.reason

    @property
    def size(self) -> int:
        return sum(saved.size for saved in self.files)

    @property
    def order(self) -> tuple[str, int, str]:
        """Ids only ever grow, but those of format 1 are random within their second."""
        return self.id[:15], self.version, self.time if self.version == 1 else self.id

    def written_sessions(self) -> set[str]:
        """Those of which its job wrote a log."""
        return {one.folder_id for one in self.files if one.after and one.is_log}

    def logs(self) -> dict[str, list[Saved]]:
        """The logs that it holds, by session, highest generation first."""
        found: dict[str, list[Saved]] = {}
        logs = [one for one in self.files if one.sha256 and one.is_log]
        for saved in sorted(logs, key=lambda one: -generation(one.path)):
            own = (
                self.session if saved.after or self.reason == CHECKPOINT else None
            )  # its folder may be misnamed
            found.setdefault(own or saved.folder_id, []).append(saved)
        return found


def decode(data: bytes, places: Places) -> Backup:
    backup = jsontext.load_as(data, Backup)
    if backup.roots is None:
        placed = (one for one in backup.files if one.is_log and (backup.session or one.after))
        if log := next(placed, None):
            backup.roots = places.roots_around(os.path.dirname(log.path))
    for saved in backup.files:
        saved.path = places.path(saved.path, backup.roots)
    return backup


def encode(backup: Backup, places: Places) -> bytes:
    home = places.home_of(backup.roots)
    named = (backup.roots or places.roots).named
    stored = structs.replace(
        backup,
        files=[structs.replace(saved, path=places.stored(saved.path)) for saved in backup.files],
        roots=Roots(places.stored(home.sessions), places.stored(home.storages), named),
        version=FORMAT,
    )
    return jsontext.stringify(jsontext.loads(jsontext.dumps(stored)))
