"""The rows of a log that can be read, with a note in place of each part that cannot."""

import io
from collections.abc import Generator, Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from dshwatch.formats.lines import Line
from dshwatch.formats.shapes.common import RUNS
from dshwatch.home.reader import Batch, Mishap

MAX_GARBLED_STRETCHES = 100_000
_EVERY_ROW_HAS = b'"type"'


class Row(Struct, gc=False):
    raw: bytes
    type: str
    seq: int | None
    width: int
    """How many events it holds."""


class Unreadable(Struct, gc=False):
    kind: Literal["torn", "zeros", "damaged", "limit", "lines"]
    detail: str
    settled: bool = True
    """False at the end of the file, where the next write may change it."""


class _Fragments(Struct, gc=False):
    texts: list[Raw] | None = None
    args: list[Raw] | None = None


class _Envelope(Struct, gc=False):
    type: str
    seq: int | None = None
    seq0: int | None = None
    data: _Fragments | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def _row(raw: bytes) -> Row | None:
    try:
        envelope = _decode_envelope(raw)
    except ValueError, RecursionError:
        return _unusual_row(raw)
    if envelope.seq0 is None:
        return Row(raw, envelope.type, envelope.seq, 1)
    data = envelope.data if envelope.type in RUNS else None
    return Row(raw, envelope.type, envelope.seq0, len(data.texts or data.args or "1") if data else 1)


def _unusual_row(raw: bytes) -> Row | None:
    """One that JavaScript reads and the fast decoder does not, such as one with half an emoji."""
    line = Line(raw := raw.removeprefix(b"\xef\xbb\xbf"))
    if type(line.row.get("type")) is not str:
        return None
    try:
        return Row(raw, line.type, line.seq, line.width)
    except OverflowError:  # 1e999 is a number in JSON
        return Row(raw, line.type, None, 1)


class Rows:
    """Turns what a `LogReader` yields into rows. Its cost does not depend on how many lines are junk."""

    def __init__(self) -> None:
        self._garbled_lines = self._garbled_stretches = 0

    def read(self, items: Iterable[Batch | Mishap]) -> Iterator[Row | Unreadable]:
        for item in items:
            if isinstance(item, Batch):
                if not (yield from self._in_text(item.text)):
                    yield Unreadable("limit", "most of it is garbled")
                    return
            elif item.kind not in ("framing", "unended"):  # these cost no row
                yield from self._garbled()
                yield Unreadable(item.kind, item.detail, item.settled)
        yield from self._garbled()

    def _garbled(self) -> Iterator[Unreadable]:
        if count := self._garbled_lines:
            self._garbled_lines = 0
            yield Unreadable("lines", f"{count:,} line{'s' * (count > 1)}")

    def _in_text(self, text: bytes) -> Generator[Row | Unreadable, None, bool]:
        lines = io.BytesIO(text)
        for raw in lines:
            if row := _row(raw):
                if self._garbled_lines:
                    yield from self._garbled()
                yield row
                continue
            at = lines.tell()
            found = text.find(_EVERY_ROW_HAS, at)
            lines.seek(len(text) if found < 0 else text.rfind(b"\n", at - 1, found) + 1)
            self._garbled_lines += 1 + text.count(b"\n", at, lines.tell())
            self._garbled_stretches += 1
            if self._garbled_stretches > MAX_GARBLED_STRETCHES:
                return False
        return True
