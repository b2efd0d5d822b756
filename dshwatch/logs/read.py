"""The lines of a log file."""

import io
import os
from collections.abc import Callable, Iterator
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

from dshwatch.home.frames import Frames, Text
from dshwatch.home.reader import Batch, LogReader
from dshwatch.platform.files import open_regular
lazy from dshwatch.formats.lines import Line


def batches(path: str, name: str | None = None, singly: bool = False) -> Iterator[Batch]:
    """All that can be read of a log."""
    return (item for item in LogReader(path, name).read(singly) if isinstance(item, Batch))


def _all_frames(path: str, start: int, end: int) -> bool:
    with open_regular(path) as file:
        return all(isinstance(part, Text) for part in Frames(file, end).read(start))


def reads_cleanly(path: str) -> bool:
    """Whether every byte of a compressed log decodes, and every checksum holds. Each half has a thread."""
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        middle = Frames(file, size).next_good_frame(size // 2)
    with ThreadPoolExecutor(1) as thread:
        second = thread.submit(_all_frames, path, middle, size)
        return _all_frames(path, 0, middle) and second.result()


def raw_lines(path: str, name: str | None = None) -> Iterator[bytes]:
    return (line for batch in batches(path, name) for line in io.BytesIO(batch.text))


def source_of(path: str, by_frame: bool = False) -> Callable[[], Iterator[Any]]:
    """The lines of a log, for repairs. With `by_frame`, each knows the one frame that it came from."""

    def read() -> Iterator[Line]:
        number = 0
        for batch in batches(path, singly=by_frame):
            for raw in io.BytesIO(batch.text):
                yield Line(raw, number, batch)
                number += 1

    return read
