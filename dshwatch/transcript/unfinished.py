"""What a person saw that never became a message: a reply that broke off, and a prompt left waiting."""

from typing import Any

from dshwatch.formats.inbox import Inbox
from dshwatch.formats.lines import Json, Line, as_text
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


class Prompts:
    """Follows the prompts that were typed until each shows up as a message."""

    def __init__(self) -> None:
        self._inbox = Inbox()
        self._taken: dict[str, Json] = {}

    def splice(self, line: Line) -> None:
        taken = self._inbox.follow(line)
        if not line.data.get("inserted") and "outcome" not in line.data:  # neither edited nor cancelled
            self._taken |= {str(message.get("id")): message for message in taken}

    def delivered(self, message: Json) -> None:
        if self._taken.pop(str(message.get("id")), None) is None and self._taken:
            oldest = next(iter(self._taken))
            if parts_of(self._taken[oldest].get("content")) == parts_of(message.get("content")):
                del self._taken[oldest]

    def undelivered(self) -> list[Json]:
        """Those that a turn took and never recorded. Each is told once."""
        taken, self._taken = self._taken, {}
        return list(taken.values())

    def waiting(self) -> list[Json]:
        return [*self._taken.values(), *self._inbox.waiting()]
