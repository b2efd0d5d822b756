"""Which copy of a session to go back to, when the user names none."""

import os
from collections.abc import Iterator
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.history.copies import MIRROR, Copies, earlier_files
from dshwatch.history.copy import Copy
from dshwatch.history.losses import Loss
from dshwatch.history.manifest import CHECKPOINT
from dshwatch.history.timeline import timeline
from dshwatch.home.layout import Folder, generation
from dshwatch.logs.compare import work_beyond
from dshwatch.logs.follow import check_file

Opened = tuple[Copy, Path]


def _intact(copies: list[Copy], scratch: Path) -> Iterator[Opened]:
    for copy in copies:
        try:
            yield copy, copy.extract(scratch)
        except RefusedError:
            continue


def _is_whole(path: Path) -> bool:
    return not any(finding.problem.content_gone for finding in check_file(str(path)).faults)


def for_deleted(copies: Copies, session_id: str, loss: Loss | None, scratch: Path) -> Opened | None:
    """The newest copy, unless it was made of a log that had been cut or spoilt, and an older one has more."""
    last = max((generation(copy.place) for copy in copies.mirror.last_files(session_id)), default=0)
    ranked = sorted(copies.of(session_id), key=lambda copy: generation(copy.place) < last)
    best: Opened | None = None
    for copy, path in _intact(ranked, scratch):
        if best is None or (
            work_beyond(str(path), str(best[1])) and not work_beyond(str(best[1]), str(path))
        ):
            best = copy, path
        if best[0].kind in (MIRROR, CHECKPOINT) and loss is None:
            break
    return best


def for_loss(copies: Copies, session_id: str, folder: Folder, loss: Loss, scratch: Path) -> Copy | None:
    """The copy that holds most of what was lost, and of equals the newest."""
    best, most = None, (0, False)
    ranked = sorted(copies.of(session_id), key=lambda copy: copy.id != loss.copy)
    for copy, path in _intact(ranked, scratch):
        if copy.id == loss.copy:
            return copy
        from_before = copy.time <= loss.time and check_file(str(path)).events >= loss.events
        if (held := (work_beyond(str(path), folder.log), from_before)) > most:
            best, most = copy, held
    return best


def for_present(copies: Copies, session_id: str, folder: Folder, state: Path, scratch: Path) -> str | None:
    """With no loss known: the log from before our last change, unless a newer copy holds what it lacks."""
    catalogue = copies.backups.catalogue()
    changes = {
        backup.id
        for backup, _ in catalogue.logs.get(session_id, [])
        if backup.session == session_id and backup.job and backup.applied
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


def for_as_new(copies: Copies, session_id: str, folder: Folder, scratch: Path) -> Copy | None:
    """The copy that holds most of what the log lacks, which may be an older file beside it."""
    opened = list(_intact([*copies.of(session_id), *earlier_files(folder)], scratch))

    def worth(one: Opened) -> tuple[int, bool]:
        path = one[1]
        return work_beyond(str(path), folder.log), os.path.getsize(path) > 0 and not check_file(
            str(path)
        ).faults

    return max(opened, key=worth)[0] if opened else None
