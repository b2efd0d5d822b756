"""Repairs of what lies around the events: framing, stray bytes and lines that are no rows."""

import codecs
import re
from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Line, is_name
from dshwatch.formats.rows import parse_header
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged

_ROW_START = re.compile(rb'(?=\{"type":"[^"]{1,100}","seq0?":\d)')


def rewrite(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Reading a log and writing it out is all that it takes to frame it properly."""
    return iter(lines)


@each_flagged
def strip_stray_bytes(line: Line, case: Case) -> None:
    if line.number:
        line.mark("remove", Code.STRAY_BYTES)
    elif line.raw.startswith(codecs.BOM_UTF8):
        line.edit(Code.STRAY_BYTES).update(parse_header(line.raw))


def is_unreadable(line: Line, case: Case) -> bool:
    return bool(line.number) and line.number in case.flagged and not is_name(line.row.get("type"))


def _parts(line: Line) -> list[Line]:
    return [Line(part.rstrip() + b"\n") for part in _ROW_START.split(line.raw) if part.strip()]


def without_junk(line: Line) -> Iterator[Line]:
    """An unreadable line goes. Whole rows that were glued into it stay."""
    yield line.mark("remove", Code.ROW_UNREADABLE)
    yield from (
        part.mark("insert", Code.ROW_UNREADABLE) for part in _parts(line) if is_name(part.row.get("type"))
    )


def junk_holds_no_row(case: Case) -> bool:
    """The seqs tell: the row after each piece of junk is the very one that was due."""
    expected, after_junk = 0, False
    for line in case.source():
        unreadable = is_unreadable(line, case)
        for part in _parts(line) if unreadable else [line] if line.number else []:
            if unreadable and not is_name(part.row.get("type")):
                after_junk = True
            elif (seq := part.seq) is not None:
                if after_junk and seq != expected:
                    return False
                expected, after_junk = seq + part.width, False
    return not after_junk


def drop_junk(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line in lines:
        yield from without_junk(line) if is_unreadable(line, case) else [line]
