"""What to type next."""

import shlex

from dshwatch.problems.codes import Code
from dshwatch.scan.report import Report, Session


def command(verb: str, session_id: str, prefix: str = "dshwatch") -> str:
    return f"{prefix} {verb} {'-- ' if session_id.startswith('-') else ''}{shlex.quote(session_id)}"


def next_step(session: Session, prefix: str = "dshwatch") -> str:
    if session.severity == "blocked":
        return f"see what a salvage would keep: {command('salvage --dry-run', session.id, prefix)}"
    if session.severity == "repairable":
        when = "just before you upgrade, stop the harness" if session.awaits_upgrade else "stop the harness"
        return f"{when}, then run: {command('repair --now', session.id, prefix)}"
    if any(check.code == Code.UNKNOWN_EVENT_TYPE for check in session.checks):
        return f"if a plugin wrote that event, run: {command('repair --ignorable TYPE', session.id, prefix)}"
    return ""


def next_steps(report: Report, prefix: str = "dshwatch") -> list[str]:
    repairable = [one for one in report.sessions if one.severity == "repairable"]
    steps = []
    if any(check.severity == "repairable" for check in report.store.checks) or any(
        not one.awaits_upgrade for one in repairable
    ):
        steps.append(f"stop the harness, then run: {prefix} repair --all --now")
    if any(one.awaits_upgrade for one in repairable):
        steps.append(f"just before you upgrade, run: {prefix} repair --all --for-upgrade --now")
    if blocked := [one for one in report.sessions if one.severity == "blocked"]:
        steps.append(f"see why it is blocked: {command('show', blocked[0].id, prefix)}")
    return steps
