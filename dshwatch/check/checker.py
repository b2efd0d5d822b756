"""The one checker: a resumable fold over a log's lines."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch import jsontext
from dshwatch.check import header
from dshwatch.check.groups import decode_quickly, grouped, groups_in
from dshwatch.check.ledger import Ledger
from dshwatch.check.rules.base import Row, ranges
from dshwatch.check.rules.book import RuleBook
from dshwatch.formats.lines import CHUNK_TYPES
from dshwatch.formats.rows import format_of, parse_header
from dshwatch.formats.traits import TRAITS
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome, Unknown
from dshwatch.problems.variants import Variant
lazy from dshwatch.check import deviations
lazy from dshwatch.formats.shapes.legacy import modernise

MAX_BAD_ROWS = 100_000
"""Unreadable or out-of-sequence rows after which a file is not worth reading on."""


class Checker:
    """`version` is the format in the file's name, which holds if the header cannot be read, or `by_name`."""

    def __init__(self, version: int, by_name: bool = False) -> None:
        self.stopped = False
        """Whether further lines are ignored."""
        self.version, self._by_name = version, by_name
        self._header: dict[str, Any] = {}
        self._early_flags: list[tuple[Code | Variant, str]] = []
        """What the reader met before the header, which settles the format."""
        self._rows: _Rows | None = None

    @property
    def events(self) -> int:
        return self._rows.events if self._rows else 0

    def flag(self, what: Code | Variant, text: str = "", *, rows_gone: bool = False) -> None:
        """Record what the reader met between two lines."""
        if self.stopped:
            return
        if self._rows:
            self._rows.flag(what, text, rows_gone)
        else:
            self._early_flags.append((what, text))
            if rows_gone:
                self._begin(b"")
        self.stopped |= what == Code.NOT_CHECKED

    def feed(self, lines: Iterable[bytes]) -> None:
        self._feed_groups(grouped(lines))

    def feed_text(self, text: bytes) -> None:
        """Whole lines."""
        self._feed_groups(groups_in(text))

    def _feed_groups(self, groups: Iterator[list[bytes]]) -> None:
        if not self._rows and not self.stopped and (first := next(groups, None)):
            self._begin(first[0])
            groups = itertools.chain([first[1:]], groups)
        if self._rows and not self.stopped:
            self.stopped = not self._rows.feed(groups)

    def _begin(self, line: bytes) -> None:
        self._header = parse_header(line)
        if not self._by_name:
            self.version = header.version_of(self._header, self.version)
        if self.version not in TRAITS:
            self.stopped = True
            return
        self._rows = _Rows(self._early_ledger(), self._header, line)

    def _early_ledger(self) -> Ledger:
        ledger = Ledger(TRAITS[self.version])
        for what, text in self._early_flags:
            ledger.report(what, text)
        return ledger

    def outcome(self) -> Outcome:
        """The verdict if the log ends here. Feeding may go on afterwards."""
        outcome = header.outcome_of(self._header, self.version)
        if self.version not in TRAITS:
            outcome.findings = [Finding(Code.FORMAT_TOO_NEW, f"v{self.version}", count=1)]
        elif self._rows:
            outcome.events = self.events
            self._rows.rules.fill(outcome, whole=not self.stopped)
        else:
            ledger = self._early_ledger()
            if not self.stopped:
                ledger.report(Variant.EMPTY_LOG)
            outcome.findings = ledger.findings()
        return outcome


