"""Gives each compaction its start and end."""

from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Json, Line, as_object, is_name
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case

_CODE = Code.COMPACTION_INVALID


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
                # The repair of turns sets its turn.
                yield Line.new("compaction/start", names | {"turn": None}, _CODE)
                is_open = True
        is_open = kind == "compaction/start" or (
            is_open and kind not in ("compaction/end", "session/end-seed")
        )
        yield line


def close_open(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """One that is still open is closed as failed, just before whatever it must not cross."""
    opened: Json | None = None
    summarised = False
    for line in lines:
        kind = line.type
        if opened and kind in ("turn/start", "turn/end", "compaction/start"):
            data = _names(opened) | {"turn": opened.get("turn"), "error": "interrupted"}
            yield Line.new("compaction/end", data, _CODE)
            opened = None
        if kind == "compaction/start":
            opened, summarised = line.data, False
        elif kind in ("compaction/end", "session/end-seed"):
            if opened and kind == "compaction/end" and not summarised:
                line.edit_data(_CODE).setdefault("error", "no summary was recorded")
            opened = None
        summarised |= kind == "compaction/summary"
        yield line
