"""Which harnesses are running, and on what home."""

import contextlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from dshwatch.home import known_homes
from dshwatch.home.harness_config import storages_of
from dshwatch.home.layout import Home
from dshwatch.home.programs import Kind, Match, environment_of, recognise
from dshwatch.platform import processes
from dshwatch.platform.processes import Inspected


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

    def __str__(self) -> str:
        name = os.path.basename(self.program)
        remark = "" if self.homes else ", whose home cannot be told"
        if self.kind is Kind.SUSPECT:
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


def _homes_of_app(app: Inspected, match: Match, others: list[tuple[Inspected, Match]]) -> list[str]:
    """The harness that an app has started tells its home. Without one, the app's usual folders do."""
    started = [(process, its) for process, its in others if app.pid in process.ancestors]
    homes = [_named_home(one, "~/.dsh" if its.kind is Kind.HARNESS else "") for one, its in started]
    own, folder = _named_home(app), app.user_folder
    inherited_only = all(home in (None, own) for home in homes)
    if inherited_only and folder:  # an app need not heed a $DSH_HOME that it was started with
        homes += [own, *known_homes.app_homes(app.environment or {}, folder, match.program)]
    return [home for home in homes if home]


def running(owner_of: Path | None = None) -> list[Process]:
    """The harnesses of this user, and of the owner of a folder. A desktop app counts once."""
    matches = ((process, recognise(process)) for process in processes.inspect(sorted(processes.pids())))
    mine = [(process, match) for process, match in matches if match and process.runs_as_user(owner_of)]
    apps = {process.pid for process, match in mine if match.kind is Kind.APP}
    found = []
    for process, match in mine:
        if match.kind is not Kind.APP:
            homes = list(filter(None, [_named_home(process, "~/.dsh")]))
        elif apps.isdisjoint(process.ancestors):
            homes = _homes_of_app(process, match, mine)
        elif not (homes := list(filter(None, [_named_home(process)]))) or _is_window(process):
            continue
        distinct = tuple(dict.fromkeys(homes))
        one = Process(
            process.pid,
            match.program,
            process.started,
            distinct,
            match.kind,
            process.user_folder,
            _patches(process),
        )
        if any(processes.inspect([process.pid])):  # what has ended meanwhile has no home to tell
            found.append(one)
    return found


def _is_window(process: Inspected) -> bool:
    line = " ".join(process.words)
    return "--type=" in line and "node.mojom" not in line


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
