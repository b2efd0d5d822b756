"""The surface: the messages that the model is shown, as appends and replacements leave them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from msgspec import UNSET, UnsetType

from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Citations, Handlers, Row, Rules, digest, ranges
from dshwatch.check.rules.calls import Calls, result_body
from dshwatch.check.rules.content import Content
from dshwatch.check.rules.streams import ChunkRows
from dshwatch.check.rules.turns import Turns
from dshwatch.problems.codes import Code
from dshwatch.problems.variants import Variant

_OTHER, _SYSTEM, _USER, _REPLY = -1, -2, -3, -4
"""Kinds of node. A reply that made calls, and their results, carry that reply's seq instead."""


class Surface(Rules):
    def __init__(
        self, ledger: Ledger, turns: Turns, calls: Calls, content: Content, chunks: ChunkRows
    ) -> None:
        super().__init__(ledger)
        self._turns, self._calls, self._content, self._chunks = turns, calls, content, chunks
        self._seqs: list[int] = []
        self._kinds: list[int] = []
        self._marks: list[int] = []
        self._order: list[int] = []
        """Ascending, for bisection: a replacement takes the place of the first node that it replaces."""
        self._place: dict[int, int] = {}
        self._replaced_at = -1
        self._scattered: set[int] = set()
        """The replies that have other messages among their results."""
        self.on_change: list[Callable[[Row], None]] = []
        """Told of each row that replaces messages."""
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
            **({"request/header": self._request} if not self.traits.prompt_is_message else {}),
        }

    def index(self, seq: int) -> int | None:
        at = bisect_left(self._order, self._place.get(seq, seq))
        return at if at < len(self._seqs) and self._seqs[at] == seq else None

    def is_span(self, seqs: list[int]) -> bool:
        first = self.index(seqs[0])
        return first is not None and self._seqs[first : first + len(seqs)] == seqs

    @property
    def head(self) -> int | None:
        """The seq of the system prompt, which only another system prompt may replace."""
        return self._seqs[0] if self._kinds and self._kinds[0] == _SYSTEM else None

    def _request(self, row: Row) -> None:
        """Before v3 the prompt is in the request, and a migration must be able to make a message of it."""
        prompt = hash(row.data.header.system or "")
        if prompt != self._prompt and not self._turns.step:
            self._turns.fault(Variant.PROMPT_OUTSIDE_STEP)
        self._prompt = prompt

    def foreign(self, row: Row) -> None:
        """A message of a type that only a newer harness knows."""
        if row.surfaceOp == "append":
            self._append(row.seq, _OTHER, 0)
        else:
            self.ledger.suppress_followups(hole=True)

    def _system(self, row: Row) -> None:
        if self._seqs and self.head is None and self._first_row[0]:
            self.report(Variant.PROMPT_TOO_LATE, at=self._first_row)
            self._first_row = (0, 0)
        self._add(row, _SYSTEM, row.data.message, row.sourceEventSeqs)

    def _developer(self, row: Row) -> None:
        self._add(row, _OTHER, row.data.message, row.sourceEventSeqs)

    def _user(self, row: Row) -> None:
        self._add(row, _USER, row.data, row.sourceEventSeqs)

    def _reply(self, row: Row) -> None:
        """Replies in a row are sent as one. After anything in the user's role, no call may be waiting."""
        interrupts = self._calls.interrupted and row.data.message.content and self._kinds
        if interrupts and (self._kinds[-1] == _USER or self._marks[-1]):
            self._content.note(row.seq, Variant.REPLY_TOO_SOON)
        self._add(row, row.seq if self._calls.reply_seq == row.seq else _REPLY, row.data.message, UNSET)

    def _result(self, row: Row) -> None:
        data, body, owner = row.data, result_body(row, self.traits), self._calls.reply_seq
        message = data.message
        mark = hash((data.turn, data.step, message.id, body.toolCallId, body.isError))
        if data.error is not UNSET or data.meta is not UNSET:
            mark ^= digest([data.error, data.meta])
        if self._content.raw_row and not self.traits.closed_payloads:  # a row with others comes the slow way
            others = [data.others, message.others, message.source.others, body.others]
            mark ^= digest(others) if any(others) else 0
        if row.surfaceOp == "append" and owner >= 0 and (not self._kinds or self._kinds[-1] != owner):
            self._scattered.add(owner)
        self._add(row, owner if owner >= 0 else _USER, body, row.sourceEventSeqs, mark or 1)
        if 0 <= owner < self._replaced_at and row.surfaceOp == "append" and self.index(owner) is None:
            self._content.note(row.seq, Variant.RESULT_LEFT)

    def _append(self, seq: int, kind: int, mark: int) -> None:
        self._seqs.append(seq)
        self._order.append(seq)
        self._kinds.append(kind)
        self._marks.append(mark)

    def _add(self, row: Row, kind: int, holder: Row, citations: Citations | UnsetType, mark: int = 0) -> None:
        """`citations` are those that name messages. A reply's name its chunks."""
        if not self._seqs:
            self._first_row = self.ledger.here
        if self._turns.step_seq < 0 and not self.traits.prompt_is_message:
            self.report(Variant.MESSAGE_BEFORE_STEP)
        seq = row.seq
        cited = [] if citations is UNSET else self._checked(citations, seq)
        if row.surfaceOp == "append":
            self._append(seq, kind, mark)
        else:
            self._replace(row, kind, mark, cited)
            for tell in self.on_change:
                tell(row)
        self._content.inspect(row, holder.content)

    def _checked(self, citations: Citations, seq: int) -> list[tuple[int, int]] | None:
        if len(citations) == 1 and type(only := citations[0]) is int and self._chunks.end <= only < seq:
            return [(only, only)]
        if not (cited := ranges(citations, seq)):
            self.report(Variant.BAD_CITATIONS)
            return None
        for first, last in cited if self.traits.streams_as_rows else ():
            if self._chunks.has_chunk(first, last):
                self.report(Variant.CITES_CHUNK)
                return None
        return cited

    def _replace(self, row: Row, kind: int, mark: int, cited: list[tuple[int, int]] | None) -> None:
        first, last = self.index(row.surfaceOp.start), self.index(row.surfaceOp.end)
        if first is None or last is None or last < first:
            self.report(Variant.RANGE_NOT_SHOWN)
            self.ledger.suppress_followups(hole=True)
            self._append(row.seq, kind, mark)
            return
        where = slice(first, last + 1)
        gone = self._seqs[where]
        if row.type == "assistant/message":
            self.report(Variant.REPLY_REPLACES, upgrade_only=self.traits.streams_as_rows)
        elif cited is not None and not all(_covers(cited, seq) for seq in gone):
            self.report(Variant.REPLACED_NOT_CITED if cited else Variant.NOTHING_CITED)
        if self.head == gone[0] and (kind != _SYSTEM or len(gone) > 1):
            self.report(Variant.PROMPT_REPLACED)
        owners = {owner for owner in self._kinds[where] if owner >= 0}
        if mark:
            if len(gone) > 1 or self._marks[first] != mark:
                self.report(Variant.RESULT_REWRITTEN)
            kind, owners = self._kinds[first], set()
        elif kind == _SYSTEM and not first and self.head is None:
            kind = _OTHER
        for seq in gone:
            self._place.pop(seq, None)
            self._content.forget(seq)
        self._place[row.seq], self._replaced_at = self._order[first], row.seq
        for column, value in ((self._seqs, row.seq), (self._kinds, kind), (self._marks, mark)):
            column[where] = [value]
        del self._order[first + 1 : where.stop]
        if owners:
            self._note_halves(first, owners)

    def _note_halves(self, at: int, owners: set[int]) -> None:
        """What is left of a call and its results lies next to the cut, with at most user messages between."""
        between = () if self._scattered.isdisjoint(owners) else (_USER,)
        for step, variant in ((-1, Variant.CALL_LEFT), (1, Variant.RESULT_LEFT)):
            near = at + step
            while 0 <= near < len(self._kinds):
                seq, kind = self._seqs[near], self._kinds[near]
                if kind in owners and not self._content.has_note(seq, Variant.CALL_LEFT, Variant.RESULT_LEFT):
                    self._content.note(seq, variant)
                elif kind not in between:
                    break
                near += step

    def _offload(self, row: Row) -> None:
        targets = row.data.targets
        for target in targets:
            at = self.index(target.seq)
            shown = at is not None and (self._kinds[at] == _USER or self._marks[at])
            if not shown or not self._content.offload(target.seq, target.imageIndexes):
                self.report(Variant.BAD_OFFLOAD)
        if len({target.seq for target in targets}) < len(targets):
            self.report(Variant.BAD_OFFLOAD)

    def conclude(self, ledger: Ledger) -> None:
        headless = self.traits.prompt_is_message and self._seqs and self.head is None
        if headless and self._first_row[0] and not ledger.after_hole:
            ledger.report(Code.NO_SYSTEM_PROMPT, at=self._first_row)


def _covers(cited: list[tuple[int, int]], seq: int) -> bool:
    at = bisect_right(cited, (seq + 1,))
    return at > 0 and cited[at - 1][1] >= seq
