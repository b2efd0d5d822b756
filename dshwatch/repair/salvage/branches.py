"""Parts the conversations of windows that had one session open at once."""

from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Line
from dshwatch.repair.engine.case import Case, Mend
from dshwatch.repair.engine.losses import Loss
from dshwatch.repair.engine.writers import Piece
from dshwatch.repair.lossless.collisions import Sides

MAX_BRANCHES = 8
"""Each becomes a session that holds all that came before it, so thousands would flood the home."""


def has_rivals(case: Case) -> bool:
    return bool(case.survey(Sides).rivals)


def keep_longest(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    sides = case.survey(Sides)
    case.losses[Loss.BRANCH] = len(sides.rivals)
    case.losses[Loss.WINDOW] = sides.tree.undecided
    return sides.sift(lines, case)


def _keep_path(leaf: Piece, sides: Sides) -> Mend:
    path = set(leaf.path())
    return lambda lines, _: (line for line, piece in sides.tree.walk(lines) if piece is None or piece in path)


def others(case: Case) -> list[Mend]:
    """For each of the longest conversations that `keep_longest` leaves out, what keeps only that one."""
    sides = case.survey(Sides)
    longest = sorted(sides.rivals, key=lambda leaf: leaf.weight)[-MAX_BRANCHES:]
    return [_keep_path(leaf, sides) for leaf in sorted(longest, key=lambda leaf: leaf.first)]
