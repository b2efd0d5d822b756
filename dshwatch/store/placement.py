"""Checks that every log lies where the harness expects it, and works out how to put it there."""

import os
from collections import Counter, defaultdict

from msgspec import Struct, field

from dshwatch.errors import explain
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.home.harness_config import store_settings
from dshwatch.home.layout import LOCK_NAME, Home, Listing, generation, is_compressed, log_name
from dshwatch.home.reader import NO_LINE_END
from dshwatch.platform.files import open_regular
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.scan.entries import Entry
from dshwatch.scan.report import Check, Severity, Store, worst

PLACEMENT_CODES = (
    Code.WRONG_ENCODING,
    Code.LOG_IN_PROJECT_FOLDER,
    Code.DUPLICATE_SESSION,
    Code.SESSION_ID_MISMATCH,
)


class Rearrangement(Struct):
    checks: list[Check] = field(default_factory=list)
    moves: dict[str, str] = field(default_factory=dict)
    """From each destination to the file that goes there."""
    leaving: set[str] = field(default_factory=set)
    """Files that go from where they are, to a destination or else to quarantine."""
    rehomed: list[Outcome] = field(default_factory=list)

    def store(self) -> Store:
        return Store(worst(self.checks), self.checks)


class _Copy(Struct):
    path: str
    outcome: Outcome
    problem: Code | None = None
    detail: str = ""


def hides(outcome: Outcome) -> bool:
    """Whether the harness leaves the session out of its list, for a header that it cannot read."""
    return any(
        one.code == Code.HEADER_INVALID or (one.code == Code.BAD_FRAMING and one.detail != NO_LINE_END)
        for one in outcome.findings
    )


def _header_troubles(outcome: Outcome) -> list[Code]:
    """Faults of one log that show in the list of all sessions. The log's own repair clears them."""
    certain = Outcome(outcome.format, findings=[one for one in outcome.findings if not one.novel])
    retired = any(one.code == Code.RETIRED_HEADER_FIELD for one in certain.findings)
    return [Code.SESSION_HIDDEN] * hides(certain) + [Code.RETIRED_HEADER_FIELD] * retired


def _store_is_compressed(home: Home, listing: Listing) -> bool:
    """As configured, or else as most sessions are: the setting may be one that we cannot see."""
    kinds = Counter(frozenset(map(is_compressed, folder.names)) for folder in listing.folders.values())
    if len(kinds) == 1 and kinds[frozenset([True])]:
        return True
    if (setting := store_settings(home).compressed) is not None:
        return setting
    return kinds[frozenset([True])] >= kinds[frozenset([False])]


