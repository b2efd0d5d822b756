"""checkpoint, backups and audit."""

import contextlib
import sys
from argparse import Namespace
from datetime import UTC, datetime

from msgspec import Struct

from dshwatch.api import checkpoints
from dshwatch.cli.jobs import require_some_or_all
from dshwatch.cli.output import emit, say, warn
from dshwatch.cli.reports import full_report, open_home
from dshwatch.errors import DshwatchError, RefusedError, UsageError, explain
from dshwatch.history import audit
from dshwatch.history.backups import Backup, Backups
from dshwatch.history.foreign import foreign_backups
from dshwatch.jobs.queue import Queue
from dshwatch.logs.compare import Comparison, compare
from dshwatch.scan.scanner import Scanner, match_id
from dshwatch.settings import Settings
from dshwatch.text import plural, size


class _Listed(Struct):
    id: str
    session: str | None
    kind: str
    time: str
    bytes: int
    path: str
    job: int | None = None
    deleted: bool = False
    """Its conversation is no longer in the home."""
    sha256: str | None = None


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}" if time else "?"


def checkpoint(settings: Settings, args: Namespace) -> int:
    require_some_or_all(args)
    scanner = open_home(settings)
    sessions = (
        [one for one in full_report(scanner).sessions if not one.broken]
        if args.all
        else scanner.find(args.ids)
    )
    earlier: dict[str | None, list[Backup]] = {}
    for backup in Backups(settings.state).all():
        earlier.setdefault(backup.session, []).extend([backup] if backup.reason == "checkpoint" else [])
    made = []
    for session in sessions:
        try:
            made.append(backup := checkpoints.checkpoint(scanner, session, earlier.get(session.id, [])))
        except (DshwatchError, OSError) as error:
            warn(f"no checkpoint of {session.id}: {explain(error)}")
            continue
        if not args.json:
            say(f"{backup.id}: {session.id}", label="checkpoint")
    if args.json:
        emit({"checkpoints": made})
    return 0 if len(made) == len(sessions) else 4


def _listing(scanner: Scanner) -> list[_Listed]:
    backups, present = (
        Backups(scanner.settings.state),
        {folder.id for folder in scanner.listing.folders.values()},
    )
    listed = []
    for backup in backups.all():
        log = backup.log_of(backup.session) if backup.session else None
        path, kind = (
            backups.folder(backup) / (log.stored if log else ""),
            "quarantine" if backup.reason == "store" else backup.reason,
        )
        size = sum(saved.size for saved in backup.files)
        listed.append(
            _Listed(
                backup.id,
                backup.session,
                kind,
                backup.time,
                size,
                str(path),
                backup.job,
                sha256=log.sha256 if log else None,
            )
        )
    for session_id, path in foreign_backups(scanner.home):
        status = path.stat()
        time = datetime.fromtimestamp(status.st_mtime, UTC).isoformat()
        listed.append(
            _Listed(
                str(path.relative_to(scanner.home.root)),
                session_id,
                "foreign",
                time,
                status.st_size,
                str(path),
            )
        )
    for one in listed:
        one.deleted = one.session is not None and one.session not in present
    for complaint in backups.damaged:
        warn(complaint)
    return listed


def _of_session(listed: list[_Listed], wanted: str) -> list[_Listed]:
    session_id = match_id(wanted, (one.session for one in listed if one.session))
    return [one for one in listed if session_id and one.session == session_id]


def _describe(one: _Listed) -> str:
    return f"{one.id}  {one.session or 'the store'}{' (deleted)' if one.deleted else ''}"


