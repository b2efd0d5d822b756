"""Points a log at another project folder or agent preset, or makes a parent and its subagents agree."""

from collections.abc import Callable, Iterator
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from msgspec import Struct

from dshwatch.formats.lines import Json, Line, Source
from dshwatch.text import is_windows_path


class Rebinding(Struct, frozen=True):
    """A change to the header and to the rows of one type, which moves no seq and touches no message."""

    of_header: Callable[[Json], Json]
    row_type: str
    of_data: Callable[[Json], Json]

    def change_header(self, line: Line) -> bool:
        return _replace(line, line.row, self.of_header)

    def change_row(self, line: Line) -> bool:
        return line.type == self.row_type and _replace(line, line.data, self.of_data)

    def apply(self, source: Source) -> Source:
        def read() -> Iterator[Line]:
            for number, line in enumerate(source()):
                (self.change_row if number else self.change_header)(line)
                yield line

        return read


def _replace(line: Line, members: Json, change: Callable[[Json], Json]) -> bool:
    if not members or (new := change(members)) == members:
        return False
    members.clear()
    members.update(new)
    line.serialise()
    return True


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


def _of_setting(member: str, row_type: str, replace: Callable[[Any], str | None]) -> Rebinding:
    """The header holds the setting, and rows of that type set it anew."""

    def change(members: Json) -> Json:
        return members | {member: new} if (new := replace(members.get(member))) else members

    return Rebinding(change, row_type, lambda data: change(data) if member in data else data)


def of_folder(relocate: Callable[[Any], str | None]) -> Rebinding:
    return _of_setting("cwd", "working-directory/change", relocate)


def of_preset(old: str, new: str) -> Rebinding:
    return _of_setting("agentPreset", "agent-preset/selected", lambda name: new if name == old else None)


def of_family(header: Json, descriptors: dict[str, Json]) -> Rebinding:
    """Gives the header these members, and records each subagent as its own descriptor has it."""

    def record(entry: Json) -> Json:
        if not (descriptor := descriptors.get(str(entry.get("childId")))):
            return entry
        role = {"mode": descriptor.get("mode", "continuable")}  # the first descriptors name no mode
        role |= {"label": descriptor["label"]} if "label" in descriptor else {}
        return {key: value for key, value in entry.items() if key != "label"} | role

    return Rebinding(lambda members: members | header, "subagent/catalog", record)
