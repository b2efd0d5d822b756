"""Finds the logs whose titles or conversation hold some text, ignoring case, in any script."""

import functools
import io
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from dshwatch import jsontext, pool
from dshwatch.formats.lines import Line, as_object, objects_in
from dshwatch.formats.shapes.common import ENDS_AN_ATTEMPT
from dshwatch.formats.traits import TRAITS, Traits
from dshwatch.logs.read import batches
from dshwatch.text import folded
from dshwatch.transcript.entries import Part, parts_of
from dshwatch.transcript.unfinished import streamed_parts

_WORTH_A_POOL = 2_000_000
_SPOKEN = re.compile(
    rb'"(?:user/message|assistant/message|tool/result|steering/message|session/title|agent/inbox/spliced)"'
)
_UNICODE_ESCAPE = re.compile(rb"\\u(?!00[01])")
"""Any character may be spelt so, though the harness does it only for control characters."""
_STANDING_CONTEXT = ("instructions", "catalog", "snapshot")
"""The forms of what the harness adds to every session alike, as it does the system prompt."""
_FOLDING_BLOCKS = (
    *((0x80, 0x3400), (0xA600, 0xAC00), (0xF900, 0x11A00), (0x16E00, 0x16F00)),
    *((0x1D400, 0x1D800), (0x1E000, 0x1F300), (0x2F800, 0x2FB00)),
)
"""Where Unicode has characters with a case or a plainer spelling, beyond ASCII."""
_CHUNK, _REPLY, _ATTEMPT = b'"assistant/chunk"', b'"assistant/message"', b'"assistant/attempt"'
_ENDS = re.compile(b"|".join(b'"%s"' % kind.encode() for kind in ENDS_AN_ATTEMPT))
_STARTS_OF_ENDS = (b'/end"', b'"llm/retry')
"""Which are found much faster."""


class _Data(Struct, gc=False):
    """The members that hold text. A reply's stream, which repeats it, is passed over unparsed."""

    title: Any = None
    content: Any = None
    source: Any = None
    message: Any = None
    inserted: Any = None


class _Row(Struct, gc=False):
    type: str
    data: _Data


def comparable(text: str) -> str:
    """Neither case, nor how a letter is spelt, nor where a line breaks tells two texts apart."""
    return " ".join(folded(text).split())


def _any_of(characters: Iterable[str]) -> list[tuple[bytes, re.Pattern[bytes]]]:
    """Patterns for their bytes, each with the one byte that it begins with."""
    tree: dict[bytes, dict[bytes, bytes]] = defaultdict(lambda: defaultdict(bytes))
    for raw in map(str.encode, characters):
        tree[raw[:1]][raw[1:-1]] += raw[-1:]
    return [
        (lead, re.compile(b"%s(?:%s)" % (lead, b"|".join(b"%s[%s]" % pair for pair in rests.items()))))
        for lead, rests in tree.items()
    ]


class _Query:
    """Parsing is most of the cost, so only rows whose bytes could hold the text are parsed."""

    def __init__(self, text: str) -> None:
        self.text = comparable(jsontext.whole_characters(text))
        cased = {char for char in self.text if not char.isascii() and char != char.upper()}
        # The longest run that JSON leaves as it is, and that bytes.lower() brings into one spelling.
        runs = re.split(r'["\\/\x00-\x20]', "".join("\0" if char in cased else char for char in self.text))
        run = max(runs, key=len)
        if len(run) < 3 and cased:
            run = next(char for char in self.text if char in cased)
        self._run = run.encode()
        self._has_letters = self._run != self._run.upper()
        # What is spelt as a letter and its accent is found by the accent.
        marks = {mark for char in run for mark in unicodedata.normalize("NFD", char)[1:]}
        every = [chr(code) for start, end in _FOLDING_BLOCKS for code in range(start, end)]
        wanted, folds = marks.union(run), zip(every, folded("\n".join(every)).split("\n"), strict=True)
        self._other_spellings = _any_of(
            marks.union(char for char, fold in folds if fold != char and not wanted.isdisjoint(fold))
        )

    def rows_in(self, text: bytes) -> Iterator[bytes]:
        """The rows that may match, some of them twice."""
        if not self._run:
            yield from _lines_at(text, functools.partial(_position, _SPOKEN, text))
            return
        yield from _lines_at(
            text, functools.partial((text.lower() if self._has_letters else text).find, self._run)
        )
        yield from _lines_at(text, functools.partial(_position, _UNICODE_ESCAPE, text))
        for lead, spellings in self._other_spellings:
            if lead in text:
                yield from _lines_at(text, functools.partial(_position, spellings, text))