def list_backups(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    listed = _listing(Scanner(settings))
    listed = _of_session(listed, args.id) if args.id else listed
    if args.json:
        emit({"backups": listed})
        return 0
    for one in listed:
        say(f"{_describe(one)}, {size(one.bytes)}, {_local(one.time)}", label=one.kind)
    say(f"{plural(len(listed), 'backup')}, {size(sum(one.bytes for one in listed))}")
    return 0


def _verdict(found: Comparison) -> str:
    ahead, behind = plural(found.first_ahead, found.unit), plural(found.second_ahead, found.unit)
    if found.first_ahead and found.second_ahead:
        return f"they differ after {found.shared}: the log has {ahead} more, the backup {behind}"
    if found.second_ahead:
        return f"the backup is {behind} ahead"
    return f"the log is {ahead} ahead" if found.first_ahead else "same content"


def diff(settings: Settings, args: Namespace) -> int:
    scanner = open_home(settings)
    listed, backups = _listing(scanner), Backups(settings.state)
    chosen = [one for one in listed if one.id == args.id and one.session] or _of_session(listed, args.id)
    chosen = [one for one in chosen if one.id.startswith(args.backup or "")]
    if not chosen:
        raise UsageError(f"no backup of {args.id} matches; see `dshwatch backups list`")
    (session,) = scanner.find([chosen[0].session or ""])
    results = []
    for one in chosen:
        try:
            if one.kind != "foreign" and (saved := (backup := backups.get(one.id)).log_of(session.id)):
                backups.verified(backup, saved)
            found = compare(session.path, one.path)
        except (RefusedError, OSError) as error:
            results.append({"backup": one.id, "verdict": explain(error), "damaged": True})
            continue
        counts = {
            "shared": found.shared,
            "logAhead": found.first_ahead,
            "backupAhead": found.second_ahead,
            "unit": found.unit,
        }
        results.append({"backup": one.id, "verdict": _verdict(found), **counts})
    if args.json:
        emit({"session": session.id, "comparisons": results})
    for one, result in [] if args.json else zip(chosen, results, strict=True):
        say(f"{one.id}: {result['verdict']}", label=one.kind)
    return 4 if any("damaged" in result for result in results) else 0


def _agreed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    with contextlib.suppress(OSError, ValueError):
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    return False


def clear(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    backups = Backups(settings.state)
    every = backups.all()
    ordinary = [backup for backup in every if backup.reason not in ("checkpoint", "store")]
    chosen = {} if args.names else {backup.id: backup for backup in ordinary}
    for name in args.names:
        if name not in (backup.id for backup in every) and (
            session := match_id(name, (one.session or "" for one in every))
        ):
            chosen |= {backup.id: backup for backup in ordinary if backup.session == session}
        else:
            named = backups.get(name)
            chosen[named.id] = named
    pending = Queue(settings.state).jobs()
    if needed := [
        one for one in chosen.values() if any(one.id == job.source or one.job == job.id for job in pending)
    ]:
        raise RefusedError(f"a pending job needs backup {needed[0].id}; run or cancel it first")
    total = size(sum(saved.size for backup in chosen.values() for saved in backup.files))
    if chosen and not args.yes and not _agreed(f"Delete {plural(len(chosen), 'backup')} ({total}) for good?"):
        raise UsageError("nothing was deleted; --yes deletes without asking")
    for backup in chosen.values():
        backups.delete(backup)
    if args.json:
        emit({"deleted": list(chosen)})
    else:
        say(f"Deleted {plural(len(chosen), 'backup')} and kept {len(every) - len(chosen)}.")
    return 0


def show_audit(settings: Settings, args: Namespace) -> int:
    settings.require_known()
    records = list(audit.read(settings.state))
    if args.id:
        session_id = match_id(args.id, (record.session for record in records if record.session))
        records = [record for record in records if session_id and record.session == session_id]
    if args.json:
        emit({"records": records})
        return 0
    for record in records:
        subject = " ".join(
            filter(None, (f"job {record.job}:" if record.job else "", record.action, record.session))
        )
        say(
            f"{_local(record.time)} {subject}: {record.message}"
            + (f" (backup {record.backup})" if record.backup else ""),
            label=record.outcome,
        )
    say(f"{plural(len(records), 'record')}; --json also gives every edit, with what it took out")
    return 0
