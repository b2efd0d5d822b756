"""A reply agrees with the stream that it was recorded from."""

from array import array
from bisect import bisect_right
from typing import Any

from msgspec import UNSET

from dshwatch.check.header import Identity
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Handlers, Row, Rules, member, ranges, spread
from dshwatch.check.rules.content import Content
from dshwatch.check.rules.replay import disagreement
from dshwatch.check.rules.turns import Turns
from dshwatch.formats.lines import CHUNK_TYPES
from dshwatch.formats.rows import format_of
from dshwatch.formats.shapes.common import ENDS_AN_ATTEMPT
from dshwatch.formats.shapes.late_events import RETIRED_BLOCKS
from dshwatch.problems.findings import Outcome
from dshwatch.problems.variants import Variant


def _names_retired_block(record: Row) -> bool:
    if not (chunk := record.chunk) or record.type != "chunk":
        return False
    if chunk.type == "block-start":
        return chunk.blockType in RETIRED_BLOCKS
    return bool(chunk.type == "block-end" and chunk.block and chunk.block.type in RETIRED_BLOCKS)


class RecordedStreams(Rules):
    """From v2, a reply holds its stream. A migration replays it, and v4 only looks it over.

    A stream with a retired block never decodes at full speed, so only raw rows are searched for one.
    """

    def __init__(self, ledger: Ledger, content: Content) -> None:
        super().__init__(ledger)
        self._content = content

    def handlers(self) -> Handlers:
        check = self._replay if self.traits.migrates else self._look_over
        return {"assistant/message": check, "assistant/attempt": check}

    def _replay(self, row: Row) -> None:
        stream = row.data.stream
        chunks: list[Row] = []
        indexes: dict[Any, Any] = {}
        for record in stream:
            if record.type == "chunk":
                chunks.append(chunk := record.chunk)
                indexes[chunk.index] = None
            else:
                indexes[record.index] = None
                if len(record.dt) + 1 != len(record.texts):
                    self.report(Variant.UNEVEN_RUN, upgrade_only=True)
        if self._content.raw_row and any(
            chunk.type == "block-start" and chunk.blockType == "tool-result" for chunk in chunks
        ):
            self.report(Variant.RETIRED_BLOCK, upgrade_only=True)
        if row.type == "assistant/attempt":
            self._check_usage(row)
        elif stream and (part := disagreement(row.data, stream, chunks, indexes)):
            self.report(Variant.PART_DIFFERS, part)

    def _look_over(self, row: Row) -> None:
        if self._content.raw_row and any(map(_names_retired_block, row.data.stream)):
            self.report(Variant.RETIRED_BLOCK)
        if row.type == "assistant/attempt" or row.data.usage is UNSET:
            self._check_usage(row)

    def _check_usage(self, row: Row) -> None:
        """The harness looks for the usage from the stream's end, and trips over any hole on its way."""
        records = member(member(self._content.raw_row or row, "data"), "stream")
        for record in reversed(records) if type(records) is list else ():
            chunk = member(record, "chunk") if member(record, "type") == "chunk" else {}
            if member(chunk, "type") == "usage":
                if member(chunk, "usage") is None:
                    self.report(Variant.NULL_USAGE)
                return
            if not self.traits.migrates and (record is None or chunk is None or chunk is UNSET):
                self.report(Variant.HOLE_IN_STREAM)
                return