def _position(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    return found.start() if (found := pattern.search(text, start)) else -1


def _lines_at(text: bytes, find: Callable[[int], int]) -> Iterator[bytes]:
    end = 0
    while (at := find(end)) >= 0:
        start, end = text.rfind(b"\n", 0, at) + 1, text.find(b"\n", at) + 1
        if _SPOKEN.search(text, start, end):
            yield text[start:end]
        elif (following := _position(_SPOKEN, text, end)) >= 0:
            end = text.rfind(b"\n", 0, following) + 1
        else:
            return


def _values(part: Part) -> Iterator[str]:
    """A call's arguments are JSON, whose keys and escapes nobody said."""
    if part.kind != "call":
        yield part.text
        return
    yield part.name
    try:
        pending = [jsontext.loads(part.text.encode(errors="backslashreplace"))]
    except ValueError, RecursionError:
        pending = [part.text]
    for value in pending:
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif value is not None:
            yield str(value)


def _texts(raw: bytes) -> Iterator[str]:
    try:
        row = jsontext.load_as(raw, _Row)
        data = row.data
        if not _SPOKEN.fullmatch(b'"%s"' % row.type.encode(errors="replace")):
            return
        if row.type == "session/title":
            yield data.title if type(data.title) is str else ""
        own = as_object(data.message) or {"content": data.content, "source": data.source}
        for message in (own, *objects_in(data.inserted)):
            if as_object(message.get("source")).get("form") not in _STANDING_CONTEXT:
                for part in parts_of(message.get("content")):
                    yield from _values(part)
    except ValueError, RecursionError:
        return  # a garbled row holds no text


class _BrokenOff:
    """Finds the replies that never became a message. Only their streams hold them, in fragments."""

    def __init__(self, traits: Traits | None) -> None:
        self._open: list[bytes] = []
        """The rows since a stream began, in a format where each chunk is a row."""
        self._traits = traits
        """None if the header names no format that we know. Then both kinds of stream are looked for."""

    def texts_in(self, text: bytes) -> Iterator[str]:
        if not self._traits or not self._traits.streams_as_rows:
            yield from self._in_attempts(text)
        if not self._traits or self._traits.streams_as_rows:
            yield from self._in_chunks(text)

    def _in_attempts(self, text: bytes) -> Iterator[str]:
        at = 0
        while (at := text.find(_ATTEMPT, at)) >= 0:
            start, at = text.rfind(b"\n", 0, at) + 1, text.find(b"\n", at) + 1
            yield from self._joined(text[start:at])

    def _in_chunks(self, text: bytes) -> Iterator[str]:
        at = 0
        while (start := 0 if self._open else text.find(_CHUNK, at)) >= 0:
            at = text.find(_REPLY, start)
            rows = text[text.rfind(b"\n", 0, start) + 1 : len(text) if at < 0 else at]
            if any(mark in rows for mark in _STARTS_OF_ENDS):
                *ended, rows = _ENDS.split(b"".join([*self._open, rows]))
                self._open = []
                for attempt in ended:
                    yield from self._joined(attempt)
            if at < 0:
                self._open += [rows] if self._open or _CHUNK in rows else []
                return
            self._open = []

    def at_the_end(self) -> Iterator[str]:
        return self._joined(b"".join(self._open))

    @staticmethod
    def _joined(rows: bytes) -> Iterator[str]:
        for part in streamed_parts([Line(raw) for raw in io.BytesIO(rows)]):
            yield from _values(part)


def _candidates(query: _Query, path: str) -> Iterator[str]:
    texts = (batch.text for batch in batches(path))
    first = next(texts, b"")
    version = Line(first.partition(b"\n")[0]).row.get("version")
    broken_off = _BrokenOff(TRAITS.get(version) if type(version) is int else None)
    for text in itertools.chain([first], texts):
        for raw in query.rows_in(text):
            yield from _texts(raw)
        yield from broken_off.texts_in(text)
    yield from broken_off.at_the_end()


def _matches(query: _Query, path: str) -> bool:
    try:
        return any(query.text in comparable(text) for text in _candidates(query, path))
    except OSError:
        return False  # the scan says why it cannot be read


def search(sizes: dict[str, int], text: str, progress: Callable[[int, int], None] | None = None) -> set[str]:
    """Those of the logs in `sizes`, by path, that match. `progress` is told bytes done and in all."""
    found, done, total = set(), 0, sum(sizes.values())
    for path, matches in pool.map_files(functools.partial(_matches, _Query(text)), sizes, _WORTH_A_POOL):
        if matches:
            found.add(path)
        done += sizes[path]
        if progress:
            progress(done, total)
    return found
