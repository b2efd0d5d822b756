"""Lists, compares and clears the copies that we keep, and reads the audit record."""

import time
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from dshwatch.api.remembered import match_id, session_named
from dshwatch.errors import RefusedError, UsageError, explain
from dshwatch.history import audit, manifest
from dshwatch.history.backups import Backups, Damaged
from dshwatch.history.copies import Copies
from dshwatch.history.copy import Copy
from dshwatch.history.foreign import foreign_backups
from dshwatch.history.losses import Losses
from dshwatch.history.manifest import Backup
from dshwatch.history.places import Places
from dshwatch.history.timeline import DISMISS
from dshwatch.home.layout import Listing, walk
from dshwatch.jobs.intents import GoingBack
from dshwatch.jobs.queue import Queue
from dshwatch.logs.compare import Comparison, compare
from dshwatch.scan.scanner import Scanner
from dshwatch.scratch import scratch_folder
from dshwatch.settings import Settings
from dshwatch.text import iso_time, plural

FOREIGN = "foreign"


class Listed(Struct):
    id: str
    session: str | None
    kind: str
    time: str
    bytes: int
    path: str
    """The stored log, or else the folder that holds the copy."""
    job: int | None = None
    deleted: bool = False
    """Its conversation is no longer in the home."""
    sha256: str | None = None


class CopyList(Struct):
    copies: list[Listed]
    complaints: list[str]
    """About backups that cannot be read."""


def _listed(backups: Backups, backup: Backup, session_id: str | None) -> Listed:
    log = next(iter(backup.logs().get(session_id or "", [])), None)
    path = backups.folder(backup) / (log.stored if log else "")
    size = log.size if log and not backup.session else backup.size
    digest = log.sha256 if log else None
    return Listed(backup.id, session_id, backup.kind, backup.time, size, str(path), backup.job, sha256=digest)