class ChunkRows(Rules):
    """In v0 and v1 the stream is rows of its own. Those of one attempt are kept until its reply."""

    def __init__(self, ledger: Ledger, identity: Identity, turns: Turns) -> None:
        super().__init__(ledger)
        self._cut, self._turns = identity.seed_length or 0, turns
        shapes = format_of(self.traits.version).rows.variants
        classes = {kind: shapes[kind].annotation for kind in CHUNK_TYPES if kind in shapes}
        self._single, self._packed = classes.pop("assistant/chunk", None), frozenset(classes.values())
        self._rows: list[Row] = []
        self._chunks: list[Row] = []
        self._indexes: dict[Any, Any] = {}
        self._turn = self._step = 0
        """Of the attempt that further chunks would join, or 0."""
        self.end = 0
        """The seq after the latest chunk."""
        self._edges = array("q")
        """The first seq of each unbroken run of chunks, and the seq after its last."""
        self._first_edge = 0
        self._packed_rows = self._folded = 0

    def handlers(self) -> Handlers:
        return {
            "assistant/message": self._reply,
            **dict.fromkeys(CHUNK_TYPES, self._one),
            **dict.fromkeys(ENDS_AN_ATTEMPT, self._abandon),
        }

    def has_chunk(self, first: int, last: int) -> bool:
        """Whether any seq from `first` to `last` is a chunk's."""
        edges = self._edges
        at = bisect_right(edges, first)
        if at == len(edges):
            return first < self.end
        return at % 2 == 1 or edges[at] <= last

    @property
    def folded(self) -> int:
        """By how many seqs a later row moves up when a migration folds the chunks so far into streams."""
        return self._folded + (self.end - self._edges[-1] if self._edges else 0)

    def _branch(self, row: Row) -> None:
        """This chunk starts an attempt, or follows some other row."""
        data = row.data
        if self._edges:
            self._folded += self.end - self._edges[-1]
            self._edges.append(self.end)
        if data.step != self._step or data.turn != self._turn:
            self._abandon(row)
            self._turn, self._step, self._first_edge = data.turn, data.step, len(self._edges)
        self._edges.append(row.seq)
        self.end = row.seq

    def follow(self, rows: list[Row], start: int) -> int:
        """Take the chunk at `start`, and those that carry it on. They are most of a log, hence one loop.

        Returns how many followed it.
        """
        ledger, data, seq = self.ledger, rows[start].data, rows[start].seq
        if seq != self.end or data.step != self._step or data.turn != self._turn:
            self._branch(rows[start])
        turn, step, indexes = self._turn, self._step, self._indexes
        packed, single, chunks = self._packed, self._single, self._chunks
        for at in range(start, len(rows)):
            row = rows[at]
            if type(row) in packed:
                data = row.data
                if row.seq != seq or data.step != step or data.turn != turn:
                    break
                indexes[data.index] = None
                if len(data.dt) + 1 != (width := len(data.texts)):
                    self.report(Variant.UNEVEN_ROW, at=(ledger.row + at - start, seq))
                seq += width
            elif type(row) is single:
                data = row.data
                if row.seq != seq or data.step != step or data.turn != turn:
                    break
                chunks.append(chunk := data.chunk)
                indexes[chunk.index] = None
                if chunk.type == "finish":
                    step = self._step = 0
                seq += 1
            else:
                break
        else:
            at = len(rows)
        self._rows += rows[start:at]
        ledger.row += (further := at - start - 1)
        ledger.seq, self.end = seq - 1, seq
        return further

    def _one(self, row: Row) -> None:
        self.follow([row], 0)

    def _in_step(self) -> bool:
        last, turns = self._rows[-1], self._turns
        return (last.data.turn, last.data.step) == (turns.turn, turns.step) and turns.step_seq < last.seq

    def _abandon(self, row: Row) -> None:
        """No reply cites these chunks, so they become an attempt of their own."""
        if self._rows:
            if not self._in_step():
                self._turns.fault(Variant.OUTSIDE_STEP, "assistant/chunk")
            self._folded -= 1
            self._finish(self._rows[-1].seq)

    def _finish(self, last_seq: int) -> None:
        if self._rows[0].seq < self._cut <= last_seq:
            self.report(Variant.SEED_SPLITS_REPLY, upgrade_only=True)
        self._packed_rows += len(self._rows) - len(self._chunks)
        self._rows, self._chunks, self._indexes, self._step = [], [], {}, 0

    def _reply(self, row: Row) -> None:
        data, cited, rows = row.data, row.sourceEventSeqs, self._rows
        if cited == [] or (rows and (rows[0].data.step != data.step or rows[0].data.turn != data.turn)):
            self._abandon(row)
        elif not rows:
            if cited:
                self.report(Variant.OTHER_CHUNKS_CITED)
        else:
            if not cited or not self._cites_all(cited, row.seq):
                self.report(Variant.OTHER_CHUNKS_CITED if cited else Variant.NO_CHUNKS_CITED)
            elif part := disagreement(data, rows, self._chunks, self._indexes):
                self.report(Variant.PART_DIFFERS, part)
            self._finish(row.seq)

    def _cites_all(self, cited: list[Any], before: int) -> bool:
        if len(self._edges) == self._first_edge + 1 and cited == [(self._edges[-1], self.end - 1)]:
            return True
        edges = [*self._edges[self._first_edge :], self.end]
        seqs: list[int] = []
        for at in range(0, len(edges), 2):
            seqs += range(edges[at], edges[at + 1])
        if cited == seqs:
            return True
        spans = ranges(cited, before) or []
        return sum(last + 1 - first for first, last in spans) == len(seqs) and spread(cited, before) == seqs

    def conclude(self, ledger: Ledger) -> None:
        if self._rows and not self._in_step() and not (self.ledger.in_damaged_turn or ledger.after_hole):
            ledger.report(Variant.OUTSIDE_STEP, "assistant/chunk")

    def describe(self, outcome: Outcome) -> None:
        outcome.packed_rows = self._packed_rows + len(self._rows) - len(self._chunks)
