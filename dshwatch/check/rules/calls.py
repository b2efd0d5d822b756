"""Each tool call that the model makes is started once and answered once, within its step."""

import re
from typing import Any

from msgspec import UNSET, Struct

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.formats.traits import Traits
from dshwatch.problems.codes import Code
from dshwatch.problems.variants import Variant

NOT_STARTED_TEXT = (
    "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed."
)
"""The harness accepts a result for a call that never started only with these very words."""


class _Call(Struct, gc=False):
    name: Any
    arguments: Any
    row: int
    seq: int
    started: bool = False


def result_body(row: Row, traits: Traits) -> Row:
    """What holds a result's toolCallId, content and isError."""
    return row.data.message if traits.result_is_message else row.data.message.content[0]


def _error(data: Row, member: str) -> Any:
    return data.error.get(member) if type(data.error) is dict else getattr(data.error, member, None)


class Calls(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._open: dict[str, _Call] = {}
        self._spoilt: Code | None = None
        """The code of a fault in this step's ids, which then accounts for all that does not pair up."""
        self._spoilt_ids: set[str] = set()
        self._abandoned: set[str] = set()
        """Calls already reported, whose late result is no news."""
        self.reply_seq = -1
        """The latest reply that made calls."""
        self.interrupted = False
        """Whether the latest reply came while calls were waiting for their results."""

    def handlers(self) -> Handlers:
        return {
            "assistant/message": self._reply,
            "tool/call": self._call,
            "tool/result": self._result,
            "step/end": self._close,
            "turn/end": self._close,
            "turn/start": self._close,
        }

    def _reply(self, row: Row) -> None:
        self.interrupted = bool(self._open) and not self._spoilt
        for block in row.data.message.content:
            if block.type != "tool-call":
                continue
            self.reply_seq, call_id = row.seq, block.id
            if not call_id or type(call_id) is not str:
                self._spoil(Code.TOOL_CALL_ID_EMPTY, "")
            elif call_id in self._open:
                self._spoil(Code.TOOL_CALL_ID_REPEATED, call_id)
            else:
                self._open[call_id] = _Call(block.name, block.arguments, self.ledger.row, row.seq)

    def _spoil(self, code: Code, call_id: str) -> None:
        self._spoilt = code
        self._spoilt_ids.add(call_id)
        self.report(code)

    def _unpaired(self, call_id: str, variant: Variant, name: Any = "") -> None:
        if not call_id:
            self._spoil(Code.TOOL_CALL_ID_EMPTY, "")
        elif call_id in self._spoilt_ids or self._spoilt == Code.TOOL_CALL_ID_EMPTY:
            self.report(self._spoilt or Code.TOOL_CALL_MISMATCH)
        else:
            self.report(variant, writer=name if type(name) is str else "")
            self._spoil_quietly(call_id)

    def _spoil_quietly(self, call_id: str) -> None:
        self._spoilt = self._spoilt or Code.TOOL_CALL_MISMATCH
        self._abandoned.add(call_id)

    def _call(self, row: Row) -> None:
        data = row.data
        call = self._open.get(data.callId)
        if call is None or call.started or data.callId in self._spoilt_ids:
            self._unpaired(
                data.callId, Variant.CALL_STARTED_TWICE if call else Variant.CALL_NOT_MADE, data.name
            )
            return
        call.started = True
        if data.name != call.name or data.arguments != call.arguments:
            self.report(Variant.CALL_DIFFERS)

    def _result(self, row: Row) -> None:
        data, body = row.data, result_body(row, self.traits)
        call_id = data.message.source.callId
        if body.toolCallId != call_id and call_id and body.toolCallId:
            self.report(Variant.RESULT_NAMES_TWO, upgrade_only=False)
            self._spoil_quietly(call_id)
        if data.error is not UNSET:
            self._check_error(row, body, call_id)
        if row.surfaceOp != "append":
            return
        call = self._open.pop(call_id, None)
        if call is None or call_id in self._spoilt_ids:
            if call_id in self._abandoned:
                self._abandoned.remove(call_id)
            else:
                self._unpaired(call_id, Variant.RESULT_WITHOUT_CALL)
        elif not call.started and not self._spoilt and not self._says_not_started(row, body, call_id):
            has_error = type(data.error) is dict or isinstance(data.error, Struct)
            self.report(Variant.ERROR_BEFORE_START if has_error else Variant.RESULT_BEFORE_START)

    def _check_error(self, row: Row, body: Row, call_id: str) -> None:
        if body.isError is not True:
            self.report(Variant.UNMARKED_ERROR, upgrade_only=self.traits.closed_payloads)
        if _error(row.data, "code") != "TOOL_NOT_STARTED":
            return
        identity = row.data.message.id
        if identity.startswith("forked-tool-result-"):
            origin = row.seq if row.surfaceOp == "append" else row.surfaceOp.start
            sound = (
                not self.traits.closed_payloads
                and identity == f"forked-tool-result-{call_id}-{origin}"
                and _error(row.data, "name") == "ToolNotStartedError"
                and row.sourceEventSeqs == (UNSET if row.surfaceOp == "append" else [origin])
                and [(block.type, type(getattr(block, "text", None))) for block in body.content]
                == [("text", str)]
            )
        else:
            sound = not self.traits.closed_payloads or self._is_closer_id(identity, call_id)
        if not sound and call_id:
            self.report(Variant.FALSE_NOT_STARTED)

    @staticmethod
    def _is_closer_id(identity: str, call_id: str) -> bool:
        number = identity.removeprefix(f"interrupted-tool-result-{call_id}-")
        return number != identity and bool(re.fullmatch("0|[1-9][0-9]{0,14}", number))

    def _says_not_started(self, row: Row, body: Row, call_id: str) -> bool:
        data = row.data
        if (_error(data, "name"), _error(data, "code")) != ("ToolNotStartedError", "TOOL_NOT_STARTED"):
            return False
        texts = [block.text if block.type == "text" else None for block in body.content]
        return row.sourceEventSeqs is UNSET and (
            data.message.id.startswith(f"forked-tool-result-{call_id}-")
            or (self._is_closer_id(data.message.id, call_id) and texts == [NOT_STARTED_TEXT])
        )

    def _close(self, row: Row) -> None:
        if self._spoilt:
            self._spoilt = None
            self._spoilt_ids.clear()
            self._open.clear()
        if not self._open:
            return
        for call_id, call in self._open.items():
            self.report(
                Code.TOOL_CALL_UNANSWERED,
                at=(call.row, call.seq),
                writer=call.name if type(call.name) is str else "",
            )
            self._abandoned.add(call_id)
        self._open.clear()
