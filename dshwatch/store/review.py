"""Everything that is wrong around the logs of one home."""

from typing import TYPE_CHECKING

from msgspec import Struct, field

from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.scan.report import BROKEN, Check, Store, worst
from dshwatch.store import placement

if TYPE_CHECKING:
    from dshwatch.scan.scanner import Scanner


class Review(Struct):
    checks: list[Check] = field(default_factory=list)
    by_log: dict[str, list[Check]] = field(default_factory=dict)
    """Those of the checks that also keep one session from opening, by the path of its log."""

    def store(self) -> Store:
        return Store(worst(self.checks), self.checks)

    def stopping(self) -> list[Check]:
        """The checks because of which the harness opens no session at all."""
        return [one for one in self.checks if one.severity in BROKEN and CATALOGUE[one.code].stops_store]


def review_store(scanner: "Scanner") -> Review:
    """Logs that the scanner has no entry for are read only where their names or places show a fault."""
    review = Review(placement.review_store(scanner.home, scanner.listing, scanner.entries).checks)
    for check in review.checks:
        if CATALOGUE[check.code].placement:
            review.by_log.setdefault(check.path, []).append(check)
    return review
