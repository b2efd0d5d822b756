"""Prepares the return of deleted sessions, attachments and `workspace.json`, as one change set."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.history.copies import Copies
from dshwatch.history.losses import Loss, Losses
from dshwatch.history.mirror import Mirror
from dshwatch.home.layout import Home
from dshwatch.jobs import choice
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import mend_workspaces, reset_records
from dshwatch.jobs.intents import RestoreAll
from dshwatch.jobs.kinds.restore import deleted_logs, still_lost
from dshwatch.jobs.putting_back import Fitted, missing_attachments
from dshwatch.jobs.work import Work
from dshwatch.platform import files
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural

_NAMED = 5


def missing_files(home: Home, mirror: Mirror, session_ids: Iterable[str]) -> dict[Path, Change | None]:
    """What the mirror has beside logs and the home lacks, with None where the mirror's copy is damaged."""
    found: dict[Path, Change | None] = {}
    for session_id in session_ids if files.exists(mirror.folder) else ():
        found |= missing_attachments(mirror, session_id)
    if not os.path.lexists(home.workspaces) and (data := mirror.workspaces()):
        found[home.workspaces] = Change(home.workspaces, data, None)
    return found


def prepare(job: RestoreAll, scanner: Scanner, scratch: Path, advance: Callable[[float], None]) -> Work:
    scanner = Scanner(scanner.settings, scanner.index)
    home, copies, losses = scanner.home, Copies(scanner.settings), Losses(scanner.settings.state).all()
    present = {folder.id for folder in scanner.listing.folders.values()}
    back: dict[str, list[Fitted]] = {}
    failures: list[str] = []
    lost: list[Loss] = []
    for number, session_id in enumerate(one for one in job.sessions if one not in present):
        advance(number / len(job.sessions))
        try:
            own = scratch / str(number)
            if not (chosen := choice.for_deleted(copies, session_id, losses.get(session_id), own)):
                raise RefusedError("no intact copy of it is left")
            back[session_id] = deleted_logs(scanner, copies, *chosen, own)
            lost += still_lost(home, copies.mirror, chosen[0], back[session_id][0])
        except RefusedError as error:
            failures.append(f"{session_id}: {error}")
    others = missing_files(home, copies.mirror, [*present, *back])
    failures += [f"{path}: its copy is damaged" for path, change in others.items() if not change]
    changes = [change for change in others.values() if change]
    parts = [plural(len(back), "session")] * bool(back)
    attachments = sum(change.path != home.workspaces for change in changes)
    parts += [plural(attachments, "attachment")] * bool(attachments)
    parts += ["the sidebar's workspaces"] * (home.workspaces in others)
    said = [f"brings back {', '.join(parts)}"] * bool(parts)
    said += [f"{len({loss.session for loss in lost})} of them had more than that copy"] * bool(lost)
    said += [f"cannot bring back {one}" for one in failures[:_NAMED]]
    said += [f"nor {len(failures) - _NAMED} more"] * (len(failures) > _NAMED)

    def companions() -> list[Change]:
        headers = [logs[0].header for logs in back.values()]
        sidebar = mend_workspaces(home, headers, copies.mirror.earlier_workspaces())
        return reset_records(home, list(back)) + sidebar

    return Work(
        "; ".join(said) or "nothing is missing any more",
        changes + [log.change() for logs in back.values() for log in logs],
        companions=companions,
        losses=lost,
        details=failures[_NAMED:],
        incomplete=bool(failures),
    )
