"""scan, show, status and export."""

import os
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from dshwatch.api import advice
from dshwatch.cli.output import columns, emit, invocation, progress_bar, say, suggest
from dshwatch.errors import UsageError
from dshwatch.home.activity import Activity
from dshwatch.platform import locks
from dshwatch.problems.codes import Code
from dshwatch.scan.report import SEVERITIES, Check, Report, Session, health_line
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings
from dshwatch.text import clip, plural

_UPGRADE = "will not survive an upgrade"
_WARNINGS_LISTED = 10


def open_home(settings: Settings) -> Scanner:
    settings.require_home()
    return Scanner(settings)


def full_report(scanner: Scanner) -> Report:
    with progress_bar() as progress:
        return scanner.report(progress=progress)


def _list_session(session: Session) -> None:
    say(clip(session.title or "(no title)", columns() - 12), label=session.severity)
    codes = ", ".join(dict.fromkeys(check.code for check in session.checks if check.severity != "info"))
    remarks = [f"v{session.format}", *["live"] * session.live, *[_UPGRADE] * session.awaits_upgrade]
    say(f"{session.id} ({', '.join(remarks)}): {codes}", 12)
    for check in session.checks:
        if check.code in (Code.HARNESS_DISAGREES, Code.NOT_CHECKED):
            say(check.message, 12)


def _render_scan(report: Report, prefix: str) -> None:
    for check in report.store.checks:
        say(f"{check.code}: {check.message}", label=check.severity)
    sessions = sorted(report.sessions, key=lambda one: -SEVERITIES.index(one.severity))
    warned = [one for one in sessions if one.severity == "warning"]
    routine = [
        one
        for one in warned
        if {check.code for check in one.checks} <= {Code.TURN_OPEN, Code.STEP_OPEN, Code.TORN_TAIL}
    ]
    left_out = {one.path for one in routine[_WARNINGS_LISTED:]}
    for session in sessions:
        if session.severity != "healthy" and session.path not in left_out:
            _list_session(session)
    if left_out:
        say(f"and {len(left_out)} more that only ended in mid-turn; --json lists them", 12)
    if report.store.checks or any(one.severity != "healthy" for one in sessions):
        say()
    say(health_line((one.severity for one in sessions), None))
    problems = Counter(
        code for one in sessions for code in {c.code for c in one.checks if c.severity != "info"}
    )
    formats = sorted(Counter(one.format for one in sessions).items())
    events, packed = sum(one.event_count for one in sessions), sum(one.packed_rows for one in sessions)
    say(", ".join(f"{count} in v{version}" for version, count in formats) or "none", label="formats")
    say(
        f"{events:,}" + (f", some of them in {plural(packed, 'packed row')}" if packed else ""),
        label="events",
    )
    if problems:
        ranked = sorted(problems.items(), key=lambda pair: (-pair[1], pair[0]))
        say(", ".join(f"{count} {code}" for code, count in ranked), label="problems")
    verified = "" if report.verified is None else f", which judged {plural(report.verified, 'log')}"
    say(report.validator + verified, label="validator")
    for step in advice.next_steps(report, prefix):
        say()
        suggest(step)


def scan(settings: Settings, args: Namespace) -> int:
    scanner = open_home(settings)
    report = full_report(scanner)
    if args.verify:
        from dshwatch.api.verify import verify

        verify(scanner, report)
    if args.json:
        emit(report)
    else:
        _render_scan(report, invocation(args))
    return int(report.broken)


def _explain(check: Check) -> None:
    seqs = ", ".join(map(str, check.seqs[:8])) + (
        f" and {check.count - 8} more" if len(check.seqs) > 8 else ""
    )
    say(check.code + (f" at seq {seqs}" if seqs else ""), label=check.severity)
    say(check.message, 12)
    for label, text in (("Written by", check.writer), ("The harness says", check.harness_error)):
        if text:
            say(f"{label}: {text}", 12)
    if check.upgrade_only:
        say("Only a migration to a newer format refuses this.", 12)


def show(settings: Settings, args: Namespace) -> int:
    scanner = open_home(settings)
    (session,) = scanner.find([args.id])
    if args.json:
        from msgspec import to_builtins

        emit(to_builtins(session) | {"validator": scanner.harness.describe()})
        return int(session.broken)
    say(session.title or "(no title)", label=session.severity)
    say(session.id + (" (live)" if session.live else ""), label="id")
    say(session.path, label="log", wrap=False)
    say(
        f"v{session.format}, {plural(session.event_count, 'event')}"
        + f"; {_UPGRADE}" * session.awaits_upgrade,
        label="format",
    )
    say(scanner.harness.describe(), label="validator")
    for check in session.checks:
        say()
        _explain(check)
    if session.repair_plans or session.obstacle:
        say()
    for number, action in enumerate(dict.fromkeys(plan.action for plan in session.repair_plans), 1):
        say(f"{number}. {action}", *((0, "plan") if number == 1 else (12, "")))
    if session.obstacle:
        say(f"No lossless repair: {session.obstacle}.")
    if step := advice.next_step(session, invocation(args)):
        say()
        suggest(step)
    return int(session.broken)


def _daemon_pid(settings: Settings) -> int | None:
    lock = settings.state / "daemon.lock"
    return locks.held_locks(settings.state).get(lock.stat().st_ino) if lock.exists() else None


def status(settings: Settings, args: Namespace) -> int:
    from dshwatch.jobs.queue import Queue

    scanner = open_home(settings)
    report, jobs = full_report(scanner), Queue(settings.state).jobs()
    users, daemon = list(Activity(settings.home).users(scanner.listing).values()), _daemon_pid(settings)
    severities = [session.severity for session in report.sessions]
    health = health_line(severities, len(jobs))
    if args.json:
        counts = {name: severities.count(name) for name in SEVERITIES}
        running = {
            "daemon": {"running": bool(daemon), "pid": daemon},
            "harness": {"running": bool(users), "processes": users},
        }
        places = {"home": report.home, "state": str(settings.state), "validator": report.validator}
        emit({"health": health, "counts": counts, "store": report.store, "jobs": jobs} | running | places)
        return 0
    say(health)
    say(report.home, label="home", wrap=False)
    say(report.store.severity, label="store")
    say(f"running (pid {daemon})" if daemon else "not running", label="daemon")
    say("running: " + "; ".join(users) if users else "not running", label="harness")
    say(report.validator, label="validator")
    say(str(settings.state), label="state", wrap=False)
    if jobs:
        say(
            ", ".join(f"{count} {kind}" for kind, count in Counter(job.kind for job in jobs).items()),
            label="pending",
        )
        suggest(f"{'stop the harness, then ' if users else ''}run: {invocation(args)} run-pending")
    return 0


def export(settings: Settings, args: Namespace) -> int:
    from dshwatch.logs.read import source_of
    from dshwatch.transcript import export as formats

    (session,) = open_home(settings).find([args.id])
    lines = source_of(session.path)()
    parts = (
        formats.as_jsonl(lines)
        if args.format == "jsonl"
        else formats.as_markdown(lines, session.title or session.id, session.id)
    )
    if not args.output:
        sys.stdout.buffer.writelines(part.encode() for part in parts)
        return 0
    if Path(os.path.realpath(args.output)).is_relative_to(settings.home.sessions):
        raise UsageError(
            "a stray file in the sessions folder can stop every session from opening; write it elsewhere"
        )
    try:
        with open(args.output, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(part.encode() for part in parts)
    except (FileExistsError, FileNotFoundError) as error:
        raise UsageError(f"{args.output}: {error.strerror}") from error
    return 0
