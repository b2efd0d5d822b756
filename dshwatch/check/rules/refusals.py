"""Turns that the provider refused for their content, and the messages that may be the cause."""

import re
from enum import IntEnum
from typing import Any

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.check.rules.calls import result_body
from dshwatch.check.rules.surface import Surface
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.findings import Outcome, Refusal

HIDDEN_ID, HIDDEN_TEXT = "dshwatch-hidden-", "[Hidden by dshwatch"
"""How the id of a note, and the text of a result, begin that `hide` puts in a message's place."""
_TOO_LONG = "CONTEXT_WINDOW_EXCEEDED"
_OVERSIZED, _LARGE = 200_000, 20_000
"""Characters from which one message is suspect in any case, and when the request was too long."""
_MAX_ERROR, _MAX_SUSPECTS = 500, 50
_TOOL_NAME = re.compile("[A-Za-z0-9_-]{1,128}")
_VARYING = re.compile(r"\w*\d\w*")
"""Token counts and request ids, which differ between two showings of one error."""


class _Kind(IntEnum):
    """Likeliest first."""

    WITH_IMAGE = 0
    PROMPT_OR_RESULT = 1
    CONTEXT = 2
    REPLY = 3


class _Unsent(Struct, gc=False):
    """A message that no accepted request has held."""

    seq: int
    kind: _Kind
    size: int
    flawed: bool


def _is_bad_call(block: Row) -> bool:
    try:
        arguments = jsontext.loads(block.arguments.encode(errors="replace") or b"{}")
    except ValueError, RecursionError:
        return True
    return type(arguments) is not dict or "\\u0000" in block.arguments or not _TOOL_NAME.fullmatch(block.name)


def _measure(blocks: list[Row]) -> tuple[int, bool, bool]:
    """The length of their texts, whether one holds a NUL, and whether they say anything."""
    texts = [text for block in blocks if type(text := getattr(block, "text", None)) is str]
    says = any(block.type == "text" and str(block.text).strip() for block in blocks)
    return sum(map(len, texts)), any("\0" in text for text in texts), says


def _reply_summary(seq: int, blocks: list[Row]) -> _Unsent:
    size, flawed, says = _measure(blocks)
    calls = [block for block in blocks if block.type == "tool-call"]
    flawed |= not (says or calls) or any(map(_is_bad_call, calls))
    return _Unsent(seq, _Kind.REPLY, size + sum(len(call.arguments) for call in calls), flawed)


def _summary(row: Row, blocks: list[Row]) -> _Unsent:
    types = {block.type for block in blocks if type(block.type) is str}
    size, flawed, says = _measure(blocks)
    if "image" in types:
        return _Unsent(row.seq, _Kind.WITH_IMAGE, size, flawed)
    if row.type == "tool/result":
        return _Unsent(row.seq, _Kind.PROMPT_OR_RESULT, size, flawed)
    typed = row.type == "user/message" and row.data.source.kind == "user"
    blank = types == {"text"} and not says and size > 0
    return _Unsent(row.seq, _Kind.PROMPT_OR_RESULT if typed else _Kind.CONTEXT, size, flawed or blank)


class Refusals(Rules):
    """A reply shows that a request was accepted. Errors that pass by themselves show nothing either way."""

    def __init__(self, ledger: Ledger, turns: Turns, surface: Surface) -> None:
        super().__init__(ledger)
        self._turns, self._surface = turns, surface
        surface.on_change.append(self._changed)
        self._last_reply: tuple[int, list[Row]] | None = None
        self._rows: list[Row] = []
        self._unsent: list[_Unsent] = []
        """Together, the last reply and the messages since. Whole rows are kept only between verdicts."""
        self._ends: list[int] = []
        self._error = self._error_before_hide = ""
        self._too_long = self._untried = False
        """Whether messages were replaced since the last refusal, which may have cured it."""
        self._first_held = self._held = 0
        """How many unsent messages the first refused request held, and the first since a replacement."""

    def handlers(self) -> Handlers:
        return {
            **dict.fromkeys(("user/message", "developer/message", "tool/result"), self._rows.append),
            "assistant/message": self._reply,
            "turn/end": self._turn_end,
        }

    def _blocks(self, row: Row) -> Any:
        if row.type == "tool/result":
            return result_body(row, self.traits).content
        return (row.data if row.type == "user/message" else row.data.message).content

    def _is_hide(self, row: Row) -> bool:
        if row.type == "user/message":
            return row.surfaceOp != "append" and bool(row.data.id.startswith(HIDDEN_ID))
        if row.type != "tool/result" or row.surfaceOp == "append":
            return False
        return any(str(getattr(block, "text", "")).startswith(HIDDEN_TEXT) for block in self._blocks(row)[:1])

    def drop_bodies(self, beyond: int = 0) -> None:
        if len(self._rows) < beyond:
            return
        if self._last_reply:
            self._unsent.append(_reply_summary(*self._last_reply))
            self._last_reply = None
        self._unsent += [_summary(row, self._blocks(row)) for row in self._rows if not self._is_hide(row)]
        self._rows.clear()

    def _reply(self, row: Row) -> None:
        self._last_reply = row.seq, row.data.message.content
        self._rows.clear()
        if self._unsent or self._error:
            self._unsent, self._ends = [], []
            self._error = self._error_before_hide = ""
            self._first_held = 0

    def _changed(self, row: Row) -> None:
        self._untried |= row.type != "system/message"
        if self._is_hide(row):
            self._error_before_hide = self._error
            self._ends.clear()

    def _turn_end(self, row: Row) -> None:
        reason = row.data.reason
        if reason.kind == "completed" and self._turns.last_step:
            self._ends.clear()
        if reason.kind != "error" or reason.error.code not in ("INVALID_REQUEST", _TOO_LONG):
            return
        self.drop_bodies()
        if self._untried or not self._ends:
            self._held = len(self._unsent)
        self._first_held, self._untried = self._first_held or self._held, False
        self._ends.append(row.seq)
        self._error = jsontext.whole_characters(reason.error.message[:_MAX_ERROR]) or reason.error.code
        self._too_long = reason.error.code == _TOO_LONG or reason.error.status == 413

    def _rank(self, at: int) -> tuple[int, bool, int, int]:
        """Of the prompts typed after the first refusal, the earliest is likeliest to say the same again."""
        one = self._unsent[at]
        if self._too_long and one.size >= _LARGE:
            return 0, False, 0, -one.size
        later = at >= self._first_held
        flaw = 1 if one.flawed else 2 if one.size >= _OVERSIZED else 3
        return flaw, later, one.kind, at if later else -one.size

    def describe(self, outcome: Outcome) -> None:
        self.drop_bodies()
        if not self._ends or self._untried:
            return
        shown = [at for at in range(self._held) if self._surface.index(self._unsent[at].seq) is not None]
        outcome.refusal = Refusal(
            self._error,
            self._ends.copy(),
            [self._unsent[at].seq for at in sorted(shown, key=self._rank)[:_MAX_SUSPECTS]],
            bool(self._error_before_hide)
            and _VARYING.sub("", self._error) == _VARYING.sub("", self._error_before_hide),
        )
