"""Makes what a row says about the messages that it replaces agree with the surface."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from dshwatch.check.rules.base import spread
from dshwatch.formats.lines import Line
from dshwatch.formats.messages import message_of, replaced_seq, result_body, result_id
from dshwatch.formats.rows import SURFACE_TYPES
from dshwatch.formats.surface import Surface, replacing
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case


def _with_ranges(lines: Iterable[Line], surface: Surface) -> Iterator[tuple[Line, list[int]]]:
    return ((line, surface.follow(line)) for line in lines)


def spare_system_prompt(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A compaction that takes in the system prompt starts just after it."""
    surface, prompts = Surface(), set[int | None]()
    for line in lines:
        if line.type == "system/message":
            prompts.add(line.seq)
        elif (named := surface.named_by(line))[1:] and named[0] in prompts and named[0] == surface.at(0):
            _start_later(line, named[1:], case)
        surface.follow(line)
        yield line


def _start_later(line: Line, span: list[int], case: Case) -> None:
    if line.type == "user/message":
        line.edit(Code.SURFACE_INVALID).update(replacing(span, case.traits))
    elif line.type.startswith("compaction/"):
        bounds = {"start": span[0], "end": span[-1]}
        line.edit_data(Code.COMPACTION_INVALID).update(shadowedRange=bounds, shadowedSeqs=span)


def _sound_citations(cited: Any, before: int) -> list[int]:
    try:
        return spread(msgspec.convert(cited, list[int | tuple[int, int]]), before) or []
    except msgspec.ValidationError:
        return []


def cite_replaced(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line, replaced in _with_ranges(lines, Surface()):
        if line.number in case.flagged and line.type in SURFACE_TYPES:
            row = line.edit(Code.SURFACE_INVALID)
            cited = _sound_citations(row.pop("sourceEventSeqs", None), line.seq or 0)
            if type(row.get("surfaceOp")) is dict:
                row["sourceEventSeqs"] = sorted({*cited, *replaced}) if set(replaced) - set(cited) else cited
        yield line


def withdraw_by_note(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Plugins roll back with a reply, which later formats forbid. An empty note hides the same range."""
    surface = Surface()
    for line, replaced in _with_ranges(lines, surface):
        if replaced and line.type == "assistant/message":
            note = case.own_message(case.derive("withdrawn-", line.seq), [])
            envelope = {"surfaceOp": line.row["surfaceOp"], "sourceEventSeqs": sorted(replaced)}
            if message_of(line).get("content") == []:
                line.edit(Code.SURFACE_INVALID).update(type="user/message", data=note, **envelope)
            elif line.seq in surface and surface.at(surface.index(line.seq or 0) + 1) is None:
                yield Line.new("user/message", note, Code.SURFACE_INVALID, **envelope)
                line.edit(Code.SURFACE_INVALID)["surfaceOp"] = "append"
                line.row.pop("sourceEventSeqs", None)
        yield line


def list_shadowed(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line, shadowed in _with_ranges(lines, Surface()):
        if shadowed and line.number in case.flagged and line.type not in SURFACE_TYPES:
            line.edit_data(Code.COMPACTION_INVALID)["shadowedSeqs"] = shadowed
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
                content = result_body(line).get("content")
                line.edit(Code.SURFACE_INVALID)["data"] = copy.deepcopy(original.data)
                result_body(line)["content"] = content
            if line.seq in wanted:
                originals[line.seq] = line
        yield line
