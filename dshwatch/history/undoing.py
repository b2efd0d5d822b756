"""Which backups an `undo` returns to."""

import heapq

from msgspec import structs

from dshwatch.errors import RefusedError, UsageError
from dshwatch.history.audit import Brief
from dshwatch.history.backups import Catalogue
from dshwatch.history.manifest import Backup
from dshwatch.history.timeline import Timeline, undone

_UNDO = "undo"
_BY_NUMBER = "`dshwatch undo JOB` reverses another job, and `dshwatch audit` lists them"


def _effects(backup: Backup, reverse: bool = False) -> set[tuple[str, str | None]]:
    return {(one.path, one.before if reverse else one.after) for one in backup.files if not one.companion}


def _deeds(past: Timeline, catalogue: Catalogue) -> list[Brief]:
    """The audit record gives the order, and knows of backups that are gone. Manifests fill its gaps."""
    by_id, audited = {one.id: one for one in catalogue.backups}, {deed.backup for deed in past.deeds}
    unaudited = [
        Brief(one.reason, "done", "", one.job, one.session, one.id, one.time, one.run, one.reverses)
        for one in catalogue.backups
        if one.job and one.applied and one.id not in audited
    ]
    deeds: list[Brief] = []
    writers: dict[tuple[str, str | None], str] = {}
    for deed in heapq.merge(past.deeds, unaudited, key=lambda deed: (deed.backup or "")[:15]):
        if (backup := by_id.get(deed.backup or "")) and backup.version == 1:
            # Format 1 did not say what an undo reversed: it is the last job that left what the undo found.
            found = (writers.get(effect) for effect in _effects(backup, reverse=True))
            reverses = next(filter(None, found), None) if deed.action == _UNDO else None
            deed = structs.replace(deed, run=backup.run, reverses=deed.reverses or reverses)
            writers |= dict.fromkeys(_effects(backup), backup.id)
        deeds.append(deed)
    return deeds


def of_job(past: Timeline, catalogue: Catalogue, number: int) -> list[Brief]:
    if deeds := [deed for deed in _deeds(past, catalogue) if deed.job == number and deed.backup]:
        return deeds[-1:]
    complaints = [damaged.complaint for damaged in catalogue.damaged]
    raise UsageError("; ".join([f"job {number} left no backup to return to", *complaints]))


def of_last_run(past: Timeline, catalogue: Catalogue) -> list[Brief]:
    """What is still in force of the last run that changed anything, newest first. Undos are passed over."""
    deeds = _deeds(past, catalogue)
    reversed_already = undone(deeds)
    kept = {one.id for one in catalogue.backups} | {one.folder.name for one in catalogue.damaged}
    runs: dict[str, list[Brief]] = {}
    for deed in reversed(deeds):
        if deed.backup and deed.action != _UNDO:
            runs.setdefault(deed.run or deed.backup, []).append(deed)
    recorded = {backup for backup, _ in past.endings}
    unknown = [one for one in catalogue.damaged if one.folder.name not in recorded]
    for run in runs.values():
        in_force = [deed for deed in run if deed.backup not in reversed_already]
        if later := [one for one in unknown if one.folder.name[:15] >= (run[0].backup or "")[:15]]:
            raise RefusedError(f"{later[0].complaint}. It may be of the last run; {_BY_NUMBER}")
        if possible := [deed for deed in in_force if deed.backup in kept]:
            return possible
        if len(in_force) == len(run):
            raise RefusedError(
                f"the backup of job {run[0].job}, the last one, has been deleted; {_BY_NUMBER}"
            )
    complaint = f"every job has been undone; {_BY_NUMBER}" if runs else "no job has changed anything"
    raise UsageError("; ".join([complaint, *(one.complaint for one in unknown)]))
