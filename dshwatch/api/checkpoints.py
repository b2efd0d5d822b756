"""Trusted copies of sound logs. Making one only reads the home, so it needs no job."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dshwatch.errors import DshwatchError, RefusedError, explain
from dshwatch.history import audit
from dshwatch.history.backups import Backups, Catalogue
from dshwatch.history.manifest import CHECKPOINT, Backup
from dshwatch.logs.follow import check_file
from dshwatch.platform import files
from dshwatch.scan.report import Session
from dshwatch.scan.scanner import Progress, Scanner


def _same_as_now(backups: Backups, catalogue: Catalogue, session: Session) -> Backup | None:
    earlier = [log for log in catalogue.logs.get(session.id, []) if log[0].reason == CHECKPOINT]
    digest = files.hash_of(Path(session.path)) if earlier else None
    for backup, saved in earlier:
        with contextlib.suppress(RefusedError):
            if (saved.sha256, saved.path) == (digest, session.path) and backups.verified(backup, saved):
                return backup
    return None


def _copy(scanner: Scanner, backups: Backups, session: Session) -> Backup:
    backup, stamp = backups.draft(CHECKPOINT, session.id), scanner.entries[session.path].stamp
    with backups.creating(backup) as folder:
        backup.files = [saved := backups.save(Path(session.path), folder, 0)]
        if not saved.sha256:
            raise RefusedError("its log is a symlink")
        # A live log may have been poisoned since it was checked.
        grown = stamp is None or stamp.size != saved.size
        if grown and any(map(scanner.assessor.is_fault, check_file(str(folder / saved.stored)).findings)):
            raise RefusedError("it broke while it was being copied")
    return backup


def checkpoint(
    scanner: Scanner, sessions: list[Session], progress: Progress | None = None
) -> Iterator[tuple[Session, Backup | str]]:
    """Each session with its checkpoint, which may be an earlier one of the same bytes, or why it has none."""
    backups, records = Backups(scanner.settings), []
    catalogue = backups.catalogue()
    backups.remove_partial()
    try:
        for number, session in enumerate(sessions, 1):
            result: Backup | str | None
            try:
                if session.broken or session.path not in scanner.entries:
                    what = session.severity if session.broken else "not in the home"
                    raise RefusedError(f"it is {what}, and a checkpoint is of a sound session")
                if not (result := _same_as_now(backups, catalogue, session)):
                    result = _copy(scanner, backups, session)
                    records.append(audit.Record(CHECKPOINT, "done", "copied", None, session.id, result.id))
            except (DshwatchError, OSError) as error:
                result = explain(error)
            yield session, result
            if progress:
                progress(number, len(sessions))
    finally:
        if records:
            audit.append(scanner.settings.state, *records)
