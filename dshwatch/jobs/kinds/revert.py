"""Prepares a return to a backup: of one log, or of all that a job changed."""

import os
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.history.backups import Backups
from dshwatch.home.layout import Listing, generation, read_folder
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import reset_record
from dshwatch.jobs.queue import Job
from dshwatch.jobs.work import GoneError, Work, locate
from dshwatch.logs.compare import has_newer_turns
from dshwatch.platform import files
from dshwatch.platform.files import stamp_of
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural

_FORCE = "--force does it all the same, and backs up what it replaces"


def _change(path: Path, content: Path | None, mode: int | None = None, companion: bool = False) -> Change:
    return Change(path, content, stamp_of(path), mode, companion)


def _put_log_back(path: Path, content: Path, mode: int, force: bool, untouched: bool) -> list[Change]:
    """Later generations must go too, or the harness would never read it."""
    folder = read_folder(str(path.parent), Listing())
    if folder is None and not force:
        raise GoneError("the session has been deleted; --force brings it back")
    later = (
        [path.with_name(name) for name in folder.names if generation(name) > generation(path.name)]
        if folder
        else []
    )
    if any(generation(one.name) > NEWEST_FORMAT for one in later):
        raise RefusedError("the session is now in a format newer than dshwatch knows, which is never touched")
    if folder and not force and (later or not untouched) and has_newer_turns(folder.log, str(content)):
        raise RefusedError(f"that would discard newer turns; {_FORCE}")
    return [_change(path, content, mode), *(_change(one, None) for one in later)]


def prepare_restore(job: Job, scanner: Scanner, scratch: Path) -> Work:
    backups = Backups(scanner.settings.state)
    backup, session_id = backups.get(job.source), job.session or ""
    if (saved := backup.log_of(session_id)) is None:
        raise RefusedError(f"backup {backup.id} holds no log of this session")
    try:
        path = Path(locate(job, scanner).path, os.path.basename(saved.path))
    except GoneError:
        path = Path(saved.path)
    now = files.hash_of(path)
    changes = _put_log_back(
        path, backups.content(backup, saved, scratch), saved.mode, job.force, now == saved.after is not None
    )
    if now == saved.sha256 and len(changes) == 1:
        return Work("the log already has those bytes")
    record = [
        one
        for one in backup.files
        if one.sha256 and one.companion and Path(one.path) == scanner.home.record(session_id)
    ]
    cached = [
        _change(Path(one.path), backups.content(backup, one, scratch), one.mode, True) for one in record
    ]
    return Work(
        f"from backup {backup.id}",
        changes,
        companions=lambda: cached or reset_record(scanner.home, session_id),
    )


def prepare_undo(job: Job, scanner: Scanner, scratch: Path) -> Work:
    backups, home = Backups(scanner.settings.state), scanner.home
    backup = backups.get(job.source)
    changes: list[Change] = []
    skipped = 0
    for saved in reversed(backup.files):
        path = Path(saved.path)
        now = files.hash_of(path)
        if now == saved.sha256:
            continue
        untouched = now == saved.after
        stale_record = saved.companion and path != home.workspaces  # its seqs go with the log
        if not untouched and not stale_record and (saved.companion or backup.reason == "reclaim"):
            skipped += 1  # the harness has written it anew
            continue
        content = backups.content(backup, saved, scratch) if saved.sha256 else None
        if content and saved.after and generation(saved.path) >= 0:
            changes += _put_log_back(path, content, saved.mode, job.force, untouched)
            continue
        folder = (
            read_folder(str(path.parent), Listing()) if saved.after and generation(saved.path) >= 0 else None
        )
        migrated = folder and folder.log not in (one.path for one in backup.files)
        if (migrated or not (untouched or stale_record)) and not job.force:
            raise RefusedError(f"{path} has changed since; {_FORCE}")
        changes.append(_change(path, content, saved.mode if content else None, saved.companion))
    unique = list({change.path: change for change in changes}.values())
    unique.sort(key=lambda change: (not change.companion, change.content is None))
    message = (
        f"reverses job {backup.job} ({backup.reason})" if unique else f"job {backup.job} is undone already"
    )
    return Work(
        message + (f", but for {plural(skipped, 'file')} that the harness has rewritten" if skipped else ""),
        unique,
    )
