"""The one checker: a resumable fold over a log's lines."""

import codecs
from collections.abc import Callable, Iterable
from typing import Any

from dshwatch import jsontext
from dshwatch.check import deviations
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Identity, Row, Rules, spread
from dshwatch.check.rules.calls import Calls
from dshwatch.check.rules.compactions import Compactions
from dshwatch.check.rules.content import Content
from dshwatch.check.rules.inbox import Inbox
from dshwatch.check.rules.markers import Commands, Lineage, Titles
from dshwatch.check.rules.requests import Requests
from dshwatch.check.rules.settings import Settings
from dshwatch.check.rules.streams import ChunkRows, RecordedStreams
from dshwatch.check.rules.sub_calls import SubCalls
from dshwatch.check.rules.surface import Surface
from dshwatch.check.rules.turns import Turns
from dshwatch.formats.rows import format_of, header_deviations, parse_header
from dshwatch.formats.shapes.legacy import modernise
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome, Unknown
from dshwatch.problems.variants import Variant

SKIPPED_SEQS, REUSED_SEQS = "seqs are skipped", "seqs are used twice"
MAX_BAD_ROWS = 100_000
"""Unreadable or out-of-sequence rows after which a file is not worth reading on."""


class Checker:
    """`version` is the format in the file's name, which holds if the header cannot be read."""

    def __init__(self, version: int) -> None:
        self.stopped = False
        """Whether further lines are ignored."""
        self._ledger = Ledger(version)
        self._header: dict[str, Any] | None = None
        self._highest = 0
        self._bad_rows = 0
        self._unsure = 0
        """The row that follows a hole."""
        self._unnumbered = range(0)
        """The latest rows in a row that have no seq. Each may or may not have taken one."""
        self._rules: list[Rules] = []

    @property
    def events(self) -> int:
        return max(self._highest, self._ledger.seq + 1) if self._rules else 0

    def flag(self, code: Code, detail: str, variant: Variant | None = None) -> None:
        """Record what the reader met between two lines."""
        ledger = self._ledger
        ledger.report(code, detail, at=(ledger.row, max(ledger.seq, 0)), variant=variant)
        if code == Code.FRAME_DAMAGED:
            if self._header is None:
                self._begin(None)
            self._lose_track()
        self.stopped |= code == Code.NOT_CHECKED

    def feed(self, lines: Iterable[bytes]) -> None:
        lines = iter(lines)
        if self._header is None:
            if (first := next(lines, None)) is None:
                return
            self._begin(first)
        if self.stopped:
            return
        ledger, decode, handlers = self._ledger, self._format.decode, self._handlers
        for line in lines:
            ledger.row += 1
            try:
                row = decode(line)
            except (ValueError, RecursionError):
                self._feed_slowly(line)
                if self.stopped:
                    return
                continue
            if row.seq == ledger.seq + 1:
                ledger.seq += 1
            elif not self._jump(row.seq):
                return
            for handle in handlers[row.type]:
                handle(row)

    def _begin(self, line: bytes | None) -> None:
        self._header = header = _read_header(line, self._ledger)
        ledger = self._ledger
        if ledger.version > NEWEST_FORMAT:
            self._ledger = Ledger(ledger.version)
            self._ledger.report(Code.FORMAT_TOO_NEW, f"v{ledger.version}")
            self.stopped = True
            return
        ledger.seq = -1
        self._format = format_of(ledger.version)
        seed_length = header.get("seedLength") if ledger.version < 2 else None
        self._identity = identity = Identity(
            str(header.get("id", "")),
            "parentSession" in header,
            ledger.version > 1 and header.get("isSeeded") is True,
            seed_length if type(seed_length) is int else None,
        )
        turns, calls = Turns(ledger), Calls(ledger)
        self._chunks = chunks = ChunkRows(ledger, identity, turns)
        self._content, self._titles = Content(ledger), Titles(ledger)
        self._surface = Surface(ledger, turns, calls, self._content, chunks.is_chunk)
        # For one row, rules run in this order: what ends with a step is settled before the step closes.
        self._rules = [
            chunks if ledger.version < 2 else RecordedStreams(ledger),
            calls,
            Compactions(ledger, identity, turns, self._surface),
            turns,
            self._surface,
            self._content,
            self._titles,
            Inbox(ledger, self._content),
            Settings(ledger),
            Requests(ledger, identity, turns),
            SubCalls(ledger),
            Commands(ledger, chunks.is_chunk),
            Lineage(ledger, identity),
        ]
        tables = [rules.handlers() for rules in self._rules]
        self._handlers: dict[str, list[Callable[[Row], None]]] = {
            kind: [table[kind] for table in tables if kind in table] for kind in self._format.rows.variants
        }
        if not header:
            ledger.suppress_followups(hole=True)

    def _lose_track(self) -> None:
        """Rows are gone, so a jump in seqs at the next row is no news."""
        self._ledger.suppress_followups(hole=True)
        self._unsure = self._ledger.row + 1

    def _count_bad_row(self) -> bool:
        self._bad_rows += 1
        if self._bad_rows == MAX_BAD_ROWS:
            self.flag(Code.NOT_CHECKED, f"over {MAX_BAD_ROWS:,} rows are unreadable or out of sequence")
        return not self.stopped

    def _jump(self, seq: int) -> bool:
        ledger = self._ledger
        expected, ledger.seq = ledger.seq + 1, seq
        if ledger.row == self._unnumbered.stop and 0 < expected - seq <= len(self._unnumbered):
            return True
        self._highest = max(self._highest, expected)
        if seq < expected:
            ledger.report(Code.SEQ_GAP, REUSED_SEQS, variant=Variant.SEQS_REUSED)
        elif seq > self._highest and self._unsure != ledger.row:
            ledger.report(Code.SEQ_GAP, SKIPPED_SEQS, variant=Variant.SEQS_SKIPPED)
        ledger.suppress_followups(hole=True)
        return self._count_bad_row()

    def _feed_slowly(self, line: bytes) -> None:
        ledger = self._ledger
        next_place = ledger.row, ledger.seq + 1
        try:
            raw = jsontext.loads(line)
            if type(raw) is not dict or type(raw.get("type")) is not str:
                raise ValueError("not an event")
        except RecursionError:
            ledger.report(Code.NOT_CHECKED, "a row is nested too deeply", at=next_place)
            ledger.seq += 1
            ledger.suppress_followups(hole=True)
            return
        except ValueError:
            if line.strip():
                ledger.report(Code.ROW_UNREADABLE, at=next_place)
                self._lose_track()
            else:
                ledger.report(Code.STRAY_BYTES, "a blank line", at=next_place)
            self._count_bad_row()
            return
        if raw == self._header:
            ledger.report(Code.STRAY_BYTES, "the header again", at=next_place)
            return
        raw = modernise(raw, ledger.version, self._identity.id)
        row, found = self._format.read(raw)
        if any(deviation.path in (("seq",), ("seq0",)) and deviation.kind != "extra" for deviation in found):
            row.seq, last = ledger.seq + 1, self._unnumbered
            self._unnumbered = range(last.start if last.stop == ledger.row else ledger.row, ledger.row + 1)
        if row.seq == ledger.seq + 1:
            ledger.seq += 1
        else:
            self._jump(row.seq)
        loading = [one for one in found if not deviations.minded_only_while_shown(raw, one, ledger.version)]
        deviations.report(ledger, raw, loading)
        if len(loading) < len(found):
            self._content.note(
                row.seq, Code.PAYLOAD_INVALID, f"{row.type}: a .content array holds a bare value"
            )
        if not self._format.knows(row.type):
            self._foreign(row)
            return
        self._content.suspect = raw
        try:
            for handle in self._handlers[row.type]:
                handle(row)
        except RecursionError:
            ledger.report(Code.NOT_CHECKED, "a row is nested too deeply")
        self._content.suspect = {}
        if row.type.endswith("-chunks") and any(
            deviation.path[-1] in ("data", "texts", "args") for deviation in found
        ):
            self._lose_track()

    def _foreign(self, row: Row) -> None:
        ledger, kind = self._ledger, row.type[:100]
        writer = kind.removeprefix("plugin:").partition("/")[0]
        if ledger.version < 3:
            ledger.report(Code.V0_UNKNOWN_EVENT_TYPE, kind, writer=writer, upgrade=row.ignorable is True)
        elif row.ignorable is not True:
            ledger.report(Code.UNKNOWN_EVENT_TYPE, kind, writer=writer, unknown=Unknown("type", kind))
        if row.sourceEventSeqs and spread(row.sourceEventSeqs, row.seq) is None:
            ledger.report(Code.PAYLOAD_INVALID, f"{kind}: sourceEventSeqs must name distinct earlier events")
        if row.surfaceOp and (ledger.version < 3 or row.ignorable is not True):
            self._surface.foreign(row)

    def outcome(self) -> Outcome:
        """The verdict if the log ends here. Feeding may go on afterwards."""
        closing = self._ledger.fork()
        header = self._header or {}
        if self._header is None and not self.stopped:
            if closing.version > NEWEST_FORMAT:
                closing.report(Code.FORMAT_TOO_NEW, f"v{closing.version}")
            else:
                closing.report(Code.HEADER_INVALID, "the log has no complete first line")
        for rules in [] if self.stopped else self._rules:
            rules.conclude(closing)
        identity, cwd = header.get("id"), header.get("cwd")
        return Outcome(
            format=closing.version,
            id=identity if type(identity) is str else None,
            cwd=cwd if type(cwd) is str else None,
            subagent=header.get("origin") == "subagent",
            title=self._titles.title if self._rules else None,
            events=self.events,
            packed_rows=self._chunks.packed_rows if self._rules else 0,
            findings=self._ledger.findings() + closing.findings(),
            images=self._content.images() if self._rules else {},
            created_at=created if type(created := header.get("createdAt")) is int else None,
            parent=parent if type(parent := header.get("parentSession")) is str else None,
            seeded=header.get("isSeeded") is True or "seedLength" in header,
            folder=cwd if type(cwd) is str else None,
        )


def _read_header(line: bytes | None, ledger: Ledger) -> dict[str, Any]:
    """Also settles the ledger's format version."""
    header = parse_header(line or b"")
    version = header.get("version")
    if type(version) is int and version >= 0 and ledger.version <= NEWEST_FORMAT:
        ledger.version = version
    if not header:
        ledger.report(Code.HEADER_INVALID, "the first line is not a header")
        return header
    if line and line.startswith(codecs.BOM_UTF8):
        ledger.report(Code.STRAY_BYTES, "a byte order mark")
    for deviation in header_deviations(header, ledger.version):
        detail = f"{str(deviation.path[0])[:60]} {deviation.complaint}"
        novel = deviation.kind in ("extra", "unknown") and not deviation.code
        ledger.report(
            deviation.code or Code.HEADER_INVALID,
            detail,
            unknown=Unknown("member", f"header {detail}") if novel else None,
        )
    return header
