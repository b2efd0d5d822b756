"""Of several copies of one session, chooses the one that stays."""

import functools
import os

from msgspec import Struct, field

from dshwatch.formats.traits import TRAITS
from dshwatch.platform.files import Stamp, same_name, stamp_of
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
lazy from dshwatch.logs.compare import compare, work_beyond


class LogCopy(Struct):
    path: str
    outcome: Outcome
    problem: Code | None = None
    detail: str = ""
    link: str = ""
    """The symlink in a project folder through which the harness finds it. Only that link is ever removed."""
    unread: bool = False
    older: list[str] = field(default_factory=list)
    """Its older formats beside it, which go where it goes."""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def is_at(self, path: str) -> bool:
        """Whether the user named it, or its folder."""
        linked = [os.path.realpath(self.path), os.path.realpath(self.folder)] if self.link and path else []
        return any(same_name(path, one) for one in (self.path, self.folder, *linked))


class Choice(Struct):
    keeper: LogCopy | None = None
    obstacle: str = ""
    diverged: bool = False
    """The user can settle it by naming the copy to keep."""


def is_hidden(outcome: Outcome) -> bool:
    """Whether the harness leaves the session out of its list, for a header that it cannot read."""
    return any(finding.hides_session for finding in outcome.findings)


def _lifecycle(outcome: Outcome) -> tuple[bool, float]:
    """Orders an original before a fork that crashed before it got an id of its own."""
    return outcome.parent == outcome.id, float("inf") if outcome.created_at is None else outcome.created_at


def _rank(copy: LogCopy) -> tuple[object, ...]:
    """Of copies that hold the same, the first stays."""
    outcome = copy.outcome
    is_link = bool(copy.link) or os.path.islink(copy.path)
    folder_is_gone = not os.path.isdir(outcome.cwd or "")
    return (
        is_link,
        _lifecycle(outcome),
        -outcome.format,
        is_hidden(outcome),
        folder_is_gone,
        bool(copy.problem),
        copy.path,
    )


@functools.lru_cache(maxsize=4096)
def _ahead(first: str, second: str, by_message: bool, *stamps: Stamp | None) -> tuple[bool, bool]:
    """Whether each holds something that the other lacks. The stamps keep what is remembered current."""
    if by_message:
        return bool(work_beyond(first, second)), bool(work_beyond(second, first))
    comparison = compare(first, second)
    return bool(comparison.first_ahead), bool(comparison.second_ahead)


def choose(copies: list[LogCopy], keep: str = "") -> Choice:
    """The copy that contains all the others, or the one at `keep`. One without a header is never chosen."""
    if any(copy.outcome.format not in TRAITS for copy in copies):
        return Choice(obstacle="a log of a newer format is never touched")
    if any(copy.unread for copy in copies):
        return Choice(obstacle="one copy could not be read in full")
    if junction := next((copy.link for copy in copies if copy.link and not os.path.islink(copy.link)), None):
        return Choice(obstacle=f"{junction} is a junction; `rmdir` removes it, and leaves what it leads to")
    ranked = sorted((copy for copy in copies if copy.outcome.id), key=_rank)
    if chosen := next((copy for copy in ranked if copy.is_at(keep)), None):
        return Choice(chosen)
    if not ranked:
        return Choice()
    keeper = ranked[0]
    for rival in (*ranked[1:], *(copy for copy in copies if not copy.outcome.id)):
        ours, theirs = keeper.outcome, rival.outcome
        is_fork = bool(theirs.id and theirs.created_at is not None) and _lifecycle(theirs) != _lifecycle(ours)
        keeper_ahead, rival_ahead = _ahead(
            keeper.path, rival.path, is_fork, stamp_of(keeper.path), stamp_of(rival.path)
        )
        if not theirs.id and (rival_ahead or theirs.events > ours.events):
            return Choice(
                None, f"{rival.path} holds more than {keeper.path}, but its first line is damaged", True
            )
        if rival_ahead and (keeper_ahead or is_fork):
            return Choice(None, f"{keeper.path} and {rival.path} have each gone their own way", True)
        keeper = rival if rival_ahead else keeper
    return Choice(keeper)