class _Review:
    def __init__(self, home: Home, listing: Listing, entries: dict[str, Entry]) -> None:
        self._home, self._listing, self._entries = home, listing, entries
        self._compressed = _store_is_compressed(home, listing)
        self.result = Rearrangement()

    def say(self, code: Code, severity: Severity, path: str, detail: str = "") -> None:
        self.result.checks.append(Check.of(Finding(code, path), severity, detail, path))

    def _outcome(self, path: str) -> Outcome:
        if entry := self._entries.get(path):
            return entry.outcome
        from dshwatch.scan.examine import examine

        return examine(path).outcome

    def _place(self, outcome: Outcome) -> str:
        assert outcome.id
        return (
            self._home.folder(outcome.cwd, outcome.id) + os.sep + log_name(outcome.format, self._compressed)
        )

    def run(self) -> None:
        groups: dict[str, list[_Copy]] = defaultdict(list)
        for path in self._listing.flat_logs:
            outcome = self._outcome(path)
            groups[outcome.id or path].append(_Copy(path, outcome, Code.LOG_IN_PROJECT_FOLDER))
        for folder in self._listing.folders.values():
            if folder.log not in self._entries:
                continue
            proper = [name for name in folder.names if is_compressed(name) == self._compressed]
            newest = proper if len(proper) < 2 else [max(proper, key=generation)]
            for name in (*newest, *(name for name in folder.names if name not in proper)):
                path = folder.path + os.sep + name
                copy = self._judge(path, name in proper)
                groups[copy.outcome.id or folder.id].append(copy)
        for copies in groups.values():
            if len(copies) > 1 or copies[0].problem:
                self._settle(copies)

    def _judge(self, path: str, well_encoded: bool) -> _Copy:
        copy = _Copy(path, outcome := self._outcome(path))
        if not well_encoded:
            copy.problem = Code.WRONG_ENCODING
        elif outcome.findings and (codes := _header_troubles(outcome)):
            entry = self._entries.get(path)
            for code in codes:
                self.say(code, "blocked" if not entry or entry.obstacle else "repairable", path)
        if well_encoded and outcome.id and outcome.format <= NEWEST_FORMAT and not hides(outcome):
            place = self._place(outcome)
            if place != path and not _is_alias(place, path):
                copy.problem, copy.detail = Code.SESSION_ID_MISMATCH, f"its header says {place}"
        return copy

    def _settle(self, copies: list[_Copy]) -> None:
        # A copy that the harness cannot see does it no harm, and is its own session's concern.
        if all(copy.problem != Code.WRONG_ENCODING for copy in copies):
            copies = [
                copy for copy in copies if copy.problem or (copy.outcome.id and not hides(copy.outcome))
            ]
        if not any(copy.problem for copy in copies) and len(copies) < 2:
            return
        try:
            keeper, obstacle = self._choose(copies)
        except OSError as error:
            keeper, obstacle = None, explain(error)
        folders = {
            os.path.dirname(copy.path) for copy in copies if copy.problem != Code.LOG_IN_PROJECT_FOLDER
        }
        for copy in copies:
            if len(folders) > 1 and copy is not keeper and copy.problem in (None, Code.SESSION_ID_MISMATCH):
                copy.problem = Code.DUPLICATE_SESSION
            if copy.problem:
                self.say(
                    copy.problem, "blocked" if obstacle else "repairable", copy.path, obstacle or copy.detail
                )
        if not obstacle:
            self._rearrange(copies, keeper)

    def _choose(self, copies: list[_Copy]) -> tuple[_Copy | None, str]:
        from dshwatch.logs.compare import compare

        if any(copy.outcome.format > NEWEST_FORMAT for copy in copies):
            return None, "a log of a newer format is never touched"
        if any(one.code == Code.NOT_CHECKED for copy in copies for one in copy.outcome.findings):
            return None, "one copy could not be read in full"
        named = [copy for copy in copies if copy.outcome.id]
        ranked = sorted(named, key=lambda copy: (-copy.outcome.format, bool(copy.problem), copy.path))
        keeper = ranked[0] if ranked else None
        for rival in ranked[1:]:
            assert keeper
            comparison = compare(keeper.path, rival.path)
            if comparison.first_ahead and comparison.second_ahead:
                return None, f"{keeper.path} and {rival.path} have each gone their own way"
            keeper = rival if comparison.second_ahead else keeper
        if keeper and any(
            not copy.outcome.id and copy.outcome.events > keeper.outcome.events for copy in copies
        ):
            return None, "the copy with the most events has no readable header"
        if keeper and (place := self._place(keeper.outcome)) != keeper.path:
            occupant = self._listing.folders.get(os.path.dirname(place))
            if occupant and not any(os.path.dirname(copy.path) == occupant.path for copy in copies):
                other = self._outcome(occupant.log)
                if not other.id or hides(other):
                    return None, f"{occupant.log} is in the way, and its header cannot be read"
        return keeper, ""

    def _rearrange(self, copies: list[_Copy], keeper: _Copy | None) -> None:
        result = self.result
        place = self._place(keeper.outcome) if keeper else ""
        target = os.path.dirname(place)
        for copy in copies:
            folder = os.path.dirname(copy.path)
            if (copy is keeper and copy.path == place) or not (keeper or copy.problem):
                continue
            result.leaving.add(copy.path)
            if copy.problem == Code.LOG_IN_PROJECT_FOLDER or not keeper:
                continue
            for path in _files_in(folder):
                outranks = generation(path) >= keeper.outcome.format and path != place
                if folder != target or outranks:
                    result.leaving.add(path)
                older_log = (
                    0 <= generation(path) < keeper.outcome.format and is_compressed(path) == self._compressed
                )
                destination = target + path.removeprefix(folder)
                if copy is keeper and folder != target and (older_log or generation(path) < 0):
                    result.moves[destination] = path
        if keeper and keeper.path != place:
            result.moves[place] = keeper.path
            result.rehomed.append(keeper.outcome)

    def check_workspaces(self) -> None:
        path = self._home.workspaces
        try:
            with open_regular(path) as file:
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self.say(Code.NOT_CHECKED, "warning", str(path), error.strerror or "")
            return
        from dshwatch.store.workspaces import review

        verdict = review(data)
        if verdict.complaints:
            self.say(
                Code.WORKSPACE_INVALID,
                "repairable" if verdict.mended else "blocked",
                str(path),
                "; ".join(verdict.complaints),
            )


def _is_alias(place: str, path: str) -> bool:
    """Through a symlink, or on a file system that ignores case."""
    (one, name), (other, other_name) = os.path.split(place), os.path.split(path)
    return name == other_name and os.path.isdir(one) and os.path.isdir(other) and os.path.samefile(one, other)


def _files_in(folder: str) -> list[str]:
    return [
        os.path.join(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if name != LOCK_NAME
    ]


def review_store(home: Home, listing: Listing, entries: dict[str, Entry]) -> Rearrangement:
    """Folders without an entry are left out."""
    review = _Review(home, listing, entries)
    review.run()
    review.check_workspaces()
    for path, reason in listing.unreadable.items():
        review.say(Code.FOLDER_UNREADABLE, "warning", path, reason)
    return review.result