class _Rows:
    """Decodes and numbers the rows after the header, and hands them to the rules."""

    def __init__(self, ledger: Ledger, first: dict[str, Any], line: bytes) -> None:
        self._ledger, self._header = ledger, first
        self._format = format_of(ledger.traits.version)
        self._identity = header.check(first, line, ledger)
        self.rules = RuleBook(ledger, self._identity, first)
        self._highest = self._bad_rows = 0
        self._after_hole = 0
        """The line that follows a hole, where a jump in seqs is no news."""
        self._unnumbered = range(0)
        """The latest lines in a row that have no seq. Each may or may not have taken one."""
        ledger.seq = -1
        if not first:
            ledger.suppress_followups(hole=True)
            self._after_hole = 0 if line else 1

    @property
    def events(self) -> int:
        return max(self._highest, self._ledger.seq + 1)

    def flag(self, what: Code | Variant, text: str, rows_gone: bool = False) -> None:
        ledger = self._ledger
        ledger.report(what, text, at=(ledger.row, max(ledger.seq, 0)))
        if rows_gone:
            self._lose_track()

    def feed(self, groups: Iterator[list[bytes]]) -> bool:
        """Return whether the log is worth reading on."""
        last = None
        for lines in groups:
            last = self._hand_out(lines, decode_quickly(self._format, lines)) or last
            if self._bad_rows >= MAX_BAD_ROWS:
                self.flag(Code.NOT_CHECKED, f"over {MAX_BAD_ROWS:,} rows are unreadable or out of sequence")
                break
        self._ledger.line = b""
        self.rules.rest(last)
        return self._bad_rows < MAX_BAD_ROWS

    def _hand_out(self, lines: list[bytes], rows: list[Row]) -> Row:
        """Returns the last row, if any."""
        ledger, handlers, at, last = self._ledger, self.rules.handlers, -1, len(rows) - 1
        while at < last:
            at += 1
            ledger.row += 1
            ledger.line = lines[at]
            if (row := rows[at]) is None:
                rows[at] = self._feed_slowly(ledger.line)
                if self._bad_rows >= MAX_BAD_ROWS:
                    break
                continue
            if (seq := row.seq) - ledger.seq == 1:
                ledger.seq = seq
            else:
                self._jump(seq)
                if self._bad_rows >= MAX_BAD_ROWS:
                    break
            if (kind := row.type) in CHUNK_TYPES:
                at += self.rules.chunks.follow(rows, at)
            else:
                for handle in handlers[kind]:
                    handle(row)
        return next(filter(None, reversed(rows[: at + 1])), None)

    def _lose_track(self) -> None:
        self._ledger.suppress_followups(hole=True)
        self._after_hole = self._ledger.row + 1

    def _jump(self, seq: int) -> None:
        ledger = self._ledger
        expected, ledger.seq = ledger.seq + 1, seq
        if ledger.row == self._unnumbered.stop and 0 < expected - seq <= len(self._unnumbered):
            return
        self._highest = max(self._highest, expected)
        if seq < expected:
            ledger.report(Variant.SEQS_REUSED)
        elif seq > self._highest and self._after_hole != ledger.row:
            ledger.report(Variant.SEQS_SKIPPED)
        ledger.suppress_followups(hole=True)
        self._bad_rows += 1

    def _parse(self, line: bytes) -> dict[str, Any] | None:
        """The event on this line. If there is none, that is reported."""
        ledger = self._ledger
        place = ledger.row, ledger.seq + 1
        if not line.strip():
            ledger.report(Variant.BLANK_LINE, at=place)
            self._bad_rows += 1
            return None
        try:
            raw = jsontext.loads(line)
        except RecursionError:
            ledger.report(Code.NOT_CHECKED, "a row is nested too deeply", at=place)
            ledger.seq += 1
            ledger.suppress_followups(hole=True)
            return None
        except ValueError:
            variant = Variant.NOT_JSON
        else:
            if type(raw) is dict and type(raw.get("type")) is str:
                if raw != self._header:
                    return raw
                ledger.report(Variant.HEADER_AGAIN, at=place)
                return None
            variant = Variant.BAD_TYPE if type(raw) is dict and "type" in raw else Variant.NO_TYPE
        ledger.report(variant, at=place)
        self._lose_track()
        self._bad_rows += 1
        return None

    def _feed_slowly(self, line: bytes) -> Row:
        if (raw := self._parse(line)) is None:
            return None
        ledger, rules = self._ledger, self.rules
        raw = modernise(raw, ledger.traits.version, self._identity.id)
        row, found = self._format.read(raw)
        if any(deviation.path in (("seq",), ("seq0",)) and deviation.kind != "extra" for deviation in found):
            row.seq, last = ledger.seq + 1, self._unnumbered
            self._unnumbered = range(last.start if last.stop == ledger.row else ledger.row, ledger.row + 1)
        if row.seq == ledger.seq + 1:
            ledger.seq += 1
        else:
            self._jump(row.seq)
        loading = [one for one in found if not deviations.minded_only_while_shown(raw, one, ledger.traits)]
        known = self._format.knows(row.type)
        if deviations.report(ledger, raw, loading) and (not known or rules.relates(row.type)):
            ledger.suppress_followups()
        if len(loading) < len(found):
            rules.content.note(row.seq, Variant.BARE_BLOCK, row.type)
        if known:
            rules.handle_raw(row, raw)
        else:
            self._foreign(row)
        if row.type.endswith("-chunks") and any(one.path[-1] in ("data", "texts", "args") for one in found):
            self._lose_track()
        return row

    def _foreign(self, row: Row) -> None:
        ledger, kind = self._ledger, row.type[:100]
        writer = kind.removeprefix("plugin:").partition("/")[0]
        skipped = ledger.traits.skips_ignorable and row.ignorable is True
        if not ledger.traits.skips_ignorable:
            ledger.report(Variant.HISTORICAL_TYPE, kind, writer=writer, upgrade_only=row.ignorable is True)
        elif not skipped:
            ledger.report(Variant.REQUIRED_TYPE, kind, writer=writer, unknown=Unknown("type", kind))
        if row.sourceEventSeqs and ranges(row.sourceEventSeqs, row.seq) is None:
            ledger.report(Variant.FOREIGN_CITATIONS, kind)
        self.rules.handle_foreign(row, skipped)
