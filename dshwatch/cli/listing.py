"""list."""

from argparse import Namespace

from dshwatch.api import listing
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.api.grouping import main_check
from dshwatch.cli.output import LABEL, columns, emit, progress_bar, say
from dshwatch.scan.report import Session
from dshwatch.settings import Settings
from dshwatch.text import clip, local_time, plural, project_name, size
lazy from dshwatch.api.naming import short_ids


def _show(session: Session, short_id: str, room: int) -> None:
    say(
        clip(session.title or "(no title)", room),
        label="deleted" if session.deleted else session.severity,
        wrap=False,
    )
    marks = {"subagent": session.subagent, "archived": session.archived, "live": session.live}
    facts = [
        short_id,
        local_time(session.updated_at),
        clip(project_name(session.cwd), 20),
        size(session.bytes),
    ]
    say("  ".join([*facts, *(name for name, holds in marks.items() if holds)]), LABEL, wrap=False)
    if check := main_check(session):
        say(clip(f"{check.code}: {check.message}", room), LABEL, wrap=False)


def list_sessions(settings: Settings, args: Namespace) -> int:
    wanted = listing.Filter(
        search=args.search or "",
        project=args.project or "",
        since=args.since,
        severities=args.severity or (),
        problem=args.problem or "",
        deleted=args.deleted,
    )
    with progress_bar() as checking, progress_bar("Searching") as searching:
        diagnosis = Diagnosis(settings, checking)
        sessions = listing.list_sessions(diagnosis, wanted, searching)
    if args.json:
        emit({"sessions": sessions})
        return 0
    ids, room = short_ids([*diagnosis.report().sessions, *diagnosis.deleted]), columns() - LABEL
    for session in sessions:
        _show(session, ids[session.id], room)
    say(plural(len(sessions), "session") + ("" if wanted == listing.Filter() else " found"))
    return 0
