"""Tells which session a person means."""

import itertools
from collections.abc import Callable, Iterable

from dshwatch.errors import UsageError
from dshwatch.scan.report import Session
from dshwatch.text import clip, folded, local_time, project_name


class SeveralMatchError(UsageError):
    """The most recent are listed in its notes, so that the message itself holds no title."""

    def __init__(self, name: str, sessions: list[Session]) -> None:
        super().__init__(f"{name} matches {len(sessions)} sessions; name one by its id")
        self.sessions = sessions
        for session in sessions[:10]:
            where = f"{clip(project_name(session.cwd), 14)}, {local_time(session.updated_at)}"
            self.add_note(f"  {session.id}")
            self.add_note(f"    {clip(session.title or '(no title)', 40)} ({where})")
        if sessions[10:]:
            self.add_note(f"  and {len(sessions) - 10} older ones")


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


def _shared_length(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other, strict=False)))


def short_ids(sessions: Iterable[Session]) -> dict[str, str]:
    """For each id, a start of it that is long enough to stay unique, and to be typed in its place."""
    ids = sorted({session.id for session in sessions})
    shared = [0, *itertools.starmap(_shared_length, itertools.pairwise(ids)), 0]
    return {
        one: one if len(one) <= 24 else one[: max(16, shared[at] + 1, shared[at + 1] + 1)]
        for at, one in enumerate(ids)
    }
