"""Fills what is missing from a log with the rows of a copy, as far as the copy provably belongs there.

A copy proves that by agreeing with the log on every row that both have, from the start up to the first
message after the gap.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from dshwatch.formats.lines import Json, Line, Source, objects_in
from dshwatch.formats.messages import result_body
from dshwatch.formats.rows import parse_header


class Damage(Line):
    """Stands among a log's lines for bytes that cannot be read, and holds them if they were a line."""

    __slots__ = ()


class Donor(Struct, frozen=True):
    lines: Source
    lends_header: bool = True
    covers_end: bool = False
    """It is known to reach as far as the log did, so that damage at the very end hides nothing more."""
    is_parent: bool = False
    """It is the log that this one was forked from, and shares only the inherited rows."""


class Gap(Struct):
    """The donor's lines from `first` to before `stop` go in front of the log's line `before`."""

    before: int
    first: int
    stop: int
    damaged: bool
    """Something unreadable lay there. Otherwise rows were cleanly missing, perhaps on purpose."""
    closed: bool
    """Nothing is missing there any more."""


class Filling(Struct):
    """Lines are counted in the order of reading, damage included."""

    source: Source
    donor: Donor
    header: bool = False
    gaps: list[Gap] = field(default_factory=list)

    def __call__(self) -> Iterator[Line]:
        gaps, theirs = {gap.before: gap for gap in self.gaps}, enumerate(self.donor.lines())
        first = next(theirs)[1]
        if self.header:
            yield first
        damage: list[Line] = []

        def bridge(gap: Gap | None) -> Iterator[Line]:
            if gap and gap.first < gap.stop:
                for at, line in theirs:
                    if at >= gap.first and not isinstance(line, Damage) and "type" in line.row:
                        yield line
                    if at + 1 == gap.stop:
                        break
            yield from () if gap and gap.closed else damage
            damage.clear()

        at = -1
        for at, line in enumerate(self.source()):
            if isinstance(line, Damage):
                damage.append(line)
                continue
            if damage or at in gaps:
                yield from bridge(gaps.get(at))
            yield line
        yield from bridge(gaps.get(at + 1))


def _said(line: Line) -> Any:
    """What tells a row from another at the same seq, and what a repair that keeps seqs leaves as it is."""
    blocks = objects_in(result_body(line).get("content")) if "surfaceOp" in line.row else []
    return line.type, line.row.get("time", line.row.get("time0")), [block.get("text") for block in blocks]


def _header_of(source: Source) -> Json:
    first = next(source(), None)
    return {} if first is None or isinstance(first, Damage) else parse_header(first.raw)


def _is_related(header: Json, theirs: Json, donor: Donor) -> bool:
    if not theirs or not header:
        return bool(theirs) and donor.lends_header and not donor.is_parent
    if donor.is_parent:
        return header.get("parentSession") == theirs.get("id")
    return all(header.get(key) == theirs.get(key) for key in ("id", "createdAt") if key in header)


class _Alignment:
    """Walks the donor beside the log."""

    def __init__(self, donor: Donor) -> None:
        self.damaged = False
        """Whether the donor has damage of its own since the last row that both have."""
        self._rows = self._read(donor)
        self.next = next(self._rows, None)
        self.expected = 0

    def _read(self, donor: Donor) -> Iterator[tuple[int, Line, int]]:
        for at, line in enumerate(donor.lines()):
            if isinstance(line, Damage):
                self.damaged = True
            elif (seq := line.seq) is not None:
                yield at, line, seq

    def take(self, before: int, up_to: float, damaged: bool) -> Gap:
        """The donor's rows that end before the seq `up_to`."""
        first = stop = self.next[0] if self.next else 0
        while self.next and self.next[2] + self.next[1].width <= up_to:
            at, line, seq = self.next
            if self.expected <= seq or stop > first:
                stop, self.expected = at + 1, seq + line.width
            else:
                first = stop = at + 1
            self.next = next(self._rows, None)
        return Gap(before, first, stop, damaged, closed=self.expected == up_to and not self.damaged)

    def agrees(self, line: Line, seq: int) -> bool | None:
        """None if the donor has no row at that seq."""
        self.expected = seq + line.width
        if self.next is None or self.next[2] > seq:
            return None
        self.damaged = False
        (_, theirs, their_seq), self.next = self.next, next(self._rows, None)
        return their_seq == seq and (theirs.raw == line.raw or _said(theirs) == _said(line))


def _ends_inheritance(line: Line, seq: int, header: Json) -> bool:
    cut = header.get("seedLength")
    return seq >= cut if type(cut) is int else line.type == "session/end-seed" and "inherited" in line.data


def fill(source: Source, donor: Donor) -> Filling | None:
    """`source` with all that `donor` can supply, or None if that is nothing. Both must be in one format."""
    header, theirs = _header_of(source), _header_of(donor.lines)
    if not _is_related(header, theirs, donor):
        return None
    result, walk = Filling(source, donor, header=not header), _Alignment(donor)
    unproven: list[Gap] = []
    damaged, any_row, at = False, False, -1
    for at, line in enumerate(source()):
        if isinstance(line, Damage) or (seq := line.seq) is None:
            damaged |= isinstance(line, Damage)
            continue
        if damaged or seq > walk.expected or (result.header and not any_row):
            gap = walk.take(at, seq, damaged)
            unproven += [gap] if gap.closed or gap.first < gap.stop else []
        damaged, any_row = False, True
        agreement = walk.agrees(line, seq)
        if donor.is_parent and not agreement and _ends_inheritance(line, seq, header):
            result.gaps += [gap for gap in unproven if gap.closed]
            break
        if agreement is False:
            break
        if unproven and agreement and "surfaceOp" in line.row:
            result.gaps += unproven
            unproven = []
    else:
        if not donor.is_parent:
            result.gaps += unproven
            if damaged or not any_row:
                gap = walk.take(at + 1, float("inf"), damaged)
                gap.closed = donor.covers_end and not walk.damaged
                result.gaps += [gap] if gap.closed or gap.first < gap.stop else []
    return result if result.gaps else None


def is_whole(source: Source) -> bool:
    """Whether there is a header, a row, and no damage or skipped seq."""
    highest = 0
    for line in source():
        if isinstance(line, Damage) or (seq := line.seq or 0) > highest:
            return False
        highest = max(highest, seq + line.width) if line.seq is not None else highest
    return highest > 0 and bool(_header_of(source))
