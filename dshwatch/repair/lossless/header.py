"""Brings the header to its accepted shape, and into line with the rows, from what is known."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET

from dshwatch.formats.lines import Json, Line
from dshwatch.formats.rows import header_deviations
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged
from dshwatch.repair.lossless.fill_ins import is_newer, milliseconds

_SEED_MARKER = "session/end-seed"


def has_seed_marker(lines: Iterable[Line], case: Case) -> bool:
    return any(line.type == _SEED_MARKER and line.data.get("inherited") is True for line in lines)


def creation_time(header: Json, case: Case) -> int | None:
    """A migration refuses a parent whose catalog gives its subagent another time than the subagent does."""
    hints = case.hints
    if known := hints.created_at or milliseconds(header.get("createdAt")):
        return known
    if header.get("origin") == "subagent" and not hints.unlisted:
        case.obstacles.add("it no longer says when it was created, which must agree with its parent session")
        return None
    return next((milliseconds(line.row["time"]) for line in case.source() if "time" in line.row), 0)


def _known(name: str, header: Json, case: Case) -> object:
    """What a member should be, or None if nothing tells."""
    hints = case.hints
    match name:
        case "type":
            return "session"
        case "version":
            return case.version
        case "id":
            return case.session_id or None
        case "createdAt":
            return creation_time(header, case)
        case "isSeeded":
            return case.survey(has_seed_marker)
        case "delegationDepth":
            return hints.delegation_depth or int(header.get("origin") == "subagent")
        case "cwd":
            return hints.cwd or None
        case "parentSession":
            return hints.parent
        case "origin":
            return "subagent" if hints.subagent else None
    return None


def fill(header: Json, case: Case) -> None:
    for deviation in header_deviations(header, case.version):
        name = str(deviation.path[0])
        if is_newer(deviation, case):
            continue
        if deviation.kind != "extra" and (value := _known(name, header, case)) is not None:
            header[name] = value
        elif name == "cwd" and header[name] is not None and case.hints.cwd is UNSET:
            case.obstacles.add("nothing tells which project folder it belongs to")
        elif deviation.kind == "extra" or deviation.optional:
            header.pop(name, None)


def is_header(row: Json) -> bool:
    return "seq" not in row and bool(row.keys() & {"id", "createdAt", "cwd"})


@each_flagged
def mend(line: Line, case: Case) -> None:
    if not line.number and is_header(line.row):
        fill(line.edit(Code.HEADER_INVALID), case)


def _went_on(lines: Iterable[Line], case: Case) -> bool:
    """Whether a fork has rows of its own, so that the end of what it inherited was not just cut off."""
    first = last = next(iter(lines))
    for last in lines:
        if last.type == _SEED_MARKER:
            return True
    return last.time > first.time


def match_fork(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    has_parent = False
    for line in lines:
        if not line.number:
            has_parent = "parentSession" in line.row
            _match_header(line, case)
        elif line.number in case.flagged and line.type == _SEED_MARKER and not has_parent:
            line.edit(Code.FORK_INVALID)["data"] = {}
        yield line


def _match_header(line: Line, case: Case) -> None:
    header = line.edit(Code.FORK_INVALID)
    if case.traits.seed_in_header:
        if within_reply := [seq for number, (_, seq) in case.flagged.items() if number]:
            header["seedLength"] = max(within_reply) + 1
    elif case.survey(has_seed_marker):
        header["isSeeded"] = header.get("isSeeded") is True or "parentSession" in header
    elif case.survey(_went_on):
        header["isSeeded"] = False
