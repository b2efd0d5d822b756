"""Trusted copies of sound logs. Making one only reads the home, so it needs no job."""

from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.history import audit
from dshwatch.history.backups import Backup, Backups
from dshwatch.index import LOGS
from dshwatch.logs.follow import check_file
from dshwatch.platform import files
from dshwatch.scan.report import Session
from dshwatch.scan.scanner import Scanner


def checkpoint(scanner: Scanner, session: Session, earlier: list[Backup]) -> Backup:
    """Returns one of `earlier` if that has the same bytes."""
    if session.broken:
        raise RefusedError(f"it is {session.severity}, and a checkpoint must be sound")
    state, path = scanner.settings.state, Path(session.path)
    backups = Backups(state)
    entry = scanner.entries[session.path]
    if entry.lost:  # the user vouches for the log as it is
        entry.lost = 0
        scanner.index.put(LOGS, {session.path: entry})
    digest = files.hash_of(path) if earlier else None
    for backup in earlier:
        try:
            if backup.files[0].sha256 == digest and backups.verified(backup, backup.files[0]):
                return backup
        except RefusedError:
            continue
    backup = backups.draft("checkpoint", session.id)
    with backups.creating(backup) as folder:
        backup.files = [saved := backups.save(path, folder, 0)]
        # A live log may have been poisoned since it was checked.
        grown = entry.stamp is None or entry.stamp.size != saved.size
        if grown and any(map(scanner.assessor.is_fault, check_file(str(folder / saved.stored)).findings)):
            raise RefusedError("it broke while it was being copied")
    audit.append(state, audit.Record("checkpoint", "done", "copied", session=session.id, backup=backup.id))
    return backup
