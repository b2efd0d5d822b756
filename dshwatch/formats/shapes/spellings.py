"""Long values that the rules seldom read. At full speed they are judged by their spelling, not decoded."""

import functools
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from dshwatch import jsontext
from dshwatch.formats.shapes.language import Exact, Mostly, Optional, Shape, Value

_SPELLING = Value(Raw, "", None)
_first_byte, _QUOTE = struct.Struct("B").unpack_from, (ord('"'),)
_THOUSAND = b"".join(b"#%03d," % number for number in range(1000))


def _decoded(value: Any) -> Any:
    return jsontext.loads(bytes(value)) if type(value) is Raw else value


def as_plain(value: Any) -> Any:
    """Decoded objects as dicts and lists, with their texts."""
    return msgspec.to_builtins(value, enc_hook=_decoded)


def _require_string(block: Any) -> None:
    if _first_byte(block.spelling) != _QUOTE:
        raise ValueError("not a string")


def prose(kind: type[Exact], text: Shape) -> Exact:
    """A block whose `text` is decoded each time that it is read."""
    block = kind(spelling=Mostly(_SPELLING, text)).stored_as(spelling="text")
    return block.with_shortcut(_require_string, text=property(lambda one: _decoded(one.spelling)))


@functools.lru_cache(maxsize=128)
def _spelt_thousand(number: int) -> tuple[bytes, Sequence[int]]:
    """Its seqs, each with a comma, and where each begins."""
    if not number:
        seqs = [b"%d," % seq for seq in range(1000)]
        return b"".join(seqs), [0, *accumulate(map(len, seqs))]
    spelt = _THOUSAND.replace(b"#", b"%d" % number)
    return spelt, range(0, len(spelt) + 1, len(spelt) // 1000)


def _spells_run(spelling: bytes, first: int, end: int) -> bool:
    """Whether it is the JSON of `range(first, end)`, without blanks."""
    at = 1
    while True:
        number, low = divmod(first, 1000)
        seqs, places = _spelt_thousand(number)
        high = min(end - first + low, 1000)
        part = seqs[places[low] : places[high]]
        if (first := first + high - low) == end:
            return spelling[at:] == part[:-1] + b"]"
        if not spelling.startswith(part, at):
            return False
        at += len(part)


def citing_a_run(row: Exact, citations: Shape) -> Exact:
    """A row that mostly cites each seq from some seq up to its own. Such a list decodes to one range."""
    decode = msgspec.json.Decoder(citations.annotation).decode

    def settle(one: Any) -> None:
        if one.sourceEventSeqs is UNSET:
            return
        spelling = bytes(one.sourceEventSeqs)
        digits = spelling[1:17].partition(b",")[0]
        if digits.isdigit() and (first := int(digits)) < one.seq and _spells_run(spelling, first, one.seq):
            one.sourceEventSeqs = [(first, one.seq - 1)]
        else:
            one.sourceEventSeqs = decode(spelling)

    return row.plus(sourceEventSeqs=Optional(Mostly(_SPELLING, citations))).with_shortcut(settle)
