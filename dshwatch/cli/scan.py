"""scan: what is wrong, by problem, on one screen."""

from argparse import Namespace
from collections import Counter

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.cli.output import LABEL, columns, emit, invocation, offer, progress_bar, say
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Report, Session, health_line
from dshwatch.settings import Settings
from dshwatch.text import clip, local_time, plural, printable, project_name, width
lazy from dshwatch.api import actions
lazy from dshwatch.api.grouping import Group, by_problem, store_problems
lazy from dshwatch.api.naming import short_ids
lazy from dshwatch.api.verify import verify

_DESCRIBED, _NAMED = 3, 8
"""How many problems get their explanation and some sessions, and how many more a line."""


def _session_line(session: Session, short_id: str) -> str:
    where = f"({clip(project_name(session.cwd), 14)}, {local_time(session.updated_at)[:10]})"
    room = columns() - LABEL - width(printable(f"{short_id}   {where}"))
    return f"{short_id}  {clip(session.title or '(no title)', max(room, 12))} {where}"


def _describe(group: Group, shown: int, ids: dict[str, str], args: Namespace) -> None:
    check, sessions = group.check, group.sessions
    later = ", will not survive an upgrade" if sessions[0].awaits_upgrade else ""
    heading = f"{plural(len(sessions), 'session')}: {check.code}{later}"
    if not shown:
        which = group.missing or ("" if sessions[1:] else ids[sessions[0].id])
        say(heading + f" ({which})" * bool(which), label=check.severity)
        return
    say(heading, label=check.severity)
    say(check.message if group.alike else check.problem.explanation, LABEL)
    for session in sessions[:shown]:
        say(_session_line(session, ids[session.id]), LABEL, wrap=False)
    if len(sessions) > shown:
        moved = check.code == Code.PROJECT_FOLDER_MISSING
        flags = ("--project", group.missing) if moved else ("--problem", check.code.value)
        say(f"and {len(sessions) - shown} more: {invocation(args, 'list', *flags)}", LABEL, wrap=False)


def _render(report: Report, args: Namespace) -> None:
    around, groups = store_problems(report.store), by_problem(report.sessions)
    for number, checks in enumerate(around[:_NAMED]):
        first = checks[0]
        say(
            f"the store: {first.code}" + (f", in {len(checks)} places" if checks[1:] else ""),
            label=first.severity,
        )
        if number < _DESCRIBED:
            say(first.message, LABEL)
    described = max(1, _DESCRIBED - len(around))
    listed = described + max(2, _NAMED - len(around))
    ids = short_ids(report.sessions) if groups else {}
    for number, group in enumerate(groups[:listed]):
        _describe(group, (5 if len(groups) == 1 else 2) if number < described else 0, ids, args)
    if len(groups) > described:
        severities = sorted({group.check.severity for group in groups[described:]})
        command = invocation(args, "list", *(word for one in severities for word in ("--severity", one)))
        more = sum(len(group.sessions) for group in groups[listed:])
        say(f"and {more} more: {command}" if more else f"see them: {command}", LABEL, wrap=False)
    if around or groups:
        say()
    say(health_line(Counter(one.severity for one in report.sessions), None, store=report.store))
    if report.deleted:
        say(
            f"{plural(report.deleted, 'session')} can be restored: {invocation(args, 'list', '--deleted')}",
            label="deleted",
            wrap=False,
        )
    verified = "" if report.verified is None else f", which judged {plural(report.verified, 'log')}"
    say(report.validator + verified, label="validator")
    offer(actions.for_report(report), args)


def scan(settings: Settings, args: Namespace) -> int:
    with progress_bar() as progress:
        diagnosis = Diagnosis(settings, progress)
        diagnosis.require_home()
        report = diagnosis.report()
    if args.verify:
        with progress_bar("Asking the harness") as progress:
            verify(diagnosis, report, progress)
    if args.json:
        emit(report)
    else:
        _render(report, args)
    failed = any(session.check(Code.DSHWATCH_FAILED) for session in report.sessions if session.checks)
    return 4 if failed else int(report.broken)
