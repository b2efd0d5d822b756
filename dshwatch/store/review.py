"""Everything that is wrong around the logs of one home."""

from pathlib import Path

from msgspec import Struct, field

from dshwatch.errors import explain
from dshwatch.home.records import read_stamped
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check, Severity, Store, worst
from dshwatch.store.access import review_access
from dshwatch.store.catalogs import Conflict, find_conflicts
from dshwatch.store.checks import store_check
from dshwatch.store.encoding import review_encoding
from dshwatch.store.manifests import review_manifests
from dshwatch.store.placement import Rearrangement, plan_placement
lazy from dshwatch.scan.scanner import Scanner
lazy from dshwatch.store.workspaces import judge


class Review(Struct):
    rearrangement: Rearrangement
    conflicts: list[Conflict]
    manifests: dict[Path, bytes]
    """The mended bytes of each profile's package.json that needs it."""
    checks: list[Check] = field(default_factory=list)
    by_log: dict[str, list[Check]] = field(default_factory=dict)
    """The checks that keep one session from opening, by the path of its log."""

    def store(self) -> Store:
        return Store(worst(self.checks), self.checks)


def _header_checks(scanner: Scanner, spare: set[str]) -> list[Check]:
    """Faults of single logs that show in the list of all sessions. The log's own repair clears them."""
    checks = []
    for folder in scanner.listing.folders.values():
        entry = scanner.entries.get(log := folder.log)
        if entry and entry.outcome.findings and log not in spare:
            faults = [one for one in entry.outcome.findings if not one.unknown]
            codes = [Code.SESSION_HIDDEN for one in faults if one.hides_session][:1]
            codes += [one.code for one in faults if one.problem.breaks_listing]
            severity: Severity = "blocked" if entry.obstacle else "repairable"
            checks += [store_check(code, severity, log) for code in dict.fromkeys(codes)]
    return checks


def _workspace_checks(scanner: Scanner) -> list[Check]:
    try:
        data, _ = read_stamped(path := scanner.home.workspaces)
    except FileNotFoundError, NotADirectoryError, PermissionError:  # the last is a check of access
        return []
    except OSError as error:
        return [store_check(Code.NOT_CHECKED, "warning", scanner.home.workspaces, explain(error))]
    complaints = judge(data).complaints
    return (
        [store_check(Code.WORKSPACE_INVALID, "repairable", path, "; ".join(complaints))] if complaints else []
    )


def review_store(scanner: Scanner, convert: bool = False, keep: str = "") -> Review:
    """Of the logs that the scanner has no entry for, it reads only copies and subagents of those that it has.

    `convert` and `keep` are what the user has chosen for the store's repair.
    """
    home, listing, entries = scanner.home, scanner.listing, scanner.entries
    encoding = review_encoding(home, listing, convert)
    placed = plan_placement(home, listing, entries, encoding, keep)
    denials, denied = review_access(home, listing, entries)
    manifest_checks, manifests = review_manifests(home)
    conflicts = find_conflicts(listing, entries)
    review = Review(placed, conflicts, manifests, [*denials, *encoding.checks, *placed.checks], placed.by_log)
    review.checks += [*_header_checks(scanner, placed.spare), *manifest_checks, *_workspace_checks(scanner)]
    for log, check in denied.items():
        review.by_log.setdefault(log, []).append(check)
    for conflict in conflicts:
        review.checks.append(check := conflict.check())
        review.by_log.setdefault(conflict.parent_log, []).append(check)
    return review
