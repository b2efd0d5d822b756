"""Which harnesses are running, and on what home."""

import contextlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from dshwatch.home.harness_config import storages_of
from dshwatch.home.layout import Home
from dshwatch.home.programs import Kind, Match, environment_of, recognise
from dshwatch.platform import processes
from dshwatch.platform.processes import Inspected
lazy from dshwatch.home import known_homes


class Process(Struct, frozen=True):
    pid: int
    program: str
    started: float
    homes: tuple[str, ...]
    """Those that it may use, spelt as it has them. Empty if that cannot be told."""
    kind: Kind = Kind.HARNESS
    user_folder: str | None = None
    """What `~` is to it."""
    patches: tuple[Path, ...] = ()
    """The config files that its command line adds."""
    parts: tuple[int, ...] = ()
    """Its own pid, and for a desktop app those of its other processes."""

    def __str__(self) -> str:
        name = os.path.basename(self.program)
        remark = "" if self.homes else ", whose home cannot be told"
        if self.kind.is_desktop:
            remark = f", a desktop app that lives on in the tray{remark}"
        elif self.kind is Kind.SUSPECT:
            remark = ", a Node program that was given this home and hides its command line"
        return f"{'dsh' if name in ('bin.js', 'bin.ts') else name} (pid {self.pid}{remark})"


def _named_home(process: Inspected, default: str = "") -> str | None:
    """As the harness resolves it."""
    environment = environment_of(process)
    if environment is None:
        return None
    named = environment["DSH_HOME"] if environment.get("DSH_HOME", "").strip() else default
    if named == "~" or named.startswith(("~/", "~\\")):
        return process.user_folder and os.path.normpath(os.path.join(process.user_folder, named[2:]))
    return process.absolute(named) if named else None


def _patches(process: Inspected) -> tuple[Path, ...]:
    named = [word for flag, word in itertools.pairwise(process.words) if flag == "--patch"]
    named += [word.partition("=")[2] for word in process.words if word.startswith("--patch=")]
    return tuple(map(Path, filter(None, map(process.absolute, named))))


def _told_home(process: Inspected, match: Match) -> str | None:
    return _named_home(process, "" if match.kind.is_desktop else "~/.dsh")


def _homes_of_app(app: Inspected, match: Match, family: list[tuple[Inspected, Match]]) -> list[str | None]:
    """The harness that an app has started tells its home. Without one, the app's usual folders do."""
    own = _named_home(app)
    told = [(_told_home(one, its), its.kind) for one, its in family]
    # The app itself need not heed a $DSH_HOME that it was started with, and that its windows inherit.
    if homes := [home for home, kind in told if home and (kind is not Kind.APP or home != own)]:
        return [*homes]
    usual = app.user_folder and known_homes.app_homes(app.environment or {}, app.user_folder, match.program)
    return [own, *(usual or ())]


def running(owner_of: Path | None = None) -> list[Process]:
    """The harnesses of this user, and of the owner of a folder. The parts of a desktop app count as one."""
    matches = ((process, recognise(process)) for process in processes.inspect(sorted(processes.pids())))
    mine = [(process, match) for process, match in matches if match and process.runs_as_user(owner_of)]
    desktop = {process.pid for process, match in mine if match.kind.is_desktop}
    found = []
    for process, match in mine:
        if not match.kind.is_desktop:
            family, homes = [(process, match)], [_told_home(process, match)]
        elif desktop.isdisjoint(process.ancestors):
            family = [(one, its) for one, its in mine if one is process or process.pid in one.ancestors]
            homes = _homes_of_app(process, match, family)
        else:
            continue
        one = Process(
            process.pid,
            match.program,
            process.started,
            tuple(dict.fromkeys(filter(None, homes))),
            match.kind,
            process.user_folder,
            tuple(patch for part, _ in family for patch in _patches(part)),
            tuple(part.pid for part, _ in family),
        )
        if any(processes.inspect([process.pid])):  # what has ended meanwhile has no home to tell
            found.append(one)
    return found


def same_folder(one: str | Path, other: str | Path) -> bool:
    with contextlib.suppress(OSError):
        if os.path.samefile(one, other):
            return True
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


def _writes_in(other: str, patches: tuple[Path, ...], home: Home) -> bool:
    """Whether a harness on the home `other` writes where this home keeps things."""
    if same_folder(other, home.root):
        return True
    return any(
        theirs and same_folder(theirs, ours)
        for profile in storages_of(Path(other), patches)
        for theirs, ours in ((profile.sessions, home.sessions), (profile.storages, home.storages))
    )


def harnesses(home: Home) -> list[Process]:
    """Those that use `home`, or may."""
    return [
        process
        for process in running(home.root)
        if not process.homes or any(_writes_in(other, process.patches, home) for other in process.homes)
    ]


def any_harness_among(pids: Iterable[int]) -> bool:
    return any(map(recognise, processes.inspect(pids)))
