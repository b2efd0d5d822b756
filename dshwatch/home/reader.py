"""Reads a log as batches of whole lines, and carries on later from where it stopped."""

import os
from collections.abc import Generator, Iterator
from typing import BinaryIO, Literal

from msgspec import Struct

from dshwatch.home.frames import MAGIC, Flaw, Frames, Text
from dshwatch.home.layout import is_compressed
from dshwatch.platform.files import Stamp, anchor_of, open_regular

MAX_ROW = 64 << 20
MAX_TEXT, MAX_RATIO = 1 << 30, 200
"""A log may expand to MAX_TEXT plus MAX_RATIO times its size. Real ones expand 3 to 10 times."""
_PLAIN_CHUNK = 1 << 20


class Batch(Struct, gc=False):
    text: bytes
    """Whole lines."""
    frame: tuple[int, int] | None = None
    """Where in the file the frames lie that hold these lines, if they hold no part of any other."""
    part: int = 0
    last: bool = True
    """A large frame comes in numbered parts."""


class Mishap(Struct, gc=False):
    kind: Literal["torn", "zeros", "damaged", "framing", "limit"]
    detail: str
    settled: bool = True
    """False at the end of the file, where the next write may change it."""
    way: Literal["", "encoding", "header", "skippable", "unended", "no-frame", "bad-frame"] = ""
    """How the framing is wrong, or how the bytes are damaged."""


class LogReader:
    """`name` says which encoding the log should have, where that is not in its path."""

    def __init__(self, path: str, name: str | None = None) -> None:
        self.path = path
        self.stamp: Stamp | None = None
        self.anchor = 0
        """Of the file's end, as of `stamp`."""
        self.at_rest = False
        """Between frames, where reading may be broken off and resumed."""
        self.in_last_append = False
        self._compressed = is_compressed(name or path)
        self._framed = self._compressed
        self._offset = 0
        self._anchor_at_offset = 0
        self._partial = bytearray()
        """The start of a line whose end has not come yet."""
        self._total = 0

    def can_resume(self, file: BinaryIO) -> bool:
        """Whether the file has only grown since the last read."""
        if self.stamp is None or not self.at_rest or not self._offset:
            return False
        now = Stamp.of(os.fstat(file.fileno()))
        grown = now == self.stamp or (now.inode == self.stamp.inode and now.size > self.stamp.size)
        return grown and anchor_of(file, self._offset) == self._anchor_at_offset

    def read(self, singly: bool = False) -> Iterator[Batch | Mishap]:
        with open_regular(self.path) as file:
            yield from self.read_on(file, singly)

    def read_on(self, file: BinaryIO, singly: bool = False) -> Generator[Batch | Mishap]:
        """From where the last read ended. Close the generator before the file."""
        self.stamp = Stamp.of(os.fstat(file.fileno()))
        size = self.stamp.size
        if not self._offset and size >= 4:
            file.seek(0)
            first = file.read(4)
            self._framed = first == MAGIC or (self._compressed and first[:1] not in b"{\xef")
            if self._framed != self._compressed:
                yield Mishap(
                    "framing", "its content is not in the encoding that its name says", way="encoding"
                )
        try:
            parts = Frames(file, size).read(self._offset, singly) if self._framed else self._plain(file, size)
            yield from self._lines(parts, size)
        finally:
            self._anchor_at_offset = anchor_of(file, self._offset)
            self.anchor = self._anchor_at_offset if self._offset == size else anchor_of(file, size)

    def _plain(self, file: BinaryIO, size: int) -> Iterator[Text]:
        """Lines do not show where an append began: it is all that is new, or else the last line."""
        at = self._offset
        resumed = bool(at)
        file.seek(at)
        while data := file.read(min(_PLAIN_CHUNK, size - at)):
            before_last = data.rfind(b"\n", 0, -1) + 1 if at + len(data) == size and not resumed else 0
            for part in filter(None, (data[:before_last], data[before_last:])):
                yield Text(part, at, at + len(part))
                at += len(part)

    def _lines(self, parts: Iterator[Text | Flaw], size: int) -> Iterator[Batch | Mishap]:
        aligned, number = not self._partial, 0
        for part in parts:
            self.in_last_append = part.end == size
            if isinstance(part, Flaw):
                yield from self._flaw(part, size)
                aligned, number = not self._partial, 0
                continue
            data = part.data
            self._total += len(data)
            self.at_rest = False
            if self._framed and not self._offset and (not part.last or data.find(b"\n") != len(data) - 1):
                aligned = False
                if self._total == len(data):
                    yield Mishap("framing", "its first frame is not the header line alone", way="header")
            if self._total > MAX_TEXT + MAX_RATIO * size:
                yield Mishap("limit", f"it expands to over {MAX_RATIO} times its size")
                return
            whole = data.rfind(b"\n") + 1
            if self._partial and len(self._partial) + max(0, data.find(b"\n")) > MAX_ROW:
                yield Mishap("limit", f"a row is longer than {MAX_ROW >> 20} MiB")
                return
            text = b""
            if whole:
                text = self._completed(data[:whole])
            if whole < len(data):
                self._partial += data[whole:]
            copyable = aligned and self._framed == self._compressed and not (part.last and self._partial)
            if part.last:
                self._offset, self.at_rest, aligned = part.end, True, not self._partial
            if text:
                yield Batch(
                    text, (part.start, part.end) if copyable and self._framed else None, number, part.last
                )
            number = 0 if part.last else number + bool(text)
        yield from self._unfinished_line(size)

    def _completed(self, lines: bytes) -> bytes:
        if self._partial:
            lines = b"".join([self._partial, lines])
            self._partial.clear()
        return lines

    def _flaw(self, flaw: Flaw, size: int) -> Iterator[Batch | Mishap]:
        if flaw.kind == "framing":
            self._offset = flaw.end
            yield Mishap("framing", "it holds a skippable frame", way="skippable")
            return
        settled = flaw.end < size
        rescued = flaw.rescued[: flaw.rescued.rfind(b"\n") + 1]
        if rescued:
            self.at_rest = False  # at the end of the file, these rows would come again with their frame
            yield Batch(self._completed(rescued))
        if settled:
            self._partial.clear()
        if settled:
            self._offset, self.at_rest = flaw.end, True
        mishap = Mishap(flaw.kind, f"{flaw.end - flaw.start:,} bytes at offset {flaw.start:,}", settled)
        if flaw.kind == "damaged":
            mishap.way = "bad-frame" if flaw.has_magic else "no-frame"
        yield mishap

    def _unfinished_line(self, size: int) -> Iterator[Batch | Mishap]:
        if not self._partial:
            return
        if not self._compressed and not self._framed:
            yield Mishap("torn", f"{len(self._partial):,} bytes after the last line", settled=False)
        elif self._offset == size:
            self.at_rest = False
            yield Mishap("framing", "its last row has no line end", way="unended")
            yield Batch(bytes(self._partial) + b"\n")
