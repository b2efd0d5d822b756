"""Writes the lines of a repaired log to a file, copying the frames that were not touched byte for byte."""

import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from dshwatch.formats.lines import Line
from dshwatch.home.frames import compressor
from dshwatch.home.reader import Batch
from dshwatch.platform import files
from dshwatch.platform.files import open_regular

_NO_BATCH = Batch(b"")
_BUNDLE = 1 << 20
"""How much text is handed at once to the thread that compresses and writes."""


class Copied(Struct):
    """How many bytes at each end of the new file are whole frames from that end of the original."""

    head: int = 0
    tail: int = 0


class _Frame(Struct, gc=False):
    batch: Batch
    text: bytes | None
    """What it now holds, or None if that is unchanged."""


def _batch_of(line: Line) -> Batch:
    return line.origin or _NO_BATCH


def _bundles(lines: Iterable[Line]) -> Iterator[list[_Frame]]:
    bundle, size = [], 0
    for batch, group in itertools.groupby(lines, _batch_of):
        text = b"".join([line.raw for line in group])
        bundle.append(_Frame(batch, None if text == batch.text else text))
        if (size := size + len(text)) > _BUNDLE:
            yield bundle
            bundle, size = [], 0
    yield bundle


class _Framer:
    def __init__(self, source: BinaryIO, target: BinaryIO) -> None:
        self._source, self._target = source, target
        self._compressor = compressor()
        self._start, self._parts = 0, -1
        """Where a large frame's parts began, and how many have come unchanged."""
        self.runs: list[tuple[int, int, int]] = []
        """What was copied: where it is now, where it was, and its size."""
        self._to_copy = (0, 0)
        """Frames that follow each other in the original are copied in one go."""
        self._to_compress: list[bytes] = []
        """Likewise: each call would have to win the interpreter back from the thread that repairs."""

    def write(self, bundle: list[_Frame]) -> None:
        for frame in bundle:
            batch = frame.batch
            if not batch.last and not batch.part:
                self._copy()
                self._compress()
                self._start = self._target.tell()
            whole_so_far = not batch.part or self._parts == batch.part
            self._parts = batch.part + 1 if batch.frame and whole_so_far and frame.text is None else -1
            if batch.frame and batch.last and self._parts > 0:
                self._compress()
                if batch.part:
                    self._target.truncate(self._target.seek(self._start))
                if batch.frame[0] != self._to_copy[1]:
                    self._copy()
                    self._to_copy = batch.frame
                self._to_copy, self._parts = (self._to_copy[0], batch.frame[1]), -1
            else:
                self._copy()
                self._to_compress.append(frame.text or batch.text)
        self._copy()
        self._compress()

    def _compress(self) -> None:
        texts: list[bytes | bytearray | memoryview] = [text for text in self._to_compress if text]
        if texts:
            frames = self._compressor.multi_compress_to_buffer(texts)
            self._target.write(b"".join([frames[at].tobytes() for at in range(len(texts))]))
        self._to_compress.clear()

    def _copy(self) -> None:
        start, end = self._to_copy
        if start < end:
            at, was, size = self.runs[-1] if self.runs else (0, -1, 0)
            if (at + size, was + size) == (self._target.tell(), start):
                self.runs[-1] = at, was, end - was
            else:
                self.runs.append((self._target.tell(), start, end - start))
            self._source.seek(start)
            self._target.writelines(files.blocks(self._source, end - start))
            self._to_copy = end, end


def write_log(lines: Iterator[Line], original: str, target: Path, compressed: bool) -> Copied:
    with open_regular(original) as source, files.create_private(target) as file:
        if not compressed:
            file.writelines(line.raw for line in lines)
            return Copied()
        framer = _Framer(source, file)
        with ThreadPoolExecutor(1) as thread:
            header = next(_bundles(itertools.islice(lines, 1)))  # it has the first frame to itself
            writing = thread.submit(framer.write, header)
            for bundle in _bundles(lines):
                writing.result()
                writing = thread.submit(framer.write, bundle)
            writing.result()
        ends = file.tell(), source.seek(0, os.SEEK_END)
    head = sum(size for at, was, size in framer.runs[:1] if at == was == 0)
    tail = sum(
        size for at, was, size in framer.runs[-1:] if (at + size, was + size) == ends and min(at, was) >= head
    )
    return Copied(head, tail)
