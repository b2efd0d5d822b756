"""Prepares the return of one session from a copy: in its own place, or as a session of its own."""

import contextlib
import os
from pathlib import Path

from msgspec import structs

from dshwatch.errors import RefusedError
from dshwatch.history.copies import EARLIER_FILE, MIRROR, Copies
from dshwatch.history.copy import Copy
from dshwatch.history.losses import Loss, Losses
from dshwatch.history.manifest import CHECKPOINT, Backup, Saved
from dshwatch.history.mirror import Mirror
from dshwatch.home.layout import Folder, Home, generation
from dshwatch.jobs.candidate import samples_of
from dshwatch.jobs.changeset import Change, as_before
from dshwatch.jobs.companions import mend_workspaces, reset_record
from dshwatch.jobs.consent import Consent
from dshwatch.jobs.intents import Repair, Restore
from dshwatch.jobs.putting_back import Fitted, fit, missing_attachments, moves_since, replace_log, work_since
from dshwatch.jobs.work import GoneError, Work, find_folder
from dshwatch.logs.compare import work_beyond
from dshwatch.logs.follow import check_file
from dshwatch.platform import files
from dshwatch.scan.scanner import Scanner
from dshwatch.scan.witnesses import record_ahead
from dshwatch.text import local_time, plural

_GOING_BACK = ("restore", "undo")


def describe(copy: Copy) -> str:
    if copy.kind == EARLIER_FILE:
        return f"the older file {copy.id} beside its log"
    if copy.kind == MIRROR:
        return f"the mirror's copy of {local_time(copy.time)} ({copy.id})"
    return f"{CHECKPOINT if copy.kind == CHECKPOINT else 'backup'} {copy.id}"


def deleted_logs(scanner: Scanner, copies: Copies, copy: Copy, content: Path, scratch: Path) -> list[Fitted]:
    """The log of a deleted session, and after it the older files that lay beside it."""

    def fitted(one: Copy, path: Path) -> Fitted:
        return fit(scanner, path, one.place, moves_since(scanner.settings.state, one), scratch)

    logs = [fitted(copy, content)]
    for older in copies.mirror.last_files(copy.session):
        if generation(older.place) < generation(copy.place):
            try:
                logs.append(fitted(older, older.extract(scratch)))
            except RefusedError:
                continue  # the harness reads only the newest file
            logs[-1].path = logs[0].path.with_name(logs[-1].path.name)
    if any(os.path.lexists(log.path) for log in logs):
        raise RefusedError(f"another log lies in {logs[0].path.parent}, where it belongs")
    return logs


def still_lost(home: Home, mirror: Mirror, copy: Copy, log: Fitted) -> list[Loss]:
    """What a deleted session had had beyond the copy that it comes back from, and nobody has been told of."""
    return _in_other_versions(mirror, copy, log) or _by_record(home, copy, log)


def _in_other_versions(mirror: Mirror, copy: Copy, log: Fitted) -> list[Loss]:
    losses = []
    for version in (one for one in mirror.uncompared(copy.session) if one.name == log.path.name):
        with contextlib.suppress(RefusedError), mirror.extracted(version) as other:
            if work_beyond(other, str(log.content)):
                had = check_file(other)
                left = min(check_file(str(log.content)).events, had.events - 1)
                loss = Loss(session=copy.session, format=had.format, events=had.events, left=left)
                loss.size, loss.anchor, loss.copy = version.size, version.anchor, version.copy_id
                losses.append(loss)
    return losses


def _by_record(home: Home, copy: Copy, log: Fitted) -> list[Loss]:
    """Its cache record tells if it had gone on after the copy was made."""
    record = home.record(copy.session)
    if copy.kind not in (MIRROR, CHECKPOINT) or not record or not files.is_file(record):
        return []
    outcome = check_file(str(log.content))
    if not (ahead := record_ahead(home, outcome)):
        return []
    return [Loss(session=copy.session, format=outcome.format, events=ahead[0], left=outcome.events)]


def _lacks(losses: list[Loss]) -> str:
    return "".join(f"; it had {loss.missing} more, which this copy lacks" for loss in losses)


