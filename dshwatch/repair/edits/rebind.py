"""Points a log at another project folder or agent preset, or corrects its header."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from msgspec import Struct

from dshwatch.formats.lines import Json, Line, Source


class Rebinding(Struct, frozen=True):
    """A change to a member of the header, and to the rows that set that member anew later."""

    member: str
    replace: Callable[[Any], Any]
    """From a value, or None where the header has none, to the new one, or to None if it stays."""
    row_type: str = ""

    def change(self, holder: Json) -> bool:
        new = self.replace(holder.get(self.member))
        if new is None or new == holder.get(self.member):
            return False
        holder[self.member] = new
        return True

    def change_row(self, line: Line) -> bool:
        return line.type == self.row_type and self.member in line.data and self.change(line.data)

    def apply(self, source: Source) -> Source:
        def read() -> Iterator[Line]:
            for number, line in enumerate(source()):
                if self.change_row(line) if number else line.row and self.change(line.row):
                    line.serialise()
                yield line

        return read


def is_windows_path(path: str) -> bool:
    """By its spelling, whatever this system is: homes are carried from one system to another."""
    return bool(re.match(r"[A-Za-z]:([/\\]|$)|\\\\", path))


def _pure(path: str) -> PurePath:
    return PureWindowsPath(path) if is_windows_path(path) else PurePosixPath(path)


class Relocation(Struct, frozen=True):
    """A folder that has moved. An empty `old` stands for sessions that name no folder."""

    old: str
    new: str

    def __call__(self, path: object) -> str | None:
        """The new place of what lay at or below the old folder."""
        if not self.old or type(path) is not str:
            return self.new if path is None and not self.old else None
        found, old, new = _pure(path), _pure(self.old), _pure(self.new)
        if not _is_within(found, old) or (new != old and _is_within(new, old) and _is_within(found, new)):
            return None
        moved = str(new.joinpath(*found.parts[len(old.parts) :]))
        return moved if moved != path else None


def _is_within(path: PurePath, folder: PurePath) -> bool:
    return type(path) is type(folder) and path.is_relative_to(folder)


def of_folder(relocate: Callable[[Any], str | None]) -> Rebinding:
    return Rebinding("cwd", relocate, "working-directory/change")


def of_preset(old: str, new: str) -> Rebinding:
    return Rebinding("agentPreset", lambda name: new if name == old else None, "agent-preset/selected")


def of_creation_time(created_at: int) -> Rebinding:
    return Rebinding("createdAt", lambda _: created_at)


def with_cwd(source: Source, cwd: str) -> Source:
    """A copy from before its project was moved, as it would be had it been rebound to `cwd`."""
    old = next(source(), Line(b"")).row.get("cwd")
    return of_folder(Relocation(old if type(old) is str else "", cwd)).apply(source)
