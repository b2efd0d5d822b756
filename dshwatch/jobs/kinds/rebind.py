"""Prepares pointing sessions at a moved project folder, at another preset, or at their workspaces."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.formats.traits import TRAITS
from dshwatch.home.layout import (
    Folder,
    Listing,
    files_in,
    generation,
    is_same_folder,
    project_key,
    read_folder,
)
from dshwatch.home.records import read_stamped
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import edit_sidebar, reset_records, update_records
from dshwatch.jobs.intents import Rebind
from dshwatch.jobs.rewriting import UNREADABLE, rewrite
from dshwatch.jobs.work import Work
from dshwatch.logs.follow import check_file
from dshwatch.platform.files import is_absolute, is_file, private_folder, replace, stamp_of
from dshwatch.problems.findings import Outcome
from dshwatch.repair.edits.rebind import Rebinding, Relocation, of_folder, of_preset
from dshwatch.scan.scanner import Scanner
from dshwatch.store.sidebar import Sidebar
from dshwatch.store.twins import is_hidden
from dshwatch.store.workspaces import judge
from dshwatch.text import plural

Advance = Callable[[float], None]
Sessions = Iterable[tuple[Folder, Outcome]]


class _Rebinder:
    """Rewrites sessions one by one. One that cannot be is left whole, and named."""

    def __init__(self, scanner: Scanner, rebinding: Rebinding, scratch: Path) -> None:
        self._home, self._rebinding, self._scratch = scanner.home, rebinding, scratch
        self._copies = Counter(folder.id for folder in scanner.listing.folders.values())
        self._files = 0
        self._changes: list[Change] = []
        self._details: list[str] = []
        self.rebound: dict[str, Outcome] = {}
        self.left: dict[str, str] = {}

    def _candidate(self, path: str) -> Path:
        self._files += 1
        return private_folder(self._scratch) / f"{self._files}-{os.path.basename(path)}"

    def take(self, folder: Folder, outcome: Outcome, cwd: str | None = None) -> None:
        """With a `cwd`, the session moves to the folder of that project."""
        try:
            if outcome.format not in TRAITS:
                raise RefusedError("a newer harness wrote it")
            if not outcome.id:
                raise RefusedError(UNREADABLE)
            if self._copies[folder.id] > 1 or outcome.id != folder.id:
                raise RefusedError("it is misplaced or has a second copy; run `repair --all` first")
            target = self._home.folder(cwd, folder.id) if cwd else folder.path
            target = folder.path if is_same_folder(target, folder.path) else target
            if target != folder.path and read_folder(target, Listing()):
                raise RefusedError(f"{target} is in the way")
            changes, after = self._changes_of(folder, outcome, target)
        except RefusedError as error:
            self.left[folder.id] = f"{folder.id} ({error})"
            return
        self._changes += changes
        self._details.append(f"{folder.id}: {after.folder or after.cwd}" if cwd else folder.id)
        self.rebound[folder.id] = after

    def _changes_of(self, folder: Folder, outcome: Outcome, target: str) -> tuple[list[Change], Outcome]:
        arriving, leaving, after = [], [], outcome
        for path in files_in(folder.path):
            stamp, content = stamp_of(path), self._candidate(path)
            if os.path.islink(path):
                raise RefusedError(f"{path} is a symlink")
            if path == folder.log:
                after = rewrite(path, outcome, self._rebinding, content)
            elif generation(path) not in TRAITS or not self._rewrites_older(path, content):
                if target == folder.path:
                    continue
                replace(content, Path(path))
            destination = target + path.removeprefix(folder.path)
            mode = stat.S_IMODE(os.stat(path).st_mode)
            arriving.append(
                Change(
                    Path(destination), content, stamp if destination == path else stamp_of(destination), mode
                )
            )
            leaving += [Change(Path(path), None, stamp)] if destination != path else []
        return arriving + leaving, after

    def _rewrites_older(self, log: str, content: Path) -> bool:
        """The harness no longer reads it, so a damaged one moves as it is."""
        try:
            rewrite(log, check_file(log), self._rebinding, content)
        except RefusedError:
            return False
        return True

    def work(self, summary: str, companions: list[Change]) -> Work:
        left = sorted(self.left.values())
        if left:
            named = "; ".join(left[:3]) + ("; and others" if len(left) > 3 else "")
            rest = f"{plural(len(left), 'session')} could not be changed: {named}"
            if not self.rebound:
                raise RefusedError(rest)
            summary += f", but {rest}"
        details = self._details + [f"not changed: {one}" for one in left]
        return Work(summary, companions + self._changes, details=details, incomplete=bool(left))


def _sessions(scanner: Scanner, advance: Advance) -> Iterator[tuple[Folder, Outcome]]:
    folders = scanner.listing.folders.values()
    for number, folder in enumerate(folders):
        advance(number / len(folders))
        yield folder, scanner.entries[folder.log].outcome


def _rebind_folder(job: Rebind, scanner: Scanner, sessions: Sessions, scratch: Path) -> Work:
    if not os.path.isdir(job.new):
        raise RefusedError(f"{job.new} is not a folder")
    home, relocate = scanner.home, _relocation(job)
    rebinder = _Rebinder(scanner, of_folder(relocate), scratch)
    for folder, outcome in sessions:
        if not outcome.id or outcome.format not in TRAITS:  # only its place tells which project it is of
            if os.path.basename(os.path.dirname(folder.path)) == project_key(job.old or None):
                rebinder.take(folder, outcome)
        elif (cwd := relocate(outcome.cwd)) or (outcome.folder and relocate(outcome.folder)):
            rebinder.take(folder, outcome, cwd)
    rebound = rebinder.rebound

    def follow(sidebar: Sidebar) -> bool:
        moved = sidebar.move(relocate)
        return bool(sidebar.group(rebound.values()) or moved)

    sidebar = edit_sidebar(home, follow, companion=bool(rebound))
    if not rebound and not rebinder.left and not sidebar:
        raise RefusedError(
            f"no session is in {job.old}" if job.old else "every session names a project folder"
        )
    records = update_records(
        home, {one: {"cwd": after.cwd} if after.cwd else {} for one, after in rebound.items()}
    )
    return rebinder.work(f"{plural(len(rebound), 'session')} moved to {job.new}", records + sidebar)


def _relocation(job: Rebind) -> Callable[[object], str | None]:
    """Headers hold the folder as it was typed, perhaps through a symlink, and workspaces as it resolves."""
    spellings = [Relocation(job.old, job.new)]
    if is_absolute(job.old):
        parent, name = os.path.split(job.old)
        spellings.append(Relocation(os.path.join(os.path.realpath(parent), name), job.new))

    def relocate(path: object) -> str | None:
        paths = [path]
        if type(path) is str and is_absolute(path) and "\0" not in path and not os.path.isdir(path):
            paths.append(os.path.realpath(path))
        return next(filter(None, (one(spelt) for spelt in paths for one in spellings)), None)

    return relocate


def _rebind_preset(job: Rebind, scanner: Scanner, sessions: Sessions, scratch: Path) -> Work:
    rebinder = _Rebinder(scanner, of_preset(job.old, job.new), scratch)
    for folder, outcome in sessions:
        if outcome.preset == job.old:
            rebinder.take(folder, outcome)
    if not rebinder.rebound and not rebinder.left:
        raise RefusedError(f"no session uses the preset {job.old}")
    summary = f"{plural(len(rebinder.rebound), 'session')} given the preset {job.new}"
    return rebinder.work(summary, reset_records(scanner.home, rebinder.rebound))


def _rebind_workspaces(scanner: Scanner, sessions: Sessions) -> Work:
    home, grouped = scanner.home, []
    if not is_file(home.workspaces):
        return Work("there is no workspace.json, so the harness groups every session when it next starts")
    verdict = judge(read_stamped(home.workspaces)[0])
    if verdict.mended is None:
        raise RefusedError(f"{home.workspaces} is damaged; run `repair --all` first")
    if not verdict.familiar:
        raise RefusedError(f"{home.workspaces} is of a version that this dshwatch does not know")
    outcomes = [outcome for _, outcome in sessions if not is_hidden(outcome)]

    def group(sidebar: Sidebar) -> bool:
        grouped.extend(sidebar.group(outcomes))
        return bool(grouped)

    changes = edit_sidebar(home, group, companion=False)
    cwds = Counter(outcome.cwd for outcome in outcomes if not outcome.subagent)
    homeless = sum(count for cwd, count in cwds.items() if not os.path.isdir(cwd or ""))
    message = (
        f"{plural(len(grouped), 'session')} put back in the sidebar"
        if grouped
        else "no session has fallen out of its workspace"
    )
    if homeless:
        message += (
            f"; for {plural(homeless, 'session')} the project folder is gone, which takes `rebind folder`"
        )
    return Work(message, changes, details=grouped)


def prepare(job: Rebind, scanner: Scanner, scratch: Path, advance: Advance) -> Work:
    scanner = Scanner(scanner.settings, scanner.index)
    scanner.refresh()
    sessions = _sessions(scanner, advance)
    if job.what == "workspaces":
        return _rebind_workspaces(scanner, sessions)
    return (_rebind_folder if job.what == "folder" else _rebind_preset)(job, scanner, sessions, scratch)