class _Restoring:
    def __init__(self, job: Restore, scanner: Scanner, scratch: Path) -> None:
        self.job, self.scanner, self.scratch = job, scanner, scratch
        self.session_id, self.copies = job.session or "", Copies(scanner.settings)
        self.folder = find_folder(scanner, job.target, self.session_id)
        if not self.folder and not (job.deleted or job.force or job.new_id):
            raise GoneError("it has been deleted since this was queued; ask again to bring it back")
        if not job.source:
            raise RefusedError("no copy holds what it lost; `dshwatch dismiss` accepts the loss")
        if not (copy := self.copies.get(self.session_id, job.source, self.folder)):
            raise RefusedError(f"the copy {job.source} is no longer there; see `dshwatch backups list`")
        self.copy, self.content = copy, copy.extract(scratch)
        self.moves = moves_since(scanner.settings.state, copy)

    def _work(self, logs: list[Change], fitted: Fitted, record: list[Change] | None = None) -> Work:
        home, outcome = self.scanner.home, check_file(str(fitted.content))
        attachments = missing_attachments(self.copies.mirror, self.session_id)
        files_back = [change for change in attachments.values() if change]
        written = self.job.new_id or self.session_id

        def companions() -> list[Change]:
            sidebar = mend_workspaces(home, [outcome], self.copies.mirror.earlier_workspaces())
            return (record or reset_record(home, written)) + sidebar

        message = f"brings back {plural(outcome.events, 'event')} from {describe(self.copy)}"
        work = Work(message, files_back + logs)
        work.companions, work.events = companions, None if self.job.new_id else outcome.events
        if any(map(self.scanner.assessor.is_fault, outcome.findings)):
            work.message += f"; that copy has a fault, which `dshwatch show {written}` explains"
        work.samples = [] if fitted.exact else samples_of(fitted.content, outcome)
        if loss := Losses(self.scanner.settings.state).all().get(self.session_id):
            self._settle(loss, work, outcome.events if fitted.exact else check_file(str(self.content)).events)
        return work

    def _settle(self, loss: Loss, work: Work, events: int) -> None:
        """The session may have gone on after the copy was made, and that part stays lost."""
        if generation(self.copy.place) != loss.format:
            return
        if self.copy.id == loss.copy or (events >= loss.events and self.copy.time <= loss.time):
            work.ends_losses = [loss]
        if work.ends_losses and events < loss.events:
            work.losses = [structs.replace(loss, number=0, left=events, copy="", told=True)]
            work.message += _lacks(work.losses)

    def as_new(self) -> Work:
        job = self.job
        fitted = fit(
            self.scanner,
            self.content,
            self.copy.place,
            self.moves,
            self.scratch,
            folder=self.folder,
            new_id=job.new_id,
        )
        if work_beyond(str(self.content), str(fitted.content)):
            raise RefusedError("the new session would lack some of the copy's messages")
        if find_folder(self.scanner, str(fitted.path.parent), job.new_id):
            return Work(f"{job.new_id} is there already")
        return self._work([fitted.change()], fitted)

    def deleted(self) -> Work:
        logs = deleted_logs(self.scanner, self.copies, self.copy, self.content, self.scratch)
        work = self._work([log.change() for log in logs], logs[0])
        if not work.losses:
            work.losses = still_lost(self.scanner.home, self.copies.mirror, self.copy, logs[0])
            work.message += _lacks(work.losses)
        return work

    def _made_from_it(self) -> tuple[Backup, Saved] | None:
        if self.copy.kind in (MIRROR, EARLIER_FILE):
            return None
        backup = self.copies.backups.get(self.copy.id)
        return backup, backup.logs()[self.session_id][0]

    def _job_brought_messages_back(self) -> bool:
        """That which the copy is from before. They are not ours to take away again unasked."""
        if self.copy.kind != Repair().kind:
            return self.copy.kind in _GOING_BACK
        outcome = check_file(str(self.content))
        return not outcome.events or outcome.content_gone

    def in_place(self, folder: Folder) -> Work:
        fitted = fit(self.scanner, self.content, self.copy.place, self.moves, self.scratch, folder=folder)
        if str(fitted.path) == folder.log and files.hash_of(fitted.path) == files.hash_of(fitted.content):
            return Work("the log already has those bytes")
        made, consent = self._made_from_it(), Consent(self.job)
        since = made[1] if made and not self._job_brought_messages_back() else None
        newer = work_since(folder.log, self.content, since, self.scratch)
        other_way = "--as-new keeps both, by making the copy a session of its own, and "
        logs = replace_log(fitted.change(made[1].mode if made else None), folder, consent, newer, other_way)
        record = [
            as_before(self.copies.backups, made[0], saved, self.scratch)
            for saved in (made[0].files if made and fitted.exact else ())
            if made and saved.sha256 and Path(saved.path) == self.scanner.home.record(self.session_id)
        ]
        work = self._work([one for one in logs if one.content != one.path], fitted, record)
        if self.copy.kind == EARLIER_FILE:
            work.message += ", which the harness will migrate again; any later turns are gone"
        work.discards = consent.discards
        return work


def prepare(job: Restore, scanner: Scanner, scratch: Path) -> Work:
    restoring = _Restoring(job, scanner, scratch)
    if job.new_id:
        return restoring.as_new()
    return restoring.in_place(restoring.folder) if restoring.folder else restoring.deleted()
