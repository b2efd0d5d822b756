"""The jobs that `restore` and `undo` call for."""

import functools
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from dshwatch.api.remembered import session_named
from dshwatch.errors import RefusedError, UsageError
from dshwatch.history import undoing
from dshwatch.history.audit import Brief
from dshwatch.history.backups import Backups
from dshwatch.history.copies import Copies, earlier_files
from dshwatch.history.losses import Losses
from dshwatch.history.manifest import CHECKPOINT, Backup
from dshwatch.history.timeline import timeline
from dshwatch.home.layout import Folder
from dshwatch.jobs import choice
from dshwatch.jobs.consent import UNSEEN
from dshwatch.jobs.intents import GoingBack, Job, Reclaim, Restore, RestoreAll, Undo
from dshwatch.scan.scanner import Progress, Scanner
from dshwatch.scratch import scratch_folder
from dshwatch.settings import Settings
lazy from dshwatch.jobs.executor import rehearse
lazy from dshwatch.jobs.kinds.restore_all import missing_files


def _with_consent(settings: Settings, jobs: list[GoingBack]) -> list[Job]:
    """Record what each forced job would discard now, which is all that the user agrees to."""
    if forced := [job for job in jobs if job.force]:
        trials: list[Job] = [structs.replace(job, seen=UNSEEN) for job in forced]
        for job, (_, work, _) in zip(forced, rehearse(settings, trials), strict=True):
            job.seen = work.discards
    return list(jobs)