def _foreign(settings: Settings) -> list[Listed]:
    found = []
    for session_id, path in foreign_backups(settings.home):
        status, name = path.stat(), path.relative_to(settings.home.root).as_posix()
        found.append(
            Listed(
                name,
                session_id,
                FOREIGN,
                iso_time(status.st_mtime_ns // 1_000_000) or "",
                status.st_size,
                str(path),
            )
        )
    return found


def list_copies(settings: Settings, name: str | None = None, listing: Listing | None = None) -> CopyList:
    """Oldest first. Without a name, the mirror's are listed only for sessions that are deleted or cut."""
    settings.require_known()
    copies, listing = Copies(settings), listing or walk(settings.home.sessions)
    catalogue, foreign = copies.backups.catalogue(), _foreign(settings)
    present, missing = {folder.id for folder in listing.folders.values()}, copies.mirror.missing(listing)
    if name:
        ids = [*present, *missing, *catalogue.logs, *(one.session or "" for one in foreign)]
        session_id = match_id(name, ids) or name
        its = [one for one in catalogue.backups if one.session == session_id or session_id in one.logs()]
        listed = [_listed(copies.backups, backup, session_id) for backup in its]
        foreign, mirrored = [one for one in foreign if one.session == session_id], [session_id]
    else:
        listed = [_listed(copies.backups, backup, backup.session) for backup in catalogue.backups]
        mirrored = sorted({*missing, *Losses(settings.state).all()})
    listed += [
        Listed(copy.id, copy.session, copy.kind, copy.time, copy.size, str(copies.mirror.folder))
        for session_id in mirrored
        for copy in reversed(copies.mirror.copies(session_id))
    ]
    for one in (listed := listed + foreign):
        one.deleted = one.session is not None and one.session not in present
    return CopyList(listed, [damaged.complaint for damaged in catalogue.damaged])


class Difference(Struct, rename="camel", omit_defaults=True):
    backup: str
    kind: str
    verdict: str
    shared: int | None = None
    log_ahead: int | None = None
    backup_ahead: int | None = None
    unit: str | None = None
    damaged: bool = False


def _verdict(found: Comparison, deleted: bool) -> str:
    ahead, behind = plural(found.first_ahead, found.unit), plural(found.second_ahead, found.unit)
    if deleted:
        return f"the log is deleted, and the backup has {behind}"
    if found.first_ahead and found.second_ahead:
        return f"they differ after {found.shared}: the log has {ahead} more, the backup {behind}"
    if found.second_ahead:
        return f"the backup is {behind} ahead"
    return f"the log is {ahead} ahead" if found.first_ahead else "same content"


def _difference(one: Listed, copy: Copy | None, log: str | None, scratch: Path) -> Difference:
    try:
        path = str(copy.extract(scratch)) if copy else one.path
        found = compare(log or path, path)
    except (RefusedError, OSError) as error:
        return Difference(one.id, one.kind, explain(error), damaged=True)
    found = found if log else Comparison(0, 0, found.shared, found.unit)
    counts = found.shared, found.first_ahead, found.second_ahead, found.unit
    return Difference(one.id, one.kind, _verdict(found, deleted=not log), *counts)


def diff(settings: Settings, name: str, only: str | None = None) -> tuple[str, list[Difference]]:
    """The session that a name, or a copy's id, stands for, and how its log differs from each copy."""
    copies, listing = Copies(settings), walk(settings.home.sessions)
    named = [one for one in list_copies(settings, None, listing).copies if one.id == name and one.session]
    chosen = named or list_copies(settings, name, listing).copies
    exact = [one for one in chosen if one.id == only]
    chosen = exact or [one for one in chosen if one.id.startswith(only or "")]
    session_id = chosen[0].session or "" if chosen else ""
    folder = next((one for one in listing.folders.values() if one.id == session_id), None)
    results = []
    with scratch_folder(settings.state) as scratch:
        for one in chosen:
            copy = None if one.kind == FOREIGN else copies.get(session_id, one.id, folder)
            if copy or one.kind == FOREIGN:
                results.append(_difference(one, copy, folder.log if folder else None, scratch))
    if not results:
        raise UsageError(f"no backup of {name} matches; see `dshwatch backups list`")
    return session_id, results


class Clearable(Struct):
    folders: dict[Path, str | None]
    """Each with its session."""
    bytes: int
    kept: int


def clearable(settings: Settings, names: Collection[str] = (), older_than: float | None = None) -> Clearable:
    """By their id or their session's, or else all. Checkpoints and quarantine go only by their own id."""
    settings.require_known()
    backups = Backups(settings)
    catalogue = backups.catalogue()
    ordinary = [
        one for one in catalogue.backups if one.kind not in (manifest.CHECKPOINT, manifest.QUARANTINE)
    ]
    chosen, unreadable = {} if names else {one.id: one for one in ordinary}, []
    ids, sessions = {one.id for one in catalogue.backups}, {one.session or "" for one in catalogue.backups}
    for name in names:
        if name not in ids and (session_id := match_id(name, sessions)):
            chosen |= {one.id: one for one in ordinary if one.session == session_id}
        elif isinstance(found := backups.find(name), Damaged):
            unreadable.append(found.folder)
        else:
            found = backups.get(name)
            chosen[found.id] = found
    if older_than is not None:
        limit = time.time() - older_than
        chosen = {
            key: one for key, one in chosen.items() if datetime.fromisoformat(one.time).timestamp() < limit
        }
    pending = Queue(settings).jobs()
    sources, numbers = (
        {job.source for job in pending if isinstance(job, GoingBack)},
        {job.id for job in pending},
    )
    if needed := [one.id for one in chosen.values() if one.id in sources or one.job in numbers]:
        raise RefusedError(f"a pending job needs backup {needed[0]}; run or cancel it first")
    folders = {backups.folder(one): one.session for one in chosen.values()} | dict.fromkeys(unreadable)
    return Clearable(folders, sum(map(backups.size_on_disk, chosen.values())), len(ids) - len(chosen))


def clear(settings: Settings, chosen: Clearable) -> list[str]:
    Backups(settings).delete(chosen.folders, "backups clear")
    return [folder.name for folder in chosen.folders]


def dismiss(settings: Settings, names: Collection[str] | None) -> list[str]:
    """Accept what these sessions, or with None all, have lost. Returns their ids."""
    settings.require_known()
    scanner, copies, losses = Scanner(settings), Copies(settings), Losses(settings.state)
    present = {folder.id: folder for folder in scanner.listing.folders.values()}
    gone = {*copies.mirror.missing(scanner.listing), *copies.backups.catalogue().logs} - present.keys()
    ids = [session_named(name, scanner.listing, copies, losses.all()) for name in names or ()]
    scanner.refresh(None if names is None else [present[one] for one in ids if one in present])
    lost = {*losses.all(), *(one for one in gone if not copies.is_dismissed(one))}
    if nothing := [one for one in ids if one not in lost]:
        raise UsageError(f"{nothing[0]} has no loss to dismiss")
    if ids := sorted(lost if names is None else set(ids)):
        losses.dismiss(ids)
        audit.append(settings.state, *(audit.Record(DISMISS, "done", "accepted", session=one) for one in ids))
    return ids


def audit_records(settings: Settings, name: str | None = None, brief: bool = False) -> list[audit.Record]:
    """`brief` leaves out files and edits."""
    settings.require_known()
    records, places = list(audit.read(settings.state, brief)), Places(settings)
    if name:
        ids = {folder.id for folder in walk(settings.home.sessions).folders.values()}
        session_id = match_id(name, [*ids, *(record.session for record in records if record.session)])
        records = [record for record in records if session_id and record.session == session_id]
    for record in records:
        record.files = [places.path(stored) for stored in record.files]
    return records
