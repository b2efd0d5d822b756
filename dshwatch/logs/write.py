"""Writes the lines of a repaired log to a file, copying the frames that were not touched byte for byte."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from dshwatch.formats.lines import Line
from dshwatch.home.frames import compressor
from dshwatch.home.reader import Batch
from dshwatch.platform import files
from dshwatch.platform.files import open_regular

_NO_BATCH = Batch(b"")


def _batch_of(line: Line) -> Batch:
    return line.origin or _NO_BATCH


class _Framer:
    def __init__(self, source: BinaryIO, target: BinaryIO) -> None:
        self._source, self._target = source, target
        self._compress = compressor().compress

    def write(self, lines: Iterable[Line]) -> None:
        start, parts = 0, -1
        """Where a large frame's parts began, and how many have come unchanged."""
        for batch, group in itertools.groupby(lines, _batch_of):
            text = b"".join([line.raw for line in group])
            if not batch.part:
                start, parts = 0 if batch.last else self._target.tell(), 0
            parts = parts + 1 if batch.frame and parts == batch.part and text == batch.text else -1
            if batch.frame and batch.last and parts > 0:
                if batch.part:
                    self._target.truncate(self._target.seek(start))
                self._source.seek(batch.frame[0])
                self._target.writelines(files.blocks(self._source, batch.frame[1] - batch.frame[0]))
                parts = -1
            else:
                self._target.write(self._compress(text))


def write_log(lines: Iterator[Line], original: str, target: Path, compressed: bool) -> None:
    with open_regular(original) as source, files.create_private(target) as file:
        if compressed:
            framer = _Framer(source, file)
            framer.write(itertools.islice(lines, 1))  # the header has the first frame to itself
            framer.write(lines)
        else:
            file.writelines(line.raw for line in lines)
