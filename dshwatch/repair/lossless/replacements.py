"""Makes what a row says about the messages that it replaces agree with the surface."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch.check.rules.base import spread
from dshwatch.formats.lines import Line, as_object
from dshwatch.formats.messages import message_of, replaced_seq, result_body, result_id
from dshwatch.formats.rows import SURFACE_TYPES
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case


def _span(surface: list[int], start: Any, end: Any) -> slice | None:
    try:
        first, last = surface.index(start), surface.index(end)
    except ValueError:
        return None
    return slice(first, last + 1) if first <= last else None


def _with_ranges(lines: Iterable[Line], surface: list[int]) -> Iterator[tuple[Line, list[int]]]:
    """Each line with the messages that it replaces, or that its compaction will. Keeps `surface` current."""
    for line in lines:
        named: list[int] = []
        if line.type in SURFACE_TYPES and (seq := line.seq) is not None:
            operation = as_object(line.row.get("surfaceOp"))
            if not operation:
                surface.append(seq)
            elif where := _span(surface, replaced_seq(line), operation.get("endSeq", operation.get("end"))):
                named, surface[where] = surface[where], [seq]
        elif line.type in ("compaction/summary", "compaction/prune"):
            bounds = as_object(line.data.get("shadowedRange"))
            if where := _span(surface, bounds.get("start"), bounds.get("end")):
                named = surface[where]
        yield line, named


def cite_replaced(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line, replaced in _with_ranges(lines, []):
        if line.number in case.flagged and line.type in SURFACE_TYPES:
            row = line.edit(Code.SURFACE_INVALID)
            cited = spread(row.pop("sourceEventSeqs", []), line.seq or 0) or []
            if type(row.get("surfaceOp")) is dict:
                row["sourceEventSeqs"] = sorted({*cited, *replaced}) if set(replaced) - set(cited) else cited
        yield line


def withdraw_by_note(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Plugins roll back with a reply, which later formats forbid. An empty note hides the same range."""
    surface: list[int] = []
    for line, replaced in _with_ranges(lines, surface):
        if replaced and line.type == "assistant/message":
            note = case.own_message(case.derive("withdrawn-", line.seq), [])
            envelope = {"surfaceOp": line.row["surfaceOp"], "sourceEventSeqs": sorted(replaced)}
            if message_of(line).get("content") == []:
                line.edit(Code.SURFACE_INVALID).update(type="user/message", data=note, **envelope)
            elif surface[-1] == line.seq:
                yield Line.new("user/message", note, Code.SURFACE_INVALID, **envelope)
                line.edit(Code.SURFACE_INVALID)["surfaceOp"] = "append"
                line.row.pop("sourceEventSeqs", None)
        yield line


def list_shadowed(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line, shadowed in _with_ranges(lines, []):
        if shadowed and line.number in case.flagged and line.type not in SURFACE_TYPES:
            line.edit(Code.COMPACTION_INVALID)["data"]["shadowedSeqs"] = shadowed
        yield line


def _pruned(lines: Iterable[Line], case: Case) -> set[int | None]:
    return {
        replaced_seq(line) for line in lines if line.number in case.flagged and line.type == "tool/result"
    }


def match_pruned(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A result that replaces another for the same call takes all but its content from that one."""
    wanted = case.ahead(_pruned)
    originals: dict[int | None, Line] = {}
    for line in lines:
        if line.type == "tool/result":
            original = originals.get(replaced_seq(line)) if line.number in case.flagged else None
            if original and result_id(original) == result_id(line):
                content = result_body(line)["content"]
                line.edit(Code.SURFACE_INVALID)["data"] = copy.deepcopy(original.data)
                result_body(line)["content"] = content
            if line.seq in wanted:
                originals[line.seq] = line
        yield line
