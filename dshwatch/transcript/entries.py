"""What a conversation is made of for a reader: messages, and notes on what happened between them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct, field

from dshwatch import jsontext, text
from dshwatch.formats.lines import as_object, as_text

Kind = Literal["user", "assistant", "tool", "system", "developer", "context", "gap", "failure", "note"]
"""`context` is what the harness or a plugin put in the user's place. A `gap` is anything missing."""
Replaced = Literal["hidden", "compacted", "replaced"]

NOTES: tuple[Kind, ...] = ("gap", "failure", "note")
_SPEAKERS: dict[Kind, str] = {"user": "User", "assistant": "Assistant", "tool": "Assistant"}
_REPLACED_LABELS: dict[Replaced, str] = {
    "hidden": "hidden from the model",
    "compacted": "compacted: the model sees a shorter form",
    "replaced": "replaced by a later message",
}
_FOLDED_LABELS: dict[Kind, str] = {
    "system": "System prompt",
    "developer": "Instructions",
    "context": "Added context",
}


class Part(Struct, array_like=True, gc=False):
    kind: Literal["text", "reasoning", "call", "attachment"]
    text: str
    name: str = ""
    """Of the tool, or of the type of attachment."""

    def arguments(self) -> list[tuple[str, str]]:
        """A call's arguments by name. If they are no JSON object, the one name is empty."""
        try:
            named = as_object(jsontext.loads(self.text.encode(errors="backslashreplace")))
            return [(name, as_text(value)) for name, value in named.items()] or [("", self.text)]
        except ValueError, RecursionError:
            return [("", self.text)]


class Entry(Struct, array_like=True, gc=False):
    kind: Kind
    parts: list[Part]
    seq: int | None = None
    """Of a message, or else of the event that it stands at."""
    time: int | None = None
    turn: int | None = None
    origin: str = ""
    """The tool that gave a result, or the plugin that added context."""
    failed: bool = False
    remarks: list[str] = field(default_factory=list)
    recorded: bool = False
    """It is a message's own row. Otherwise it is a note, or was pieced together from other rows."""
    row: bytes = b""

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if part.text)

    @property
    def label(self) -> str:
        """What stands for it while it is folded away. Prompts and replies are never folded."""
        if self.kind == "tool":
            return f"{'Error from' if self.failed else 'Output of'} {self.origin or 'a tool'}"
        label = _FOLDED_LABELS.get(self.kind, "")
        return f"{label}: {self.origin}" if self.kind == "context" and self.origin else label


class Shown(Struct, gc=False):
    """An entry in its place in a conversation."""

    entry: Entry
    speaker: str
    """Only where someone begins to speak."""
    replaced: Replaced | None

    @property
    def remarks(self) -> list[str]:
        return [*self.entry.remarks, *([_REPLACED_LABELS[self.replaced]] if self.replaced else [])]


def arranged(entries: Iterable[Entry], replaced: Mapping[int, Replaced]) -> Iterator[Shown]:
    last = ""
    for entry in entries:
        speaker = _SPEAKERS.get(entry.kind, "")
        why = replaced.get(entry.seq) if entry.recorded and entry.seq is not None else None
        yield Shown(entry, speaker if speaker != last or entry.kind == "user" else "", why)
        last = speaker or last


def parts_of(content: Any) -> list[Part]:
    """All that a person would read in a message's content, however it is nested or misspelt."""
    parts: list[Part] = []
    texts: list[str] = []
    pending = [content]
    while pending:
        block = pending.pop()
        if type(block) is list:
            pending += reversed(block)
        elif type(block) is not dict:
            texts += [as_text(block)] if block else []
        elif part := _special_part(block):
            parts += [Part("text", "\n\n".join(texts)), part] if texts else [part]
            texts = []
        else:
            pending.append(block.get("text") or block.get("content"))
    return [*parts, Part("text", "\n\n".join(texts))] if texts else parts


def _special_part(block: dict[str, Any]) -> Part | None:
    kind = block.get("type")
    if kind == "tool-call":
        return Part("call", as_text(block.get("arguments", "")), as_text(block.get("name") or ""))
    if kind == "reasoning":
        return Part("reasoning", as_text(block["text"])) if block.get("text") else None
    if kind == "text" or block.get("text") or block.get("content") or not kind:
        return None
    name = as_object(block.get("attachment")).get("name") or block.get("toolName") or ""
    return Part("attachment", as_text(name), as_text(kind))


def milliseconds(value: Any) -> int | None:
    """A row's time, if it is one that every system can show."""
    return int(value) if type(value) in (int, float) and 86_400_000 < value < 32_503_680_000_000 else None


def local_time(when: int | None) -> str:
    return text.local_time(iso) if (iso := text.iso_time(when)) else ""
