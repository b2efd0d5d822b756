"""Walks and decodes a file of zstd frames in bounded memory, and finds its way past damage."""

import mmap
import re
import threading
from collections.abc import Generator, Iterator
from typing import BinaryIO, Literal

import zstandard
from msgspec import Struct

MAGIC = b"\x28\xb5\x2f\xfd"
_SKIPPABLE = re.compile(rb"(?s)[\x50-\x5f]\x2a\x4d\x18(.{4})")
"""Frames without content, which pzstd and seekable compressors add and the harness refuses."""
_WINDOW, _FIRST_WINDOW = 1 << 17, 1 << 10
"""The first frame comes alone, so the rest of its window is read in vain."""
_AFTER_DAMAGE = 256
"""The window starts small again, or each of many damaged frames would cost a walk through a whole one."""
_CHUNK = 1 << 22
_TORN, _INVALID = -1, -2
_MAX_FALSE_STARTS = 1000
_LAYOUTS = {
    MAGIC + bytes([flags]): (
        5 + (not flags & 32) + (0, 1, 2, 4)[flags & 3] + (flags >> 5 & 1, 2, 4, 8)[flags >> 6],
        flags & 4,
    )
    for flags in range(256)
    if not flags & 24
}
"""By the first five bytes of a frame, the sizes of its header and its checksum."""
_USUAL_HEAD, _MAX_LENGTHS = MAGIC + b"\x04", 8192
"""How a frame begins that has a checksum and no content size: six bytes of header, and a block's three."""
_lengths: dict[bytes, int] = {}
"""The lengths of such frames of one block, by those nine bytes. Nearly every frame is one, and most recur."""
_from_bytes = int.from_bytes


class Text(Struct, gc=False):
    """What the bytes from `start` to `end` decode to. A large frame comes in several parts."""

    data: bytes
    start: int
    end: int
    last: bool = True


class Flaw(Struct, gc=False):
    """Bytes that are not a good frame. `rescued` is the text of the whole blocks of a torn one."""

    kind: Literal["torn", "zeros", "damaged", "framing"]
    start: int
    end: int
    rescued: bytes = b""
    has_magic: bool = False
    """It begins as a frame does."""


class _Scratch(threading.local):
    """Decoding with the same buffers again and again spares the page faults of fresh ones."""

    def __init__(self) -> None:
        self.buffer = memoryview(mmap.mmap(-1, _CHUNK, access=mmap.ACCESS_COPY))
        self.decompressor = zstandard.ZstdDecompressor()


_scratch = _Scratch()


