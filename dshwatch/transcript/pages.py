"""A conversation in pages, so that any part of a long one is at hand without reading its log again."""

import bisect
from contextlib import closing

import zstandard

from dshwatch import jsontext
from dshwatch.home.reader import LogReader
from dshwatch.platform.files import open_regular, stamp_of
from dshwatch.transcript.entries import Entry, Part, Shown, arranged
from dshwatch.transcript.reading import Reading

_PAGE_WEIGHT = 160_000
"""In units of the time to render. Most of that goes into prose."""
_ENTRY_WEIGHT, _FOLDED_PER_PROSE = 700, 20
_LONGEST_PART, _MOST_PARTS = 100_000, 200


class Pages:
    """Full pages are kept compressed, in memory only. Of a log that grows, only what is new is read."""

    def __init__(self) -> None:
        self._restart("")

    def _restart(self, path: str) -> None:
        self._reader, self._reading = LogReader(path), Reading()
        self._full: list[bytes] = []
        self._highest_seqs: list[int] = []
        self._last: list[Entry] = []
        self._weight = 0
        self._gaps: list[int] = []
        self._compressor = zstandard.ZstdCompressor(level=-3)

    def update(self, path: str) -> None:
        with open_regular(path) as file:
            if self._reader.path == path and self._reader.stamp == stamp_of(path):
                return
            if self._reader.path != path or not self._reader.can_resume(file):
                self._restart(path)
            try:
                with closing(self._reader.read_on(file)) as items:
                    for entry in self._reading.read(items):
                        self._add(entry)
            except BaseException:
                self._restart("")
                raise

    def _add(self, entry: Entry) -> None:
        if self._weight > _PAGE_WEIGHT:
            self._full.append(self._compressor.compress(jsontext.dumps(self._last)))
            seqs = (one.seq for one in self._last if one.seq is not None)
            self._highest_seqs.append(max([-1, *self._highest_seqs[-1:], *seqs]))
            self._last, self._weight = [], 0
        self._last.append(_shortened(entry))
        if entry.kind == "gap":
            self._gaps.append(len(self._full) + 1)
        is_folded = entry.kind not in ("user", "assistant")
        self._weight += _ENTRY_WEIGHT
        for part in entry.parts:
            cheap = is_folded or part.kind != "text"
            self._weight += _ENTRY_WEIGHT // 2 + (
                len(part.text) // _FOLDED_PER_PROSE if cheap else 4 * len(part.text)
            )

    @property
    def count(self) -> int:
        return len(self._full) + 1

    @property
    def pages_with_gaps(self) -> list[int]:
        at_the_end = [self.count for entry in self._reading.ending() if entry.kind == "gap"]
        return list(dict.fromkeys(self._gaps + at_the_end))

    def number_of(self, seq: int) -> int:
        """The page, from 1, that shows this event or the first entry after it."""
        return bisect.bisect_left(self._highest_seqs, seq) + 1

    def page(self, number: int) -> list[Shown]:
        if number < self.count:
            entries = jsontext.load_as(zstandard.decompress(self._full[number - 1]), list[Entry])
        else:
            entries = self._last + [_shortened(entry) for entry in self._reading.ending()]
        return list(arranged(entries, self._reading.replacements.of))


def _shortened(entry: Entry) -> Entry:
    entry.row, room = b"", 2 * _LONGEST_PART
    for at, part in enumerate(entry.parts):
        room -= min(len(part.text), _LONGEST_PART)
        if len(part.text) > _LONGEST_PART or room < 0 or at == _MOST_PARTS:
            entry.parts[at:] = [Part(part.kind, part.text[:_LONGEST_PART], part.name)]
            entry.remarks.append("shortened here; an export has all of it")
            break
    return entry
