"""Lines are decoded a group at a time, which is faster than taking turns with the rules for each."""

import functools
import io
from collections.abc import Iterable, Iterator

from dshwatch.check.rules.base import Row
from dshwatch.formats.lines import Line
from dshwatch.formats.rows import Format
from dshwatch.jsontext import SHALLOW_BYTES, is_too_deep, may_be_deep

_GROUP_BYTES = 1 << 19


def groups_in(text: bytes) -> Iterator[list[bytes]]:
    return iter(functools.partial(io.BytesIO(text).readlines, _GROUP_BYTES), [])


def grouped(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    group, size = [], 0
    for line in lines:
        group.append(line)
        if (size := size + len(line)) >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def decode_quickly(log_format: Format, lines: list[bytes]) -> list[Row]:
    """A row for each line, or None where it must be read the slow way."""
    rows: list[Row] = []
    rest = iter(lines)
    while len(rows) < len(lines):
        decode = log_format.decode
        try:
            rows.extend(map(decode, rest))  # what it has added stays when a line is refused
        except ValueError, RecursionError:
            rows.append(_first_of_its_type(log_format, lines[len(rows)], decode))
    if too_deep := {
        line for line in lines if len(line) > SHALLOW_BYTES and may_be_deep(line) and is_too_deep(line)
    }:
        return [None if line in too_deep else row for line, row in zip(lines, rows, strict=True)]
    return rows


def _first_of_its_type(log_format: Format, line: bytes, tried: object) -> Row:
    """The row, if all that stood in the way is that its type had not been admitted."""
    log_format.admit(Line(line).type)
    try:
        return None if log_format.decode is tried else log_format.decode(line)
    except ValueError, RecursionError:
        return None
