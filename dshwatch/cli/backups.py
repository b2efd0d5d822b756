"""checkpoint, backups, dismiss, forget and audit."""

import contextlib
import sys
from argparse import Namespace

from dshwatch.api import history
from dshwatch.api.remembered import id_to_read
from dshwatch.cli.jobs import require_some_or_all
from dshwatch.cli.output import emit, progress_bar, say, warn
from dshwatch.errors import UsageError
from dshwatch.settings import Settings
from dshwatch.text import local_time, plural, printable, size
lazy from dshwatch.api import checkpoints, forgetting
lazy from dshwatch.api.diagnosis import Diagnosis


def _agreed(question: str) -> bool:
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    with contextlib.suppress(OSError, ValueError):
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    return False


def checkpoint(settings: Settings, args: Namespace) -> int:
    require_some_or_all(args)
    with progress_bar() as progress:
        diagnosis = Diagnosis(settings, progress)
        diagnosis.require_home()
        sessions = diagnosis.report().sessions if args.all else diagnosis.find(args.ids)
    chosen = [one for one in sessions if not (args.all and one.broken)]
    with progress_bar("Copying logs") as progress:
        results = list(checkpoints.checkpoint(diagnosis.scanner, chosen, progress))
    made = []
    for session, result in results:
        if isinstance(result, str):
            warn(f"no checkpoint of {session.id}: {result}")
            continue
        made.append(result)
        if not args.json:
            say(f"{result.id}: {session.id}", label="checkpoint")
    if left_out := len(sessions) - len(chosen):
        warn(f"left out {plural(left_out, 'broken session')}, which `dshwatch scan` names")
    if args.json:
        emit({"checkpoints": made})
    return 0 if len(made) == len(chosen) else 4


def list_backups(settings: Settings, args: Namespace) -> int:
    found = history.list_copies(settings, args.id and id_to_read(settings, args.id))
    for complaint in found.complaints:
        warn(complaint)
    if args.json:
        emit({"backups": found.copies})
        return 0
    for one in found.copies:
        subject = f"{one.session or 'the store'}{' (deleted)' if one.deleted else ''}"
        say(f"{one.id}  {subject}, {size(one.bytes)}, {local_time(one.time)}", label=one.kind)
    say(f"{plural(len(found.copies), 'backup')}, {size(sum(one.bytes for one in found.copies))}")
    return 0


def diff(settings: Settings, args: Namespace) -> int:
    session_id, results = history.diff(settings, id_to_read(settings, args.id), args.backup)
    if args.json:
        emit({"session": session_id, "comparisons": results})
    for one in [] if args.json else results:
        say(f"{one.backup}: {one.verdict}", label=one.kind)
    return 4 if any(one.damaged for one in results) else 0


def clear(settings: Settings, args: Namespace) -> int:
    chosen = history.clearable(settings, args.names, args.older_than)
    count = plural(len(chosen.folders), "backup")
    if chosen.folders and not args.yes and not _agreed(f"Delete {count} ({size(chosen.bytes)}) for good?"):
        raise UsageError("nothing was deleted; --yes deletes without asking")
    deleted = history.clear(settings, chosen)
    if args.json:
        emit({"deleted": deleted})
    else:
        say(f"Deleted {count} and kept {chosen.kept}.")
    return 0


def dismiss(settings: Settings, args: Namespace) -> int:
    require_some_or_all(args)
    ids = history.dismiss(settings, None if args.all else args.ids)
    if args.json:
        emit({"dismissed": ids})
        return 0
    for session_id in ids:
        say(session_id, label="dismissed")
    say("`dshwatch restore` still works for as long as a copy is kept." if ids else "No loss is known.")
    return 0


def forget(settings: Settings, args: Namespace) -> int:
    held = forgetting.held_of(settings, args.id)
    end = "The session itself stays." if held.in_home else "It can then never be restored."
    question = (
        f"Erase every copy of {held.session} ({held.copies}), and all its text that dshwatch holds? {end}"
    )
    if not args.yes and not _agreed(question):
        raise UsageError("nothing was erased; --yes erases without asking")
    forgetting.forget(settings, held.session, lambda: warn("waiting for another dshwatch to finish its jobs"))
    if args.json:
        emit({"forgotten": held})
        return 0
    say(f"dshwatch holds nothing more of {held.session}.")
    if held.in_home:
        say("The session is still in the harness's home, so the daemon will mirror it afresh as it stands.")
    return 0


def show_audit(settings: Settings, args: Namespace) -> int:
    records = history.audit_records(settings, args.id and id_to_read(settings, args.id), brief=not args.json)
    if args.json:
        emit({"records": records})
        return 0
    for record in records:
        words = (local_time(record.time), record.job and f"job {record.job}:", record.action, record.session)
        line = " ".join(word for word in words if word) + (f": {record.message}" if record.message else "")
        say(line + (f" (backup {record.backup})" if record.backup else ""), label=record.outcome)
    say(f"{plural(len(records), 'record')}; --json also gives every edit, with what it took out")
    return 0
