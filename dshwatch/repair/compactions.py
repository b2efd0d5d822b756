"""Closes compactions that were left open, and corrects what a replacement cites."""

from collections.abc import Iterable, Iterator

from dshwatch.check.formats import SURFACE_TYPES
from dshwatch.check.rules.base import spread
from dshwatch.repair.lines import Case, Json, Line, as_object
from dshwatch.repair.messages import replaced_seq


def _ended(lines: Iterable[Line], case: Case) -> set[str]:
    return {repr(line.data.get("compactionId")) for line in lines if line.type == "compaction/end"}


def close_open(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """One that never ends is closed as failed, just before whatever it must not cross."""
    ended = case.ahead(_ended)
    opened: Json | None = None
    for line in lines:
        kind = line.type
        if opened and kind in ("turn/start", "turn/end", "compaction/start"):
            names = {key: opened[key] for key in ("compactionId", "sourceCommandId", "turn") if key in opened}
            yield Line.new("compaction/end", names | {"error": "interrupted"}, "compaction-invalid")
            opened = None
        if kind == "compaction/start" and repr(line.data.get("compactionId")) not in ended:
            opened = line.data
        elif kind in ("compaction/end", "session/end-seed"):
            opened = None
        yield line


def cite_replaced(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    surface: list[int] = []
    for line in lines:
        if line.type in SURFACE_TYPES and (seq := line.seq) is not None:
            operation = as_object(line.row.get("surfaceOp"))
            start, end = replaced_seq(line), operation.get("endSeq", operation.get("end"))
            replaced: list[int] = []
            if not operation:
                surface.append(seq)
            elif start in surface and end in surface:
                where = slice(surface.index(start), surface.index(end) + 1)
                replaced, surface[where] = surface[where], [seq]
            if line.number in case.flagged:
                row = line.edit("surface-invalid")
                cited = spread(row.pop("sourceEventSeqs", []), seq)
                if operation and cited is not None:
                    row["sourceEventSeqs"] = (
                        sorted({*cited, *replaced}) if set(replaced) - set(cited) else cited
                    )
                elif operation:
                    row["sourceEventSeqs"] = sorted(replaced)
        yield line
