"""How the pages spell times, names and states."""

import re
from datetime import date, datetime

from dshwatch.scan.report import Report
from dshwatch.text import plural

_DAYS = {0: "Today", 1: "Yesterday"}
_COPIES = {
    "mirror": "In the mirror",
    "checkpoint": "Checkpoint",
    "quarantine": "Set aside from the store",
    "foreign": "Made by another tool",
}
PURPOSES = {
    "repair": "It mends what the harness refuses, and checks that every message is still there.",
    "salvage": "It keeps all that can still be read, and closes the gaps so that the session opens again. "
    "What is missing stays missing.",
    "hide": "It takes messages out of the model's sight. They stay in the log, and in exports.",
    "restore": "It brings a session back as a copy has it.",
    "undo": "It puts back the files that an earlier job changed.",
    "rebind": "It changes where sessions belong, and leaves their conversations as they are.",
    "reclaim": "It frees space in the harness's cache, and leaves every conversation as it is.",
    "run-pending": "It runs every job that is waiting.",
}
"""By verb, what its jobs are for."""


_FLAGS = re.compile(r"(?<=\s)--(force|as-new)\b")
_FLAG_NAMES = {"force": "forcing it", "as-new": "restoring it as a new session"}


def _local(iso: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(iso).astimezone() if iso else None
    except ValueError, OSError, OverflowError:  # Windows has no local time near 1970
        return None


def day(iso: str | None) -> str:
    if (moment := _local(iso)) is None:
        return "At an unknown time"
    return _DAYS.get((date.today() - moment.date()).days) or f"{moment.day} {moment:%b %Y}"


def when(iso: str | None) -> str:
    return f"{day(iso)}, {moment:%H:%M}" if (moment := _local(iso)) else "time unknown"


def sentence(text: str) -> str:
    """A first word that is a path, an id or our own name keeps its case."""
    first = text.partition(" ")[0].rstrip(":,")
    return text[0].upper() + text[1:] if first.isalpha() and first != "dshwatch" else text


def full_sentence(text: str) -> str:
    """The page has buttons where the command line has flags."""
    text = _FLAGS.sub(lambda flag: _FLAG_NAMES[flag[1]], text)
    return sentence(text) + "." * (text[-1:].isalnum() or text.endswith((")", "`")))


def addressable(text: str) -> str:
    """Half an emoji cannot be put into an address."""
    return text.encode(errors="replace").decode()


def copy_name(kind: str) -> str:
    return _COPIES.get(kind, f"Backup before {kind}")


def headline(report: Report, counts: dict[str, int]) -> tuple[str, str]:
    """The health of the home, and the severity that colours it."""
    broken, total = counts["repairable"] + counts["blocked"], len(report.sessions)
    gravest = "blocked" if counts["blocked"] or report.store.severity == "blocked" else "repairable"
    if any(check.broken and check.problem.stops_store for check in report.store.checks):
        return "No session opens until the store is mended", "blocked"
    if broken:
        return f"{broken} of {plural(total, 'session')} {'needs' if broken == 1 else 'need'} mending", gravest
    if report.broken:
        return "The store needs mending", gravest
    if counts["warning"]:
        return f"{plural(counts['warning'], 'session')} with a warning, and none broken", "warning"
    if report.store.severity == "warning":
        return "The store has a warning", "warning"
    if not total:
        return ("Every session was deleted", "warning") if report.deleted else ("No sessions yet", "healthy")
    return "Your one session is healthy" if total == 1 else f"All {total:,} sessions are healthy", "healthy"
