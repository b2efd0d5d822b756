"""A conversation to read, and a bug report that is safe to post."""

import contextlib
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from dshwatch import __version__
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.errors import DshwatchError
from dshwatch.problems.catalogue import CATALOGUE, REFERENCE_RELEASE
from dshwatch.scan.report import SEVERITIES, Check, Session
from dshwatch.scratch import scratch_folder
from dshwatch.text import local_time, plural
from dshwatch.transcript.export import Export, Format
lazy from dshwatch.transcript.outline import Outliner

_SESSIONS_IN_DETAIL, _PLACES_PER_PROBLEM, _SEQS_LISTED = 5, 2, 10
_RELEASE = re.compile(r"\d+(\.\d+){1,3}(-?(rc|alpha|beta)\.?\d+)?")


@contextlib.contextmanager
def readable_log(diagnosis: Diagnosis, session: Session) -> Iterator[str]:
    with scratch_folder(diagnosis.settings.state) as scratch:
        yield diagnosis.log_of(session, scratch)


@contextlib.contextmanager
def export(diagnosis: Diagnosis, session: Session, kind: Format) -> Iterator[tuple[Iterator[str], int]]:
    """The parts of the document, and the number of places where something is missing from it."""
    facts = {
        "Session": session.id,
        "Project": session.cwd,
        "Last active": session.updated_at and local_time(session.updated_at),
    }
    facts["Deleted"] = "this is dshwatch's copy" if session.deleted else None
    losses = [check.message for check in session.checks if CATALOGUE[check.code].event == "lost"]
    with readable_log(diagnosis, session) as log:
        document = Export(log, [] if session.deleted else losses)
        known = {name: value for name, value in facts.items() if value}
        yield document.render(kind, session.title or session.id, known), document.gaps


def bug_report(diagnosis: Diagnosis, session: Session | None) -> str:
    """On one session, or on the home.

    Only numbers, our own words and `Outliner`'s outlines get in. A check's message, path, writer and
    quoted error never do, since each can hold what a user, plugin or provider wrote.
    """
    if session:
        lines = list(_on_session(diagnosis, session, "Session"))
    else:
        diagnosis.require_home()
        lines = list(_on_home(diagnosis))
    harness = _RELEASE.match(diagnosis.scanner.harness.describe().removeprefix("dsh ").strip())
    kernel = re.match(r"[\d.]*", platform.release())
    return "\n".join(
        [
            "# dshwatch report",
            "",
            f"- dshwatch {__version__}, with the rules of harness {REFERENCE_RELEASE}",
            f"- Installed harness: {harness[0] if harness else 'none that could be asked'}",
            f"- {platform.system()} {kernel[0] if kernel else ''} on {platform.machine()}, "
            f"Python {platform.python_version()}",
            "",
            "It holds no text, title, path, name or id. `<id 1>` stands for one value throughout a session.",
            *lines,
            "",
        ]
    )


def _counted(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common()) or "none"


def _on_home(diagnosis: Diagnosis) -> Iterator[str]:
    report = diagnosis.report()
    sessions = report.sessions
    yield from ("", "## Home", "")
    yield f"- Sessions: {_counted(one.severity for one in sessions)}"
    yield f"- Formats: {_counted(f'in v{one.format}' for one in sessions)}"
    yield f"- Problems: {_counted(code for one in sessions for code in {c.code for c in one.checks})}"
    yield f"- Store: {report.store.severity}; problems: {_counted(c.code for c in report.store.checks)}"
    ranked = sorted(sessions, key=lambda one: (SEVERITIES.index(one.severity), one.updated_at or ""))
    # The gravest and most recent of each kind.
    examples = {
        frozenset(check.code for check in one.checks): one for one in ranked if one.severity != "healthy"
    }
    chosen = sorted(examples.values(), key=lambda one: -SEVERITIES.index(one.severity))
    for number, session in enumerate(chosen[:_SESSIONS_IN_DETAIL], 1):
        yield from _on_session(diagnosis, session, f"Session {number}")


def _on_check(check: Check, variants: list[str]) -> Iterator[str]:
    seqs = ", ".join(map(str, check.seqs[:_SEQS_LISTED]))
    remarks = [check.severity, plural(check.count, "time"), *variants]
    remarks += ["only a migration refuses it"] * check.upgrade_only + [f"at seq {seqs}"] * bool(seqs)
    yield f"- `{check.code}` ({'; '.join(remarks)}): {CATALOGUE[check.code].explanation}"


def _on_session(diagnosis: Diagnosis, session: Session, heading: str) -> Iterator[str]:
    traits = {"live": session.live, "a subagent": session.subagent, "with a parent": session.parent}
    about = [
        session.severity,
        f"v{session.format}",
        plural(session.event_count, "event"),
        f"{session.bytes:,} bytes",
    ]
    yield from (
        "",
        f"## {heading}",
        "",
        ", ".join(about + [name for name, holds in traits.items() if holds]),
        "",
    )
    entry = diagnosis.scanner.entries.get(session.path)
    findings = entry.outcome.findings if entry else []
    for check in session.checks:
        variants = {str(one.variant) for one in findings if one.code == check.code and one.variant}
        yield from _on_check(check, sorted(variants))
    seqs = [seq for check in session.checks for seq in check.seqs[:_PLACES_PER_PROBLEM]]
    try:
        with readable_log(diagnosis, session) as log:
            rows = list(Outliner(session.format).around(log, seqs))
    except OSError, DshwatchError:
        rows = ["(the log cannot be opened)"]
    yield from ("", "The header, and the rows around each problem:", "", "```", *rows, "```")