class _Restorable:
    """The sessions that are in the home, and those of which only copies are left."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.scanner, self.copies = settings, Scanner(settings), Copies(settings)
        self.folders: dict[str, Folder] = {}
        for folder in self.scanner.listing.folders.values():
            self.folders.setdefault(folder.id, folder)
        self.mirrored = self.copies.mirror.missing(self.scanner.listing)
        self.catalogue, self.losses = self.copies.backups.catalogue(), Losses(settings.state)
        for backup in self.catalogue.backups:  # a folder may not be named for the session in it
            for saved in backup.logs().get(backup.session, []) if backup.session else ():
                found = self.scanner.listing.folders.get(os.path.dirname(saved.path))
                if found and backup.session:
                    self.folders.setdefault(backup.session, found)

    def _named_copy(self, session_id: str, wanted: str) -> str:
        folder = self.folders.get(session_id)
        copies = [*self.copies.of(session_id), *(earlier_files(folder) if folder else ())]
        ids = {copy.id for copy in copies if copy.id.startswith(wanted)}
        if wanted in ids or len(ids) == 1:
            return wanted if wanted in ids else ids.pop()
        if ids:
            raise UsageError(f"{len(ids)} copies match {wanted}; see `dshwatch backups list`")
        backup = self.copies.backups.get(wanted)
        self._refuse_elsewhere(session_id)
        raise UsageError(f"backup {backup.id} holds no log of {session_id}")

    def _refuse_elsewhere(self, session_id: str) -> None:
        for backup, _ in self.catalogue.logs.get(session_id, []):
            if not self.copies.is_from_here(backup):
                root = self.copies.backups.places.home_of(backup.roots).sessions
                raise UsageError(f"the copies of {session_id} are from {root}; name that with --sessions")

    def default_copy(self, session_id: str, as_new: bool, scratch: Path) -> str | None:
        folder, loss = self.folders.get(session_id), self.losses.all().get(session_id)
        if folder is None:
            opened = choice.for_deleted(self.copies, session_id, loss, scratch)
            return opened[0].id if opened else None
        copy = choice.for_loss(self.copies, session_id, folder, loss, scratch) if loss else None
        if as_new:
            copy = copy or choice.for_as_new(self.copies, session_id, folder, bool(loss), scratch)
        elif not loss:
            return choice.for_present(self.copies, session_id, folder, self.settings.state, scratch)
        return copy.id if copy else None

    def choose(self, session_id: str, wanted: str | None, as_new: bool) -> str:
        if wanted:
            return self._named_copy(session_id, wanted)
        with scratch_folder(self.settings.state) as scratch:
            if found := self.default_copy(session_id, as_new, scratch):
                return found
        self._refuse_elsewhere(session_id)
        folder = self.folders.get(session_id)
        beside = folder and not as_new and earlier_files(folder)
        other_way = "; --as-new makes a session of the older file beside its log" if beside else ""
        if folder is None:
            raise RefusedError(f"every copy of {session_id} is damaged")
        if session_id in self.losses.all():
            raise RefusedError(
                f"no copy holds what {session_id} lost{other_way}; `dshwatch dismiss` accepts the loss"
            )
        nothing = f"no loss of {session_id} is known, and there is no backup of it to go back to{other_way}"
        raise UsageError("; ".join([nothing, *(one.complaint for one in self.catalogue.damaged)]))

    def job(self, session_id: str, source: str, force: bool, as_new: bool) -> Restore:
        if folder := self.folders.get(session_id):
            target = folder.path
        else:
            place = next((copy.place for copy in self.copies.of(session_id) if copy.id == source), "")
            target = os.path.dirname(self.settings.home.sessions / place)
        new_id = f"session-{uuid.uuid4()}" if as_new else ""
        return Restore(
            target=target, session=session_id, source=source, force=force, deleted=not folder, new_id=new_id
        )

    def deleted_subagents(self, session_id: str) -> Iterator[str]:
        below: dict[str | None, list[str]] = {}
        for one in self.copies.mirror.deleted(self.scanner.listing):
            below.setdefault(one.parent, []).extend([one.id] * one.subagent)
        parents = [session_id]
        for parent in parents:
            children = [one for one in below.pop(parent, []) if one != session_id]
            parents += children
            yield from children

    def deleted(self) -> list[str]:
        """Those that a job of ours took away, or whose loss the user has accepted, are not missing."""
        by_id = {backup.id: backup for backup in self.catalogue.backups}
        written = functools.cache(lambda backup_id: by_id[backup_id].written_sessions())

        def was_lost(session_id: str) -> bool:
            for backup, saved in self.catalogue.logs[session_id]:
                if not self.copies.is_from_here(backup):
                    continue
                if (undone := by_id.get(backup.reverses or "")) and undone.reason in choice.RESTORES:
                    return undone.session in (None, session_id)  # else it was made by --as-new
                return backup.reason == CHECKPOINT or bool(saved.after) or session_id in written(backup.id)
            return False

        saved = filter(was_lost, self.catalogue.logs.keys() - self.folders.keys() - self.mirrored.keys())
        return sorted(one for one in (*self.mirrored, *saved) if not self.copies.is_dismissed(one))


def restore(
    settings: Settings, name: str, backup: str | None = None, force: bool = False, as_new: bool = False
) -> list[Job]:
    """A deleted session brings its deleted subagents with it."""
    settings.require_known()
    home = _Restorable(settings)
    session_id = session_named(name, home.scanner.listing, home.copies)
    if folder := home.folders.get(session_id):
        home.scanner.refresh([folder])  # which notices a loss
    jobs: list[GoingBack] = [home.job(session_id, home.choose(session_id, backup, as_new), force, as_new)]
    with scratch_folder(settings.state) as scratch:
        for child in () if folder or as_new else home.deleted_subagents(session_id):
            if source := home.default_copy(child, False, scratch):
                jobs.append(home.job(child, source, False, False))
    return _with_consent(settings, jobs)


def restore_all(
    settings: Settings, force: bool = False, as_new: bool = False, progress: Progress | None = None
) -> list[Job]:
    """One job for all that was deleted, and one for each session that was cut, to which the options apply."""
    settings.require_known()
    home = _Restorable(settings)
    home.scanner.refresh(None, progress)
    deleted = home.deleted()
    if not deleted:
        settings.require_home()
        if trouble := home.copies.mirror.trouble:
            raise RefusedError(f"what was deleted cannot be told: {trouble}")
    missing = deleted or missing_files(settings.home, home.copies.mirror, home.folders)
    cut: list[GoingBack] = []
    for session_id in sorted(home.losses.all().keys() & home.folders.keys()):
        with scratch_folder(settings.state) as scratch:
            cut.append(
                home.job(session_id, home.default_copy(session_id, as_new, scratch) or "", force, as_new)
            )
    return [*([RestoreAll(sessions=deleted)] if missing else []), *_with_consent(settings, cut)]


def _undo_job(deed: Brief, backup: Backup | None, force: bool) -> Undo:
    job = Undo(session=deed.session, source=deed.backup or "", force=force)
    if backup:
        job.roots = backup.roots
        logs = [one for one in backup.files if one.is_log] if backup.session else []
        own = next((one for one in logs if one.folder_id == backup.session), logs[0] if logs else None)
        job.target = os.path.dirname(own.path) if own else job.target
    if deed.action == Reclaim().kind:
        job.target = Reclaim().target
    return job


def undo(settings: Settings, number: int | None = None, force: bool = False) -> list[Job]:
    """Of one job, or of what is left of the last run. Asked again, it steps further back."""
    settings.require_known()
    past, catalogue = timeline(settings.state), Backups(settings).catalogue()
    deeds = (
        undoing.of_last_run(past, catalogue) if number is None else undoing.of_job(past, catalogue, number)
    )
    by_id = {backup.id: backup for backup in catalogue.backups}
    return _with_consent(settings, [_undo_job(deed, by_id.get(deed.backup or ""), force) for deed in deeds])
