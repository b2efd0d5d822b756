"""The lines of a log file."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from dshwatch.home.reader import Batch, LogReader


def batches(path: str, name: str | None = None, singly: bool = False) -> Iterator[Batch]:
    """All that can be read of a log."""
    return (item for item in LogReader(path, name).read(singly) if isinstance(item, Batch))


def reads_cleanly(path: str) -> bool:
    """Whether every byte decodes, and every checksum holds."""
    return all(isinstance(item, Batch) for item in LogReader(path).read())


def raw_lines(path: str, name: str | None = None) -> Iterator[bytes]:
    return (line for batch in batches(path, name) for line in io.BytesIO(batch.text))


def source_of(path: str, by_frame: bool = False) -> Callable[[], Iterator[Any]]:
    """The lines of a log, for repairs. With `by_frame`, each knows the one frame that it came from."""
    from dshwatch.formats.lines import Line

    def read() -> Iterator[Line]:
        number = 0
        for batch in batches(path, singly=by_frame):
            for raw in io.BytesIO(batch.text):
                yield Line(raw, number, batch)
                number += 1

    return read
