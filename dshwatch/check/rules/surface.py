"""The surface: the messages that the model is shown, as appends and replacements leave them."""

from array import array
from bisect import bisect_left
from collections.abc import Callable

from msgspec import UNSET

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules, digest, spread
from dshwatch.check.rules.calls import Calls, result_body
from dshwatch.check.rules.content import Content
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.codes import Code
from dshwatch.problems.variants import Variant

REPLY_REPLACES = "a reply replaces earlier messages"
_OTHER, _SYSTEM, _USER, _REPLY = -1, -2, -3, -4
"""Kinds of node. A reply that made calls, and their results, carry that reply's seq instead."""


class Surface(Rules):
    def __init__(
        self, ledger: Ledger, turns: Turns, calls: Calls, content: Content, is_chunk: Callable[[int], bool]
    ) -> None:
        super().__init__(ledger)
        self._turns, self._calls, self._content, self._is_chunk = turns, calls, content, is_chunk
        self._seqs, self._kinds, self._marks = array("q"), array("q"), array("q")
        self._order = array("q")
        """Ascending, for bisection: a replacement takes the place of the first node that it replaces."""
        self._place: dict[int, int] = {}
        self._replaced_at = -1
        self._prompt = hash("")
        self._first_row = (0, 0)

    def handlers(self) -> Handlers:
        return {
            "system/message": self._system,
            "developer/message": self._developer,
            "user/message": self._user,
            "assistant/message": self._reply,
            "tool/result": self._result,
            "image/offload": self._offload,
            **({"request/header": self._request} if self.version < 3 else {}),
        }

    def index(self, seq: int) -> int | None:
        at = bisect_left(self._order, self._place.get(seq, seq))
        return at if at < len(self._seqs) and self._seqs[at] == seq else None

    def span(self, start: int, end: int) -> list[int] | None:
        first, last = self.index(start), self.index(end)
        return None if first is None or last is None or last < first else list(self._seqs[first : last + 1])

    @property
    def head(self) -> int | None:
        """The seq of the system prompt, which only another system prompt may replace."""
        return self._seqs[0] if self._kinds and self._kinds[0] == _SYSTEM else None

    def _request(self, row: Row) -> None:
        """Before v3 the prompt is in the request, and a migration must be able to make a message of it."""
        prompt = hash(row.data.header.system or "")
        if prompt != self._prompt and not self._turns.step:
            self._turns.fault("the system prompt changes outside any step")
        self._prompt = prompt

    def foreign(self, row: Row) -> None:
        """A message of a type that only a newer harness knows."""
        if row.surfaceOp == "append":
            self._append(row.seq, _OTHER, 0)
        else:
            self.ledger.suppress_followups(hole=True)

    def _system(self, row: Row) -> None:
        if self._seqs and self.head is None and self._first_row[0]:
            self.report(Code.MESSAGE_BEFORE_SYSTEM, at=self._first_row)
            self._first_row = (0, 0)
        self._add(row, _SYSTEM, row.data.message)

    def _developer(self, row: Row) -> None:
        self._add(row, _OTHER, row.data.message)

    def _user(self, row: Row) -> None:
        self._add(row, _USER, row.data)

    def _reply(self, row: Row) -> None:
        self._add(row, row.seq if self._calls.reply_seq == row.seq else _REPLY, row.data.message)

    def _result(self, row: Row) -> None:
        data, body, owner = row.data, result_body(row, self.version), self._calls.reply_seq
        message = data.message
        mark = hash((data.turn, data.step, message.id, body.toolCallId, body.isError))
        rest = [data.error, data.meta]
        if self.version > 2:
            rest += data.others, message.others, message.source.others, body.others
        if rest.count(UNSET) < len(rest):
            mark ^= digest(rest)
        self._add(row, owner if owner >= 0 else _USER, body, mark or 1)
        if 0 <= owner < self._replaced_at and row.surfaceOp == "append" and self.index(owner) is None:
            self._content.note(row.seq, Code.COMPACTION_SPLITS_CALL)

    def _append(self, seq: int, kind: int, mark: int) -> None:
        self._seqs.append(seq)
        self._order.append(seq)
        self._kinds.append(kind)
        self._marks.append(mark)

    def _add(self, row: Row, kind: int, holder: Row, mark: int = 0) -> None:
        if not self._seqs:
            self._first_row = self.ledger.here
        if self._turns.step_seq < 0 and self.version < 3:
            self.report(Code.MESSAGE_BEFORE_SYSTEM)
        cited = row.sourceEventSeqs
        if cited is UNSET or (row.type == "assistant/message" and self.version < 2):
            cited = []
        elif (
            len(cited) != 1
            or type(cited[0]) is not int
            or not 0 <= cited[0] < row.seq
            or self._is_chunk(cited[0])
        ):
            cited = spread(cited, row.seq)
            if not cited or any(map(self._is_chunk, cited)):
                self.report(Code.SURFACE_INVALID, "sourceEventSeqs must name distinct earlier events")
                cited = None
        if row.surfaceOp == "append":
            self._append(row.seq, kind, mark)
        else:
            self._replace(row, kind, mark, cited)
        self._content.inspect(row, holder.content)

    def _replace(self, row: Row, kind: int, mark: int, cited: list[int] | None) -> None:
        gone = self.span(row.surfaceOp.start, row.surfaceOp.end)
        if gone is None:
            self.report(Code.SURFACE_INVALID, "the range that it replaces is not on the surface")
            self.ledger.suppress_followups(hole=True)
            self._append(row.seq, kind, mark)
            return
        first = self.index(gone[0]) or 0
        where = slice(first, first + len(gone))
        if row.type == "assistant/message":
            self.report(
                Code.SURFACE_INVALID, REPLY_REPLACES, variant=Variant.REPLY_REPLACES, upgrade=self.version < 2
            )
        elif cited is not None and not set(cited).issuperset(gone):
            self.report(Code.SURFACE_INVALID, "it does not cite all that it replaces")
        if self.head in gone and (kind != _SYSTEM or len(gone) > 1):
            self.report(Code.SURFACE_INVALID, "it replaces the system prompt")
        owners = {owner for owner in self._kinds[where] if owner >= 0}
        if mark:
            if len(gone) > 1 or self._marks[first] != mark:
                self.report(Code.SURFACE_INVALID, "a result may only replace the content of one result")
            kind, owners = self._kinds[first], set()
        elif kind == _SYSTEM and not first and self.head is None:
            kind = _OTHER
        for seq in gone:
            self._place.pop(seq, None)
            self._content.forget(seq)
        self._place[row.seq], self._replaced_at = self._order[first], row.seq
        for column, value in ((self._seqs, row.seq), (self._kinds, kind), (self._marks, mark)):
            column[where] = array("q", [value])
        del self._order[first + 1 : where.stop]
        if owners:
            self._note_halves(first, owners)

    def _note_halves(self, at: int, owners: set[int]) -> None:
        """What is left of a call and its results lies next to the cut, with at most user messages between."""
        for step in (-1, 1):
            near = at + step
            while 0 <= near < len(self._kinds) and (
                self._kinds[near] in owners or self._kinds[near] == _USER
            ):
                if self._kinds[near] in owners:
                    self._content.note(self._seqs[near], Code.COMPACTION_SPLITS_CALL)
                near += step

    def _offload(self, row: Row) -> None:
        targets = row.data.targets
        for target in targets:
            at = self.index(target.seq)
            shown = at is not None and (self._kinds[at] == _USER or self._marks[at])
            if not shown or not self._content.offload(target.seq, target.imageIndexes):
                self.report(Code.SURFACE_INVALID, "image/offload names an image that is not shown")
        if len({target.seq for target in targets}) < len(targets):
            self.report(Code.SURFACE_INVALID, "image/offload names a message twice")

    def conclude(self, ledger: Ledger) -> None:
        if self.version > 2 and self._seqs and self.head is None and self._first_row[0] and not ledger.doubt:
            ledger.report(Code.NO_SYSTEM_PROMPT, at=self._first_row)
