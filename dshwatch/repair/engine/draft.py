"""A log with rounds of repairs laid over it. Each reading replays them, in bounded memory."""

import functools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET, Struct, field

from dshwatch import jsontext
from dshwatch.formats.lines import Line, Source
from dshwatch.repair.engine.case import Case, Mend
from dshwatch.repair.engine.renumber import Renumbering

_MAX_DEPTH = 20
"""Below this many levels a change is recorded whole."""


class Change(Struct, omit_defaults=True):
    path: str
    old: Any = UNSET
    new: Any = UNSET


class Edit(Struct, omit_defaults=True):
    """One entry for a dry run and the audit record, with everything that was taken out."""

    action: str
    reason: str
    type: str = ""
    seq: int | None = None
    changes: list[Change] = field(default_factory=list)
    removed: Any = UNSET


Journal = Callable[[Edit], None]


def differences(old: Any, new: Any, path: str = "", depth: int = _MAX_DEPTH) -> list[Change]:
    if depth and type(old) is dict and type(new) is dict:
        pairs = [(f"{path}.{key}".lstrip("."), old.get(key, UNSET), new.get(key, UNSET)) for key in old | new]
    elif depth and type(old) is list and type(new) is list and len(old) == len(new):
        pairs = [(f"{path}[{at}]", *pair) for at, pair in enumerate(zip(old, new, strict=True))]
    else:
        return [] if old == new and type(old) is type(new) else [Change(path, old, new)]
    return [change for place, *pair in pairs for change in differences(pair[0], pair[1], place, depth - 1)]


class Draft:
    """`source` with one more repair applied, and renumbered if that `moves` rows."""

    def __init__(
        self, source: Source | Draft, mend: Mend, case: Case, moves: bool, edited: bool = False
    ) -> None:
        self._source, self._mend, self._case, self._moves = source, mend, case, moves
        self.edited = edited
        """Whether this round changes anything. That is known once it has been read."""
        self.disturbs_cache = False
        """Whether any round shifted seqs or touched the inbox, both of which the harness caches."""

    @functools.cached_property
    def _seed_length(self) -> int | None:
        """The header comes first, but where a fork's inherited part now ends takes a whole pass to know."""
        if "seedLength" not in next(self._source(), Line(b"")).row:
            return None
        trial = Renumbering(self._case.traits)
        deque(trial.apply(self._mended(None)), maxlen=0)
        return trial.seed_length

    def __call__(self, journal: Journal | None = None) -> Iterator[Line]:
        lines = self._mended(journal)
        if self._moves:
            lines = Renumbering(self._case.traits).apply(lines, self._seed_length)
        number, origin = 0, None
        for line in lines:
            if line.action:
                if line.gone:
                    continue
                line.action = ""
            line.number, line.origin = number, line.origin or origin
            number, origin = number + 1, line.origin
            yield line
        self.disturbs_cache |= isinstance(self._source, Draft) and self._source.disturbs_cache

    def _mended(self, journal: Journal | None) -> Iterator[Line]:
        lines = self._source(journal) if isinstance(self._source, Draft) else self._source()
        self._case.losses.clear()
        for line in self._mend(lines, self._case):
            if line.action and (edit := _settle(line)):
                self.edited = True
                self.disturbs_cache |= edit.action != "change" or edit.type == "agent/inbox/spliced"
                if journal:
                    journal(edit)
            yield line


def _settle(line: Line) -> Edit | None:
    edit = Edit(line.action, line.reason, line.type, line.seq)
    if line.action == "remove":
        edit.removed = line.row or line.raw.decode(errors="replace")
    elif line.action == "shelve":
        edit.action, edit.removed = "remove", line.raw.decode(errors="replace").rstrip()
    elif line.action == "insert":
        line.serialise()
    elif line.action != "lose":
        edit.changes = differences(written := Line(line.raw).row, line.row)
        if edit.changes or not written:
            line.raw = jsontext.dumps(line.row) + b"\n"
        elif line.action == "change":
            return None
    return edit
