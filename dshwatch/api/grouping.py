"""Sorts what is wrong by problem, the gravest first."""

from collections.abc import Iterable

from msgspec import Struct, field

from dshwatch.problems.codes import Code
from dshwatch.scan.report import SEVERITIES, Check, Session, Store

_VERDICTS = {
    "healthy": "Nothing needs to be done",
    "warning": "This needs a look",
    "repairable": "The harness cannot go on with this. It can be repaired, and nothing will be lost",
    "blocked": "This is broken, and a repair alone cannot mend it",
}


class Group(Struct):
    check: Check
    """That of the most recent session."""
    missing: str = ""
    """The project folder or preset that is gone, where that is the problem."""
    sessions: list[Session] = field(default_factory=list)
    """Newest first."""
    alike: bool = True
    """Whether the check's message holds for all of them."""


def _gravity(check: Check) -> tuple[int, bool]:
    return SEVERITIES.index(check.severity), check.problem.weight != "unfinished"


def main_check(session: Session) -> Check | None:
    """The one that says most about why it is not healthy."""
    serious = [check for check in session.checks if check.severity != "info"]
    return max(serious, key=lambda check: (*_gravity(check), check.problem.content_gone), default=None)


def verdict(session: Session) -> str:
    if session.deleted:
        return "This session was deleted, and can be brought back"
    if session.awaits_upgrade:
        return "This opens today, but will not survive an upgrade of the harness"
    return _VERDICTS[session.severity]


def by_problem(sessions: Iterable[Session]) -> list[Group]:
    """Each session that is not healthy is in one group."""
    groups: dict[tuple[object, ...], Group] = {}
    unhealthy = (session for session in sessions if session.severity != "healthy")
    for session in sorted(unhealthy, key=lambda session: session.updated_at or "", reverse=True):
        if check := main_check(session):
            missing = check.fix[3] if list(check.fix[1:2]) == ["rebind"] and check.fix[4:] else ""
            key = check.code, check.severity, session.awaits_upgrade, missing
            group = groups.setdefault(key, Group(check, missing))
            group.sessions.append(session)
            group.alike &= check.message == group.check.message
    return sorted(
        groups.values(), key=lambda group: (_gravity(group.check), len(group.sessions)), reverse=True
    )


def store_problems(store: Store) -> list[list[Check]]:
    """The store's checks by code, with those first that stop every session.

    What a log's own repair clears is left to its session.
    """
    groups: dict[tuple[Code, str], list[Check]] = {}
    for check in store.checks:
        groups.setdefault((check.code, check.severity), []).append(check)
    listed = [checks for checks in groups.values() if not checks[0].problem.mended_with_log]
    return sorted(
        listed, key=lambda checks: (checks[0].problem.stops_store, _gravity(checks[0])), reverse=True
    )
