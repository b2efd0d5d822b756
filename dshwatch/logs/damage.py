"""The lines of a log with its damage marked among them, for filling it from a copy."""

import io
from codecs import BOM_UTF8
from collections.abc import Iterator

from dshwatch.formats.lines import Line, Source
from dshwatch.home.reader import Batch, LogReader
from dshwatch.repair.fill import Damage


class Zeros(Damage):
    """The zeros after a power loss. If no copy has what lay there, they are simply trimmed."""

    __slots__ = ()


def _unverified(path: str) -> set[int]:
    """The batches that were decoded from a frame before it failed its checksum, or broke off."""
    failed: set[int] = set()
    parts: list[int] = []
    for at, item in enumerate(LogReader(path).read(singly=True)):
        if isinstance(item, Batch):
            if not item.part or (item.last and item.frame):
                parts = []
            parts += [] if item.last and item.frame else [at]
        elif item.kind == "damaged":
            failed.update(parts)
            parts = []
    return failed


def with_damage(path: str, *, own: bool, parse: bool = False, trusting: bool = False) -> Source:
    """Only lines of the log's `own` file keep their frames. With `parse`, garbled lines are found too.

    Unless `trusting`, rows from a frame that failed its checksum count as damage.
    """
    unverified = set() if trusting else _unverified(path)

    def read() -> Iterator[Line]:
        for at, item in enumerate(LogReader(path).read(singly=True)):
            if not isinstance(item, Batch):
                if item.kind in ("damaged", "zeros"):
                    yield Damage(b"") if item.kind == "damaged" else Zeros(b"")
                continue
            origin = item if own else Batch(b"")
            for raw in io.BytesIO(b"" if at in unverified else item.text):
                garbled = parse and raw.strip(b" \r\n") and "type" not in Line(raw.removeprefix(BOM_UTF8)).row
                yield (Damage if garbled else Line)(raw, -1, origin)

    return read
