"""What in a message would make every request fail, for as long as the model is shown that message."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET, to_builtins

from dshwatch import jsontext
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome, Unknown
from dshwatch.problems.variants import Variant

SENDABLE = {
    "developer/message": ("text", "tool-addition", "tool-removal"),
    "assistant/message": ("text", "reasoning", "tool-call", "image", "file"),
}
SENDABLE_ELSEWHERE = ("text", "reasoning", "tool-call", "image", "file")
_PROSE = frozenset(("text", "reasoning"))
_TEXTS_SENT = {"assistant/message": _PROSE}
_DIGEST = re.compile("sha256:([0-9a-f]{64})")


def has_lone_surrogate(value: Any) -> bool:
    if type(value) is str:
        return not value.isascii() and bool(jsontext.SURROGATE.search(value))
    members = [*value, *value.values()] if type(value) is dict else value if type(value) is list else ()
    return any(map(has_lone_surrogate, members))


def escapes_lone_surrogate(arguments: Any) -> bool:
    """A call's arguments are JSON in a string, and are sent parsed."""
    if type(arguments) is not str or ("\\ud" not in arguments and "\\uD" not in arguments):
        return False
    try:
        parsed = jsontext.loads(arguments.encode(errors="replace"))
        return type(parsed) is dict and has_lone_surrogate(parsed)
    except ValueError, RecursionError:
        return False


class Content(Rules):
    def __init__(self, ledger: Ledger, on_attachment: Callable[[Row], None] = lambda _: None) -> None:
        super().__init__(ledger)
        self.raw_row: dict[str, Any] = {}
        """The row as parsed, if it came the slow way, as any with a lone surrogate does."""
        self._on_attachment = on_attachment
        self._troubles: dict[int, list[tuple[int, Code | Variant, str]]] = {}
        self._images: dict[int, list[str | None]] = {}
        """Per message, each image's digest, or None once it is offloaded."""

    def handlers(self) -> Handlers:
        return {}

    def note(self, seq: int, what: Code | Variant, text: str = "") -> None:
        self._troubles.setdefault(seq, []).append((self.ledger.row, what, text))

    def has_note(self, seq: int, *what: Variant) -> bool:
        return any(trouble[1] in what for trouble in self._troubles.get(seq, ()))

    def forget(self, seq: int) -> None:
        self._troubles.pop(seq, None)
        self._images.pop(seq, None)

    def inspect(self, row: Row, blocks: list[Row]) -> None:
        if not self.raw_row:
            for block in blocks:
                if block.type not in _PROSE and (block.type != "tool-call" or "\\u" in block.arguments):
                    break
            else:
                return
            self._on_attachment(row)
        for block in blocks:
            self._inspect_block(row, block)

    def _inspect_block(self, row: Row, block: Row) -> None:
        kind, from_model = block.type, row.type == "assistant/message"
        if row.type == "system/message":
            return  # the harness renders the system prompt anew for each request
        if kind not in SENDABLE.get(row.type, SENDABLE_ELSEWHERE):
            self.note(
                row.seq, Code.CONTENT_UNSENDABLE, f"a block of type {kind[:60]}" if type(kind) is str else ""
            )
        elif kind in ("image", "file") and block.attachment in (None, UNSET):
            self.note(row.seq, Code.CONTENT_UNSENDABLE)
        elif kind == "image":
            self._images.setdefault(row.seq, []).append(_digest(block))
        elif kind == "tool-call" and from_model:
            sent = [block.id, block.name, block.arguments]
            if escapes_lone_surrogate(block.arguments) or (self.raw_row and has_lone_surrogate(sent)):
                self.note(row.seq, Code.LONE_SURROGATE)
        elif self.raw_row and kind in _TEXTS_SENT.get(row.type, ("text",)) and has_lone_surrogate(block.text):
            self.note(row.seq, Code.LONE_SURROGATE)

    def offload(self, seq: int, indexes: list[int]) -> bool:
        images = self._images.get(seq, [])
        if (
            indexes != sorted(set(indexes))
            or indexes[-1] >= len(images)
            or None in (images[at] for at in indexes)
        ):
            return False
        for at in indexes:
            images[at] = None
        return True

    def conclude(self, ledger: Ledger) -> None:
        for seq, troubles in self._troubles.items():
            for row, what, text in troubles:
                unknown = Unknown("use", text) if text and what == Code.CONTENT_UNSENDABLE else None
                ledger.report(what, text, at=(row, seq), unknown=unknown, only_in_use=True)

    def describe(self, outcome: Outcome) -> None:
        outcome.images = {
            digest: seq for seq, digests in self._images.items() for digest in digests if digest
        }


def _digest(image: Row) -> str | None:
    if getattr(image, "offloaded", None) is True:
        return None
    attachment = image.attachment and to_builtins(image.attachment)
    named = attachment.get("attachmentId") if type(attachment) is dict else None
    found = _DIGEST.fullmatch(named) if type(named) is str else None
    return found[1] if found else ""
