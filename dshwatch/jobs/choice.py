"""Which copy of a session to go back to, when the user names none."""

from collections.abc import Iterator
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.history.copies import EARLIER_FILE, MIRROR, Copies, earlier_files
from dshwatch.history.copy import Copy
from dshwatch.history.losses import Loss
from dshwatch.history.manifest import CHECKPOINT, Backup
from dshwatch.history.timeline import timeline
from dshwatch.home.layout import Folder, generation
from dshwatch.jobs.intents import Restore, RestoreAll
from dshwatch.logs.compare import work_beyond, work_in
from dshwatch.logs.follow import check_file

Opened = tuple[Copy, Path]
RESTORES = (Restore().kind, RestoreAll().kind)


def _intact(copies: list[Copy], scratch: Path) -> Iterator[Opened]:
    for copy in copies:
        try:
            yield copy, copy.extract(scratch)
        except RefusedError:
            continue


def _is_whole(path: Path) -> bool:
    return not check_file(str(path)).content_gone


def for_deleted(copies: Copies, session_id: str, loss: Loss | None, scratch: Path) -> Opened | None:
    """The newest copy, unless it was made of a log that had been cut or spoilt, and an older one has more."""
    last = max((generation(copy.place) for copy in copies.mirror.last_files(session_id)), default=0)
    ranked = sorted(copies.of(session_id), key=lambda copy: generation(copy.place) < last)
    if not (best := next(_intact(ranked, scratch), None)):
        return None
    if not (rivals := ranked[ranked.index(best[0]) + 1 :]):
        return best
    alike = [copy for copy in rivals if generation(copy.place) >= generation(best[0].place)]
    trusted = loss is None and not copies.mirror.last_may_be_cut(session_id)
    if best[0].kind in (MIRROR, CHECKPOINT) and trusted and (not alike or _is_whole(best[1])):
        return best
    for copy, path in _intact(rivals, scratch):
        if not work_beyond(str(best[1]), str(path)) and (
            work_beyond(str(path), str(best[1])) or (not _is_whole(best[1]) and _is_whole(path))
        ):
            best = copy, path
            if copy.kind in (MIRROR, CHECKPOINT) and trusted and _is_whole(path):
                break
    return best


def for_loss(copies: Copies, session_id: str, folder: Folder, loss: Loss, scratch: Path) -> Copy | None:
    """The copy that holds most of what was lost, and of equals the newest.

    An older file beside the log counts only if it has all that is left in the log.
    """
    best, most = None, (0, False)
    ranked = sorted(copies.of(session_id), key=lambda copy: copy.id != loss.copy)
    older = _intact(earlier_files(folder), scratch)
    ranked += (copy for copy, path in older if not work_beyond(folder.log, str(path)))
    for copy, path in _intact(ranked, scratch):
        if copy.id == loss.copy:
            return copy
        from_before = (
            copy.kind != EARLIER_FILE
            and copy.time <= loss.time
            and check_file(str(path)).events >= loss.events
        )
        if (held := (work_beyond(str(path), folder.log), from_before)) > most:
            best, most = copy, held
    return best


def _brought_back(backup: Backup, session_id: str) -> bool:
    """Then there is no log from before that job, and asking for the same again must not step further back."""
    added = (one.folder_id for one in backup.files if one.is_log and one.before is None)
    return backup.applied and backup.reason in RESTORES and session_id in added


def for_present(copies: Copies, session_id: str, folder: Folder, state: Path, scratch: Path) -> str | None:
    """With no loss known: the log from before our last change, unless a newer copy holds what it lacks."""
    catalogue = copies.backups.catalogue()
    returned = max((one.id for one in catalogue.backups if _brought_back(one, session_id)), default="")
    changes = {
        backup.id
        for backup, _ in catalogue.logs.get(session_id, [])
        if backup.session == session_id and backup.job and backup.applied and backup.id >= returned
    }
    deeds = [deed for deed in timeline(state).by_session.get(session_id, []) if deed.backup]
    for damaged in catalogue.damaged:
        if deeds and deeds[-1].backup == damaged.folder.name:
            raise RefusedError(f"{damaged.complaint}. --backup names another copy")
    every = copies.of(session_id)
    for copy in every:
        if copy.id in changes:
            return copy.id
        if any(work_beyond(str(path), folder.log) for _, path in _intact([copy], scratch)):
            return copy.id
    checkpoints = [copy for copy in every if copy.kind == CHECKPOINT]
    if checkpoints or _is_whole(Path(folder.log)):
        return checkpoints[0].id if checkpoints else None
    return next((copy.id for copy, path in _intact(every, scratch) if _is_whole(path)), None)


def for_as_new(copies: Copies, session_id: str, folder: Folder, lost: bool, scratch: Path) -> Copy | None:
    """The copy that holds most of what the log lacks, which may be an older file beside it."""
    worth = [
        (work_beyond(str(path), folder.log), not check_file(str(path)).faults, copy)
        for copy, path in _intact([*copies.of(session_id), *earlier_files(folder)], scratch)
        if work_in(str(path))
    ]
    best = max(worth, key=lambda one: one[:2], default=None)
    return best[2] if best and (best[0] or not lost) else None
