"""Where a writer stands in its conversation, and whether some rows could come next from there."""

from typing import Any

from msgspec import Struct, structs

from dshwatch.check.rules.turns import STEP_EVENTS
from dshwatch.formats.lines import CHUNK_TYPES, Json, Line, objects_in
from dshwatch.formats.messages import call_blocks, is_answer, result_id

_Place = tuple[Any, int, str]
"""A turn, a step, and which of them is open: `step`, `turn` or neither."""
_BOUNDARIES = ("turn/start", "turn/end", "step/start", "step/end")
_PLACED = frozenset((*_BOUNDARIES, *STEP_EVENTS, *CHUNK_TYPES))
_NAMING = ("user/message", "tool/call", "tool/result")


def _numbers(line: Line) -> tuple[int, int]:
    turn, step = (number if type(number := line.data.get(key)) is int else 0 for key in ("turn", "step"))
    return turn, step


def _place_before(line: Line) -> _Place:
    turn, step = _numbers(line)
    if line.type.startswith("turn/"):
        return (turn - 1, 0, "") if line.type == "turn/start" else (turn, 0, "turn")
    return (turn, 0, "turn") if line.type == "step/start" else (turn, step, "step")


def _place_after(line: Line) -> _Place:
    turn, step = _numbers(line)
    if line.type in ("turn/start", "step/end"):
        return turn, 0, "turn"
    return (turn, 0, "") if line.type == "turn/end" else (turn, step, "step")


class Needs(Struct, frozen=True):
    """What the first of some rows take for granted."""

    place: _Place | None = None
    name: str | None = None
    """The id of a prompt that was queued, or of a call that was made."""

    def or_else(self, later: Needs) -> Needs:
        return Needs(self.place or later.place, self.name or later.name)


class Standpoint(Struct, frozen=True):
    place: _Place | None = None
    queued: tuple[str, ...] | None = None
    calls: tuple[str, ...] | None = None

    def after(self, earlier: Standpoint) -> Standpoint:
        own = {key: value for key, value in structs.asdict(self).items() if value is not None}
        return structs.replace(earlier, **own)

    def allows(self, needs: Needs) -> bool:
        return needs.place in (None, self.place or (0, 0, ""))

    def fit(self, needs: Needs) -> tuple[bool, bool]:
        return self.allows(needs), needs.name in (*(self.queued or ()), *(self.calls or ()))


class Clues:
    """Keeps the few lines of a stretch that tell. Only those are parsed."""

    def __init__(self) -> None:
        self._first: dict[str, Line] = {}
        self._last: dict[str, Line] = {}

    def see(self, line: Line) -> None:
        kind = line.type
        if kind in _PLACED or is_answer(line):
            self._first.setdefault("place", line)
            self._last["place"] = line
        if kind in _NAMING:
            self._first.setdefault("name", line)
        elif kind == "assistant/message":
            self._last["calls"] = line
        elif kind == "agent/inbox/spliced" and line.data.get("inserted"):
            self._last["queued"] = line

    def read(self) -> tuple[Needs, Standpoint]:
        opening, naming = self._first.get("place"), self._first.get("name")
        closing, queuing, reply = (self._last.get(key) for key in ("place", "queued", "calls"))
        name = (
            repr(naming.data.get("id") or naming.data.get("callId") or result_id(naming)) if naming else None
        )
        queued = _ids(objects_in(queuing.data.get("inserted"))) if queuing else None
        calls = _ids(call_blocks(reply)) if reply else None
        return (
            Needs(_place_before(opening) if opening else None, name),
            Standpoint(_place_after(closing) if closing else None, queued, calls),
        )


def _ids(holders: list[Json]) -> tuple[str, ...]:
    return tuple(repr(holder.get("id")) for holder in holders)
