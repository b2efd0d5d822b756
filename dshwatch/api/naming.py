"""Tells which session a person means."""

from collections.abc import Callable, Iterable

from dshwatch.errors import UsageError
from dshwatch.scan.report import Session
from dshwatch.text import folded


class SeveralMatchError(UsageError):
    def __init__(self, name: str, sessions: list[Session]) -> None:
        ids = ", ".join(session.id for session in sessions[:5])
        super().__init__(f"{name} matches {len(sessions)} sessions: {ids}{', and more' * (len(sessions) > 5)}")
        self.name, self.sessions = name, sessions


def matching(name: str, sessions: Iterable[Session], loosely: bool) -> list[Session]:
    """By the whole id, else by its start, else `loosely` by any part of it or by words of the title."""
    sessions, words = list(sessions), folded(name).split()

    def is_alike(session: Session) -> bool:
        title = folded(session.title or "")
        return folded(name) in folded(session.id) or (bool(words) and all(word in title for word in words))

    tests: list[Callable[[Session], bool]] = [
        lambda session: session.id == name,
        lambda session: session.id.startswith(name),
        *([is_alike] if loosely else []),
    ]
    return next((found for test in tests if name and (found := list(filter(test, sessions)))), [])
