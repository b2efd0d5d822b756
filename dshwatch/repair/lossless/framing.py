"""Repairs of what lies around the events: stray bytes and the header."""

import codecs
from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Line
from dshwatch.formats.rows import header_deviations, parse_header
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged
from dshwatch.repair.lossless.evident import first_time, milliseconds


def rewrite(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Reading a log and writing it out is all that it takes to frame it properly."""
    return iter(lines)


@each_flagged
def strip_stray_bytes(line: Line, case: Case) -> None:
    if line.number:
        line.mark("remove", Code.STRAY_BYTES)
    elif line.raw.startswith(codecs.BOM_UTF8):
        line.edit(Code.STRAY_BYTES).update(parse_header(line.raw))


@each_flagged
def mend_header(line: Line, case: Case) -> None:
    if not line.row or "seq" in line.row:
        return
    header = line.edit(Code.HEADER_INVALID)
    has_parent = "parentSession" in header
    for deviation in header_deviations(header, case.version):
        name = str(deviation.path[0])
        if name == "isSeeded" and deviation.kind != "extra":
            rows = case.source()
            header[name] = any(row.type == "session/end-seed" and row.data.get("inherited") for row in rows)
        elif name == "delegationDepth" and not has_parent:
            header[name] = 0
        elif name == "createdAt":
            header[name] = milliseconds(header.get(name)) or first_time(case)
        elif name in ("type", "version"):
            header[name] = "session" if name == "type" else case.version
        elif deviation.kind == "extra" or (deviation.optional and header[name] is None):
            del header[name]
