"""Works out how to put every log where the harness expects it."""

import functools
import os
import re

from msgspec import Struct, field

from dshwatch.errors import explain
from dshwatch.home.layout import (
    Home,
    Listing,
    files_in,
    generation,
    is_compressed,
    log_name,
    project_key,
    read_folder,
)
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
from dshwatch.scan.entries import Entry
from dshwatch.scan.report import Check, Severity
from dshwatch.store.checks import store_check
from dshwatch.store.encoding import Encoding
from dshwatch.store.moved_projects import folder_named_by
from dshwatch.store.strays import Strays
from dshwatch.store.twins import Choice, LogCopy, choose


class Rearrangement(Struct):
    checks: list[Check] = field(default_factory=list)
    by_log: dict[str, list[Check]] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)
    """From each destination to the file that goes there."""
    leaving: set[str] = field(default_factory=set)
    """Files that go from where they are, to a destination or else to quarantine."""
    spare: set[str] = field(default_factory=set)
    """The logs that give way to another copy."""
    rehomed: list[Outcome] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """The ids of the sessions whose log gives way to another copy."""
    kept: bool = False
    """Whether the copy that the user asked to keep was among them."""


class _Plan(Struct):
    """What is to be done about the copies of one session."""

    copies: list[LogCopy]
    choice: Choice
    place: str = ""
    moves: dict[str, str] = field(default_factory=dict)
    leaving: set[str] = field(default_factory=set)
    rebind: list[str] = field(default_factory=list)
    """The command to run instead, where the user has moved the project."""

    @property
    def logs(self) -> set[str]:
        return {path for copy in self.copies for path in (copy.path, *copy.older)}


class _Planner:
    def __init__(self, strays: Strays, encoding: Encoding, keep: str) -> None:
        self._strays, self._encoding, self._keep = strays, encoding, keep
        self._folder_named_by = functools.cache(folder_named_by)

    def plan(self, copies: list[LogCopy]) -> _Plan:
        try:
            plan = _Plan(copies, choose(copies, self._keep))
        except OSError as error:
            return _Plan(copies, Choice(obstacle=explain(error)))
        if keeper := plan.choice.keeper:
            present = [copy.folder for copy in copies if not copy.link]
            name = log_name(keeper.outcome.format, self._encoding.compressed)
            plan.place = self._strays.proper_folder(keeper.outcome, present) + os.sep + name
            plan.rebind = self._rebind_instead(keeper, plan.place) if len(copies) == 1 else []
            if obstacle := self._against_converting(keeper):
                plan.choice = Choice(obstacle=obstacle)
        if not plan.choice.obstacle and not plan.rebind:
            self._rearrange(plan)
        return plan

    def _against_converting(self, keeper: LogCopy) -> str:
        if is_compressed(keeper.path) == self._encoding.compressed:
            return ""
        if not self._encoding.certain:
            return "nothing is converted while it is unclear which encoding the harness uses"
        damaged = is_compressed(keeper.path) and any(one.content_gone for one in keeper.outcome.findings)
        return "it is damaged, and converting it would drop what cannot be read" if damaged else ""

    def _rebind_instead(self, keeper: LogCopy, place: str) -> list[str]:
        """Whoever moves a project may rename its folder in the store too. Then the header is wrong."""
        project, name = os.path.split(keeper.folder)
        key, cwd = os.path.basename(project), keeper.outcome.cwd
        renamed = (
            keeper.problem == Code.SESSION_ID_MISMATCH
            and keeper.folder != os.path.dirname(place)
            and name == os.path.basename(os.path.dirname(place))
            and key != project_key(cwd)
            and re.fullmatch(r"--.+--", key)
        )
        if not renamed or not cwd or os.path.isdir(cwd):
            return []
        return ["rebind", "folder", cwd, self._folder_named_by(key) or "NEW"]

    def _rearrange(self, plan: _Plan) -> None:
        keeper, target = plan.choice.keeper, os.path.dirname(plan.place)
        for copy in plan.copies:
            if copy is not keeper or copy.path != plan.place:
                plan.leaving.update(self._going_with(copy, plan) if keeper or copy.problem else ())
        if not keeper or keeper.path == plan.place:
            return
        plan.moves[plan.place] = keeper.path
        staying = plan.logs - plan.leaving
        for path in sorted(self._going_with(keeper, plan) - {keeper.path, keeper.link}):
            if (version := generation(path)) < 0:
                destination = target + path.removeprefix(keeper.folder)
                plan.moves |= {} if os.path.lexists(destination) else {destination: path}
            elif version < keeper.outcome.format:
                destination = target + os.sep + log_name(version, self._encoding.compressed)
                plan.moves |= {} if destination in staying else {destination: path}

    def _going_with(self, copy: LogCopy, plan: _Plan) -> set[str]:
        """What leaves its place when this copy does."""
        if copy.link or copy.problem == Code.LOG_IN_PROJECT_FOLDER:
            return {copy.link or copy.path}
        keeper = plan.choice.keeper
        if keeper and copy.folder != os.path.dirname(plan.place):
            beside = set(files_in(copy.folder))
            others = {path for path in beside if generation(path) < 0}
            return {copy.path, *copy.older, *(others if beside - others <= plan.logs else ())}
        odd, newest = copy.problem == Code.WRONG_ENCODING, keeper.outcome.format if keeper else 0
        return {copy.path, *(path for path in copy.older if odd or generation(path) >= newest)}