class _FileBytes:
    """Slices of an open file. Not mmap, which kills the process if the harness truncates the file."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        self._file.seek(span.start)
        return self._file.read(max(0, min(span.stop, self._size) - span.start))


class _Span:
    """A file-like view of part of a file, to feed a decompressor."""

    def __init__(self, data: _FileBytes, start: int, end: int) -> None:
        self._data, self._at, self._end = data, start, end

    def read(self, count: int) -> bytes:
        part = self._data[self._at : min(self._at + count, self._end)]
        self._at += len(part)
        return part


def _frame_end(data: bytes | _FileBytes, at: int, size: int) -> int:
    """Where the frame that starts at `at` ends, by its headers alone."""
    head = data[at : at + 5]
    if len(head) < 5:
        return _TORN if len(head) < 4 or head == MAGIC else _INVALID
    if (sizes := _LAYOUTS.get(head)) is None:
        return _INVALID
    at += sizes[0]
    while at + 3 <= size:
        block = _from_bytes(data[at : at + 3], "little")
        if block & 6 == 6:
            return _INVALID
        if not block:  # an empty block is legal, and so a run of zeros reads as many
            ahead = data[at : min(at + 4096, size)]
            at += max(1, (len(ahead) - len(ahead.lstrip(b"\0"))) // 3) * 3
            continue
        at += 4 if block & 6 == 2 else 3 + (block >> 3)  # a run-length block stores one byte
        if block & 1:
            at += sizes[1]
            return at if at <= size else _TORN
    return _TORN


def _run_end(window: bytes) -> int:
    """Where the whole frames at the start of `window` end."""
    size, start, end, lengths = len(window), 0, 0, _lengths
    while True:
        while length := lengths.get(window[end : end + 9]):
            start, end = end, end + length
        if end > size:
            return start
        start, end = end, _frame_end(window, end, size)
        if end < 0:
            return start
        head = window[start : start + 9]
        if head.startswith(_USUAL_HEAD) and head[6] & 1 and len(lengths) < _MAX_LENGTHS:
            lengths[head] = end - start


class Frames:
    """One pass over `file` up to `size`."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._data, self._size = _FileBytes(file, size), size

    def read(self, at: int, singly: bool = False) -> Iterator[Text | Flaw]:
        """Small frames are decoded in runs unless `singly`. The first and the last always come alone."""
        reach = _WINDOW
        while at < self._size:
            window = self._data[at : at + (reach if at else _FIRST_WINDOW)]
            reach, base = min(2 * reach, _WINDOW), at
            stop = _run_end(window[: self._size - at - 1]) if at and not singly else 0
            if stop and (text := self._decode(memoryview(window)[:stop])) is not None:
                yield Text(text, at, at := at + stop)
                continue
            while (end := _frame_end(window, at - base, len(window))) > 0:
                if (text := self._decode(window[at - base : end])) is None:
                    break
                yield Text(text, at, at := base + end)
                if not base and not singly:
                    break
            if at == base:
                at, was_bad = yield from self._large_or_bad(at)
                reach = _AFTER_DAMAGE if was_bad else _WINDOW

    def _decode(self, frames: bytes | memoryview) -> bytes | None:
        """The text of whole frames, or None if it is large or does not decode."""
        try:
            size = _scratch.decompressor.stream_reader(frames, read_across_frames=True).readinto(
                _scratch.buffer
            )
        except zstandard.ZstdError:
            return None
        return bytes(_scratch.buffer[:size]) if size < _CHUNK else None

    def _stream(self, start: int, end: int, chunk: int = _CHUNK) -> Iterator[bytes]:
        span = _Span(self._data, start, end)
        reader = zstandard.ZstdDecompressor().stream_reader(span)  # type: ignore[arg-type]  # it only calls read()
        return iter(lambda: reader.read(chunk), b"")

    def _large_or_bad(self, start: int) -> Generator[Text | Flaw, None, tuple[int, bool]]:
        """Returns where it ends, and whether it was bad."""
        end = _frame_end(self._data, start, self._size)
        if end > 0:
            try:
                held = b""
                for part in self._stream(start, end, _CHUNK // 4):
                    if held:
                        yield Text(held, start, end, last=False)
                    held = part
                yield Text(held, start, end)
                return end, False
            except zstandard.ZstdError:
                pass
        flaw = self._flaw(start, torn=end == _TORN)
        yield flaw
        return flaw.end, True

    def _flaw(self, start: int, torn: bool) -> Flaw:
        skippable = _SKIPPABLE.match(self._data[start : start + 8])
        if skippable and (end := start + 8 + _from_bytes(skippable[1], "little")) <= self._size:
            return Flaw("framing", start, end)
        end = self.next_good_frame(start + 1)
        solid = self._before_zeros(start, end)
        cut_short = _frame_end(self._data, start, solid) == _TORN and MAGIC.startswith(
            self._data[start : min(start + 4, solid)]
        )
        rescued = self._rescue(start, solid) if cut_short else b""
        if end == self._size and torn:
            return Flaw("torn", start, end, rescued)
        if end == self._size and (solid == start or (cut_short and end - solid > 4)):
            return Flaw("zeros", start, end, rescued)
        return Flaw("damaged", start, end, rescued, self._data[start : start + 4] == MAGIC)

    def _rescue(self, start: int, end: int) -> bytes:
        parts: list[bytes] = []
        try:
            for part in self._stream(start, end, 1 << 17):
                parts.append(part)
                if len(parts) > 2048:  # 256 MiB: no real append comes near
                    break
        except zstandard.ZstdError:
            pass
        return b"".join(parts)

    def _before_zeros(self, start: int, end: int) -> int:
        while end > start:
            begin = max(start, end - _WINDOW)
            if solid := len(self._data[begin:end].rstrip(b"\0")):
                return begin + solid
            end = begin
        return start

    def next_good_frame(self, at: int) -> int:
        """The magic bytes can occur by chance, so only a frame that decodes counts."""
        false_starts = 0
        while at < self._size and false_starts < _MAX_FALSE_STARTS:
            found = self._data[at : at + _WINDOW + 3].find(MAGIC)
            if found < 0:
                at += _WINDOW
                continue
            at += found
            try:
                end = _frame_end(self._data, at, self._size)
                if end > 0 and next(self._stream(at, end), b""):
                    return at
            except zstandard.ZstdError:
                pass
            at += 1
            false_starts += 1
        return self._size


def compressor() -> zstandard.ZstdCompressor:
    """Writes frames as the harness does."""
    return zstandard.ZstdCompressor(write_checksum=True, write_content_size=False)
