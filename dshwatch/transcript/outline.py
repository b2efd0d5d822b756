"""The types, seqs and shapes of rows, for a report that anyone may see.

It works by allow-list. A word is shown only if the declared formats have that word in that role, and a
number only if it counts events, turns or steps. Everything else is described, never quoted.
"""

import functools
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from dshwatch import jsontext
from dshwatch.formats.lines import Json, Line
from dshwatch.formats.rows import format_of, header_shape
from dshwatch.formats.traits import TRAITS
from dshwatch.home.reader import LogReader
from dshwatch.transcript.rows import Row, Rows, Unreadable

_AROUND = 3
_MOST_MEMBERS, _MOST_ITEMS, _DEEPEST = 16, 6, 7
_COUNTERS = frozenset(
    "seq seq0 start end startSeq endSeq sourceEventSeq sourceEventSeqs shadowedSeqs messageSeqs headerSeq "  # noqa: SIM905 (a list of words)
    "throughSeq seedLength turn step index retry removedCount version delegationDepth status".split()
)
_FREE_FORM = frozenset(("arguments", "parameters", "meta", "replayState", "sections"))
"""Members in which a tool, plugin or provider chooses the names."""
_UNDECLARED = {
    "kind": ("system-prompt", "runtime-context", "compact-checkpoint", "stop", "tool-calls", "forked"),
    "code": ("INVALID_REQUEST", "CONTEXT_WINDOW_EXCEEDED", "RATE_LIMIT", "TOOL_NOT_STARTED"),
}
"""The harness's own words, where its formats leave the choice open."""


class _Vocabulary:
    def __init__(self) -> None:
        self.members: set[str] = set()
        self.values = {(name, word) for name, words in _UNDECLARED.items() for word in words}
        shapes = [shape for version in TRAITS for shape in (format_of(version).rows, header_shape(version))]
        pending = [("", kind) for kind in inspect.multi_type_info([shape.annotation for shape in shapes])]
        seen = set()
        for name, kind in pending:
            if isinstance(kind, inspect.StructType) and id(kind) not in seen:
                seen.add(id(kind))
                self.members |= {field.encode_name for field in kind.fields}
                pending += [(field.encode_name, field.type) for field in kind.fields]
                if kind.tag_field:
                    self.members.add(kind.tag_field)
                    self.values.add((kind.tag_field, str(kind.tag)))
            elif isinstance(kind, inspect.LiteralType):
                self.values |= {(name, str(value)) for value in kind.values}
            elif isinstance(kind, inspect.UnionType):
                pending += [(name, one) for one in kind.types]
            elif isinstance(kind, inspect.ListType):
                pending.append((name, kind.item_type))


_vocabulary = functools.cache(_Vocabulary)


class Outliner:
    """Equal ids and names get equal numbers, so that a reader can tell which belong together."""

    def __init__(self, version: int) -> None:
        self._format = format_of(version) if version in TRAITS else None
        self._numbers: dict[tuple[str, str], int] = {}

    def _alias(self, what: str, word: str) -> str:
        return f"<{what} {self._numbers.setdefault((what, word), len(self._numbers) + 1)}>"

    def _member(self, name: str) -> str:
        return name if name in _vocabulary().members else self._alias("member", name)

    def _text(self, name: str, text: str) -> str:
        if not text:
            return '""'
        if (name, text) in _vocabulary().values:
            return text
        if name in ("type", "kind", "id") or name.endswith("Id"):
            return self._alias("id" if name.lower().endswith("id") else name, text)
        flaws = {
            "blank": text.isspace(),
            "NUL": "\0" in text,
            "half an emoji": jsontext.SURROGATE.search(text),
        }
        return "<" + ", ".join(["text", *(flaw for flaw, present in flaws.items() if present)]) + ">"

    def _value(self, name: str, value: Any, depth: int) -> str:
        if value is None or type(value) is bool:
            return msgspec.json.encode(value).decode()
        if type(value) is str:
            return self._text(name, value)
        if not isinstance(value, dict | list):
            return str(value) if name in _COUNTERS and abs(value) < 100_000_000 else "<number>"
        if value and (depth > _DEEPEST or name in _FREE_FORM or name not in _vocabulary().members):
            return "{...}" if type(value) is dict else "[...]"
        if isinstance(value, dict):
            return "{" + self._members(value, depth + 1) + "}"
        items = [
            self._value(name, item, depth + 1) for item in value[: 1 if name == "stream" else _MOST_ITEMS]
        ]
        return "[" + _listed(items, len(value)) + "]"

    def _members(self, members: Json, depth: int, known: bool = True) -> str:
        shown = [
            f"{self._member(name)}: {self._value(name if self._is_open(name, known) else '', value, depth)}"
            for name, value in list(members.items())[:_MOST_MEMBERS]
        ]
        return _listed(shown, len(members))

    def _is_open(self, name: str, known: bool) -> bool:
        """What a plugin's own event holds is never looked into."""
        return name in _vocabulary().members and (known or name != "data")

    def row(self, raw: bytes) -> list[str]:
        """Its outline, and then each way in which it differs from its format."""
        row = Line(raw).row
        kind = row.get("type")
        known = type(kind) is str and ("type", kind) in _vocabulary().values
        lines = [self._members({k: v for k, v in row.items() if k not in ("time", "time0")}, 0, known)]
        if self._format and self._format.knows(kind):
            for deviation in self._format.read(row)[1][:_MOST_ITEMS]:
                steps = (
                    f"[{at}]" if isinstance(at, int) else f".{self._member(at)}" for at in deviation.path
                )
                lines.append(f"  ^ {deviation.kind}: {''.join(steps).removeprefix('.')}")
        return lines

    def around(self, path: str, seqs: list[int]) -> Iterator[str]:
        """The header, and the rows on either side of each of `seqs` and of the first unreadable places."""
        before: deque[Row] = deque()
        waiting, after, skipped, unreadable = sorted(set(seqs), reverse=True), 1, False, 0
        for row in Rows().read(LogReader(path).read()):
            if isinstance(row, Unreadable):
                chosen = (unreadable := unreadable + 1) <= _MOST_ITEMS
            else:
                chosen = False
                while waiting and row.seq is not None and waiting[-1] < row.seq + row.width:
                    chosen = waiting.pop() is not None
            if not chosen and not after:
                before += [row] if isinstance(row, Row) else []
                if len(before) > _AROUND:
                    skipped = bool(before.popleft())
                continue
            yield from ["..."] * skipped
            for one in (*before, row):
                yield from self.row(one.raw) if isinstance(one, Row) else [f"(unreadable: {one.kind})"]
            before, after, skipped = deque(), _AROUND if chosen else after - 1, False


def _listed(shown: list[str], count: int) -> str:
    return ", ".join(shown + [f"and {count - len(shown)} more"] * (count > len(shown)))
