"""Gives each compaction its start and end, and corrects what a replacement cites."""

from collections.abc import Iterable, Iterator

from dshwatch.check.formats import SURFACE_TYPES
from dshwatch.check.rules.base import spread
from dshwatch.repair.lines import Case, Json, Line, as_object, is_name
from dshwatch.repair.messages import replaced_seq

_CODE = "compaction-invalid"


def _names(holder: Json) -> Json:
    return {key: holder[key] for key in ("compactionId", "sourceCommandId") if key in holder}


def open_missing(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """A summary or checkpoint outside any compaction gets a start. An end on its own says nothing."""
    is_open = False
    for line in lines:
        kind = line.type
        if line.number in case.flagged and not is_open:
            names = _names(as_object(line.data.get("source")) or line.data)
            if kind == "compaction/end":
                line.mark("remove", _CODE)
            elif kind in ("compaction/summary", "user/message") and is_name(names.get("compactionId")):
                yield Line.new(
                    "compaction/start", names | {"turn": None}, _CODE
                )  # the repair of turns sets it
                is_open = True
        is_open = kind == "compaction/start" or (
            is_open and kind not in ("compaction/end", "session/end-seed")
        )
        yield line


def _ended(lines: Iterable[Line], case: Case) -> set[str]:
    return {repr(line.data.get("compactionId")) for line in lines if line.type == "compaction/end"}


def close_open(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """One that never ends is closed as failed, just before whatever it must not cross."""
    ended = case.ahead(_ended)
    opened: Json | None = None
    for line in lines:
        kind = line.type
        if opened and kind in ("turn/start", "turn/end", "compaction/start"):
            data = _names(opened) | {"turn": opened.get("turn"), "error": "interrupted"}
            yield Line.new("compaction/end", data, _CODE)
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
