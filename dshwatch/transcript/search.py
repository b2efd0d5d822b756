"""Finds the logs whose titles or conversation hold some text, ignoring case, in any script."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from dshwatch import jsontext, pool
from dshwatch.formats.lines import as_object, objects_in
from dshwatch.logs.read import batches
from dshwatch.transcript.entries import Part, parts_of

_WORTH_A_POOL = 2_000_000
_SPOKEN = re.compile(
    rb'"(?:user/message|assistant/message|tool/result|steering/message|session/title|agent/inbox/spliced)"'
)
_UNICODE_ESCAPE = re.compile(rb"\\u(?!00[01])")
"""Any character may be spelt so, though the harness does it only for control characters."""
_STANDING_CONTEXT = ("instructions", "catalog", "snapshot")
"""The forms of what the harness adds to every session alike, as it does the system prompt."""
_CASED_BLOCKS = ((0x80, 0x2E00), (0xA600, 0xAC00), (0xFB00, 0x11A00), (0x16E00, 0x16F00), (0x1E900, 0x1EA00))
"""Where Unicode has letters with a case, beyond ASCII."""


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


class _Query:
    """Parsing is most of the cost, so only rows whose bytes could hold the text are parsed."""

    def __init__(self, text: str) -> None:
        self.text = jsontext.whole_characters(text).casefold()
        folds = {
            char: folded
            for start, end in _CASED_BLOCKS
            for char in map(chr, range(start, end))
            if (folded := char.casefold()) != char
        }
        cased = {char for folded in folds.values() for char in folded if not char.isascii()}
        # The longest run that JSON leaves as it is, and that bytes.lower() brings into one spelling.
        runs = re.split(r'["\\/\x00-\x1f]', "".join("\0" if char in cased else char for char in self.text))
        run = max(runs, key=len)
        if len(run.strip()) < 3 and (letters := [char for char in self.text if char in cased]):
            run = letters[0]
        self._run = run.encode()
        self._has_letters = self._run != self._run.upper()
        others = [char.encode() for char, folded in folds.items() if set(folded) & set(run)]
        self._other_spellings = [
            (lead, re.compile(b"|".join(re.escape(one) for one in others if one[:1] == lead)))
            for lead in {one[:1] for one in others}
        ]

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
    except ValueError:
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
    except (ValueError, RecursionError):
        return  # a garbled row holds no text


def _matches(query: _Query, path: str) -> bool:
    try:
        return any(
            query.text in text.casefold()
            for batch in batches(path)
            for raw in query.rows_in(batch.text)
            for text in _texts(raw)
        )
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
