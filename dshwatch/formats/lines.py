"""What repairs work on: lines that are parsed only when asked, and remember what was done to them."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from dshwatch import jsontext
from dshwatch.formats.shapes.common import RUNS

Json = dict[str, Any]
CHUNK_TYPES = frozenset(("assistant/chunk", *RUNS))
_HEAD = re.compile(rb'\{"type":"([a-z/-]+)","seq0?":(\d{1,15}),')
_CITATIONS = re.compile(rb',"sourceEventSeqs":(\[[\d,\[\]]*\])(?:,"surfaceOp":(?:"append"|\{[^{}]*\}))?\}\n')
_APPENDS = b'"surfaceOp":"append"}\n'


class _Fragments(msgspec.Struct):
    texts: list[msgspec.Raw] = []
    args: list[msgspec.Raw] = []


class _Packed(msgspec.Struct):
    data: _Fragments


_decode_packed = msgspec.json.Decoder(_Packed).decode


class Line:
    __slots__ = ("_head", "_row", "_type", "action", "number", "origin", "raw", "reason")

    def __init__(self, raw: bytes, number: int = -1, origin: Any = None) -> None:
        self.raw = raw
        self.number = number
        """Its line number when the findings were made."""
        self.origin = origin
        """For the writer: the frame that it came from."""
        self.action = ""
        """`change`, `insert`, `move` or `remove`, or `lose` for a note of what is gone.

        `shelve` removes it and records it as text, which for very many rows takes far less memory.
        """
        self.reason = ""
        self._row: Json | None = None
        self._head: re.Match[bytes] | None = None
        self._type = ""

    @classmethod
    def new(cls, kind: str, data: Json, reason: str, **envelope: Any) -> Line:
        """A row to insert. Renumbering gives it its seq and time."""
        line = cls(b"")
        line._row = {"type": kind, "seq": None, "time": None, "data": data, **envelope}
        line.action, line.reason = "insert", reason
        return line

    @classmethod
    def of(cls, row: Json, number: int = -1) -> Line:
        return cls(jsontext.dumps(row) + b"\n", number)

    @classmethod
    def loss(cls, what: str) -> Line:
        line = cls(b"")
        line.action, line.reason = "lose", what
        return line

    @property
    def row(self) -> Json:
        """Empty if the line is not a JSON object."""
        if self._row is None:
            try:
                value = jsontext.loads(self.raw) if b"{" in self.raw else None
            except ValueError, RecursionError:
                value = None
            self._row = value if type(value) is dict else {}
        return self._row

    @property
    def data(self) -> Json:
        return as_object(self.row.get("data"))

    def head(self) -> re.Match[bytes] | None:
        """The type and seq as the harness spells them, unless the row is parsed and may have changed."""
        if self._row is not None:
            return None
        return self._head or _HEAD.match(self.raw)

    def citations(self) -> re.Match[bytes] | None:
        """Its `sourceEventSeqs`, if they end the row as the harness spells it."""
        raw = self.raw
        at = raw.rfind(b',"sourceEventSeqs"', raw.rfind(b"}", 0, -2) if raw.endswith(_APPENDS) else 0)
        return _CITATIONS.fullmatch(raw, at) if at > 0 else None

    @property
    def type(self) -> str:
        if self._row is not None:
            return str(self._row.get("type", ""))
        if not self._type:
            self._head = found = _HEAD.match(self.raw)
            self._type = found[1].decode() if found else str(self.row.get("type", ""))
        return self._type

    @property
    def seq(self) -> int | None:
        if found := self.head():
            return int(found[2])
        seq: Any = self.row.get("seq", self.row.get("seq0"))
        return int(seq) if type(seq) in (int, float) and 0 <= seq < 2**53 and not seq % 1 else None

    @property
    def time(self) -> int:
        """Of the header, it is when the session was created. 0 if it has none."""
        times = (self.row.get(key) for key in ("time", "time0", "createdAt"))
        return next((time for time in times if type(time) is int), 0)

    @property
    def width(self) -> int:
        """How many seqs it takes."""
        if self.type not in RUNS:
            return 1
        if self._row is None:
            with contextlib.suppress(ValueError, RecursionError):
                packed = _decode_packed(self.raw).data
                return max(1, len(packed.texts or packed.args))
        fragments = self.data.get("texts", self.data.get("args"))
        return max(1, len(fragments)) if type(fragments) is list else 1

    @property
    def appends(self) -> bool:
        """Whether it adds a message to the end of the surface."""
        return (self._row is None and self.raw.endswith(_APPENDS)) or self.row.get("surfaceOp") == "append"

    @property
    def gone(self) -> bool:
        return self.action in ("remove", "shelve", "lose")

    def mark(self, action: str, reason: str) -> Line:
        if self.action != "insert" or action == "remove":
            self.action, self.reason = action, reason
        return self

    def edit(self, reason: str) -> Json:
        """The row, to change in place. If nothing changes, the line keeps its bytes."""
        if not self.action:
            self.mark("change", reason)
        return self.row

    def edit_data(self, reason: str) -> Json:
        self.edit(reason)
        return self.data

    def rewrite(self, raw: bytes) -> None:
        self.raw, self._row, self._head, self._type = raw, None, None, ""

    def respell(self, raw: bytes) -> None:
        """Other numbers, in a row of the same type that has not been parsed."""
        self.raw, self._head = raw, None

    def serialise(self) -> None:
        self.raw = jsontext.dumps(self.row) + b"\n"


Source = Callable[[], Iterator[Line]]
"""Reads the lines from the start, each time that it is called."""


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}


def objects_in(value: Any) -> list[Json]:
    return [member for member in value if type(member) is dict] if type(value) is list else []


def is_name(value: Any) -> bool:
    return type(value) is str and value != ""


def as_text(value: Any) -> str:
    return value if type(value) is str else jsontext.dumps(value).decode()


def text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]
