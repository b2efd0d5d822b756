"""show."""

from argparse import Namespace
from pathlib import Path

from msgspec import to_builtins

from dshwatch.api import actions
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.api.grouping import verdict
from dshwatch.cli.output import LABEL, emit, offer, progress_bar, say
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check, Session
from dshwatch.settings import Settings
from dshwatch.text import clip, local_time, plural, size
lazy from dshwatch.api.hiding import suspects

_SEQS_SHOWN = 8


def _explain(check: Check, session: Session) -> None:
    seqs = [] if check.code == Code.SESSION_STUCK else check.seqs
    where = ", ".join(map(str, seqs[:_SEQS_SHOWN]))
    where += f" and {check.count - _SEQS_SHOWN} more" if len(seqs) > _SEQS_SHOWN else ""
    say()
    say(check.code + (f" at event{'s' * (len(seqs) > 1)} {where}" if seqs else ""), label=check.severity)
    say(check.message, LABEL)
    if check.broken and check.path and not Path(check.path).is_relative_to(Path(session.path).parent):
        say("That lies elsewhere in the store, and keeps this session from opening.", LABEL)
    for label, text in (("Written by", check.writer), ("The harness says", check.harness_error)):
        if text:
            say(f"{label}: {clip(text, 600)}", LABEL)
    if check.upgrade_only:
        say("The release that wrote it still opens it, but a newer one will not.", LABEL)


def _list_suspects(session: Session, check: Check) -> None:
    say()
    say(
        "These messages may be the cause, by number, the likeliest first:"
        if check.seqs
        else "No message stands out."
    )
    for suspect in suspects(session, check.seqs[:_SEQS_SHOWN]):
        say(str(suspect), 2)


def _describe(session: Session, validator: str) -> None:
    marks = {"live": session.live, "subagent": session.subagent, "archived": session.archived}
    remarks = ", ".join(name for name, holds in marks.items() if holds)
    say(clip(session.title or "(no title)", 200), label="deleted" if session.deleted else session.severity)
    say(session.id + (f" ({remarks})" if remarks else ""), label="id")
    say(session.cwd or "none", label="project", wrap=False)
    say(local_time(session.updated_at), label="last used")
    say(session.path, label="log", wrap=False)
    upgrade = "; will not survive an upgrade" * session.awaits_upgrade
    say(
        f"{size(session.bytes)}, {plural(session.event_count, 'event')}, format v{session.format}{upgrade}",
        LABEL,
    )
    say(validator, label="validator")
    if session.broken:
        say()
        say(f"{verdict(session)}.")
    for check in session.checks:
        _explain(check, session)
        if check.code == Code.SESSION_STUCK:
            _list_suspects(session, check)
    if session.repair_plans or session.obstacle:
        say()
    for number, action in enumerate(dict.fromkeys(plan.action for plan in session.repair_plans), 1):
        say(f"{number}. {action}", *((0, "plan") if number == 1 else (LABEL, "")))
    if session.obstacle:
        say(f"It cannot be repaired without loss: {session.obstacle}.")


def show(settings: Settings, args: Namespace) -> int:
    with progress_bar() as progress:
        diagnosis = Diagnosis(settings, progress)
        session = diagnosis.explain(args.id)
    validator = diagnosis.scanner.harness.describe()
    if args.json:
        emit(to_builtins(session) | {"validator": validator})
    else:
        _describe(session, validator)
        offer(actions.for_session(session), args)
    return 4 if session.check(Code.DSHWATCH_FAILED) else int(session.broken)
