"""What a person saw that never became a message: a reply that broke off, and a prompt left waiting."""

from typing import Any

from dshwatch.formats.lines import Json, Line, as_text, objects_in
from dshwatch.formats.messages import pieces
from dshwatch.transcript.entries import Part, parts_of

_STREAMED: dict[str, Any] = {
    **dict.fromkeys(("text-delta", "text-chunks"), "text"),
    **dict.fromkeys(("reasoning-delta", "reasoning-chunks"), "reasoning"),
    **dict.fromkeys(("tool-call-delta", "tool-call-chunks"), "call"),
}


def streamed_parts(lines: list[Line]) -> list[Part]:
    """A reply as its recorded stream has it."""
    blocks: dict[tuple[str, str], tuple[Part, list[str]]] = {}
    for _, kind, piece in pieces(lines):
        if kind not in _STREAMED:
            continue
        key = _STREAMED[kind], str(piece.get("index"))
        part, fragments = blocks.setdefault(key, (Part(_STREAMED[kind], ""), []))
        part.name = part.name or as_text(piece.get("name") or "")
        run = piece.get("texts", piece.get("args"))
        single = piece.get("text", piece.get("argumentsDelta"))
        fragments += (one for one in (run if type(run) is list else [single]) if type(one) is str)
    parts = [Part(part.kind, "".join(fragments), part.name) for part, fragments in blocks.values()]
    return [part for part in parts if part.text or part.name]


class Inbox:
    """Follows the prompts that were typed until each shows up as a message."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[tuple[Json, Any]]] = {}
        self._taken: dict[str, tuple[Json, Any]] = {}

    def splice(self, line: Line) -> None:
        data = line.data
        queue = self._waiting.setdefault(str(data.get("target")), [])
        start, count = (max(n, 0) if type(n) is int else 0 for n in map(data.get, ("start", "removedCount")))
        inserted = [(message, line.row.get("time")) for message in objects_in(data.get("inserted"))]
        if not inserted and "outcome" not in data:  # neither edited nor cancelled
            self._taken |= {str(one[0].get("id")): one for one in queue[start : start + count]}
        queue[start : start + count] = inserted

    def delivered(self, message: Json) -> None:
        if self._taken.pop(str(message.get("id")), None) is None and self._taken:
            oldest = next(iter(self._taken))
            if parts_of(self._taken[oldest][0].get("content")) == parts_of(message.get("content")):
                del self._taken[oldest]

    def undelivered(self) -> list[tuple[Json, Any]]:
        """Each message that a turn took and never recorded, with its time. It is told once."""
        taken, self._taken = self._taken, {}
        return list(taken.values())

    def waiting(self) -> list[tuple[Json, Any]]:
        return [*self._taken.values(), *(one for queue in self._waiting.values() for one in queue)]