def _block_collisions(plans: list[_Plan]) -> None:
    """A log may move in with another session's logs only if those move out."""
    owners = {path: plan for plan in plans for path in plan.leaving}
    waiting: dict[int, list[tuple[_Plan, str]]] = {}
    blocked: list[tuple[_Plan, str]] = []
    for plan in plans:
        occupant = read_folder(os.path.dirname(plan.place), Listing()) if plan.moves else None
        logs = {occupant.path + os.sep + name for name in occupant.names} if occupant else set()
        for log in sorted(logs - plan.logs):
            owner = owners.get(log)
            (waiting.setdefault(id(owner), []) if owner else blocked).append((plan, log))
    for plan, log in blocked:
        plan.choice, plan.moves, plan.leaving = Choice(obstacle=f"{log} is in the way"), {}, set()
        blocked += waiting.pop(id(plan), [])


def _mismatch_error(copy: LogCopy) -> str:
    if (named := generation(copy.path)) != copy.outcome.format:
        return f"filename identifies v{named}, but its header identifies v{copy.outcome.format}"
    return f'header id "{copy.outcome.id}" and cwd identify'


def _checks_of(plan: _Plan) -> list[Check]:
    choice, checks = plan.choice, []
    has_twins = len({copy.folder for copy in plan.copies if copy.problem != Code.LOG_IN_PROJECT_FOLDER}) > 1
    for copy in plan.copies:
        problem, detail, fix = copy.problem, choice.obstacle or copy.detail, plan.rebind
        if has_twins and copy is not choice.keeper and problem in (None, Code.SESSION_ID_MISMATCH):
            problem = Code.DUPLICATE_SESSION
            detail = choice.obstacle or f"the session stays at {plan.place}"
        if fix:
            detail = f"it names the project folder {copy.outcome.cwd}, which is gone, so it is not moved back"
        elif choice.diverged:
            one = copy if copy.outcome.id else next(other for other in plan.copies if other.outcome.id)
            fix = ["repair", str(one.outcome.id), "--keep", one.path]
            detail += "; read each with `export PATH`, and choose one with --keep"
        if problem:
            severity: Severity = "blocked" if choice.obstacle else "repairable"
            quote = _mismatch_error(copy) if problem == Code.SESSION_ID_MISMATCH else None
            checks.append(store_check(problem, severity, copy.link or copy.path, detail, fix, quote))
    return checks


def plan_placement(
    home: Home, listing: Listing, entries: dict[str, Entry], encoding: Encoding, keep: str = ""
) -> Rearrangement:
    strays, result = Strays(home, listing, entries, encoding.compressed), Rearrangement()
    planner = _Planner(strays, encoding, keep)
    plans = [planner.plan(copies) for copies in strays.find()]
    if encoding.wholly_wrong:  # which copy is the odd one is for the user to say
        plans = [plan for plan in plans if all(copy.problem != Code.WRONG_ENCODING for copy in plan.copies)]
    _block_collisions(plans)
    for plan in plans:
        result.checks += (checks := _checks_of(plan))
        by_path = {check.path: check for check in checks}
        for copy in plan.copies:
            folder = listing.folders.get(copy.folder)
            if checks and folder and (folder.log not in result.by_log or copy.path == folder.log):
                result.by_log[folder.log] = [by_path.get(copy.path, checks[0])]
        result.moves |= plan.moves
        result.leaving |= plan.leaving
        if keeper := plan.choice.keeper:
            result.spare |= {copy.path for copy in plan.copies if copy is not keeper}
            result.kept |= keeper.is_at(keep)
            result.rehomed += [keeper.outcome] if plan.moves else []
            if len(plan.copies) > 1 and (plan.moves or keeper.is_at(keep)):
                result.replaced.append(str(keeper.outcome.id))
    if not encoding.wholly_wrong:
        result.checks += [store_check(Code.WRONG_ENCODING, "repairable", path) for path in strays.unread]
    result.checks += [
        store_check(
            Code.NOT_CHECKED, "warning", link, "it is a symlink, and the harness lists nothing behind one"
        )
        for link in strays.lone_links
    ]
    return result
