"""Which messages the model no longer sees as they were written, and why."""

from dshwatch.formats.lines import Line, as_object
from dshwatch.formats.messages import message_of, replaced_seq
from dshwatch.transcript.entries import Entry, Replaced


def is_hiding(line: Line, entry: Entry) -> bool:
    hidden_id = str(message_of(line).get("id")).startswith("dshwatch-hidden-")
    return hidden_id or (entry.kind == "tool" and entry.text.startswith("[Hidden by dshwatch"))


class Replacements:
    """A replacement takes the place of its range, so ranges follow that order and not the log's."""

    def __init__(self) -> None:
        self.of: dict[int, Replaced] = {}
        self._next: dict[int, int | None] = {}
        self._previous: dict[int, int | None] = {}
        self._last: int | None = None
        self._steps_left = 0

    def add(self, line: Line, entry: Entry) -> None:
        seq = entry.seq
        if seq is None or seq in self._next:
            return
        self._steps_left += 8  # a sound log takes one for each message; broken ranges must not take more
        replaced = self._range(line)
        before, after = (
            (self._previous[replaced[0]], self._next[replaced[-1]]) if replaced else (self._last, None)
        )
        why: Replaced = "replaced" if entry.kind == "system" else "compacted"
        self.of |= dict.fromkeys(replaced, "hidden" if replaced and is_hiding(line, entry) else why)
        self._previous[seq], self._next[seq] = before, after
        if before is not None:
            self._next[before] = seq
        if after is None:
            self._last = seq
        else:
            self._previous[after] = seq

    def _range(self, line: Line) -> list[int]:
        at = replaced_seq(line)
        operation = as_object(line.row.get("surfaceOp"))
        end, found = operation.get("endSeq", operation.get("end")), []
        while at is not None and at in self._next and at not in self.of and self._steps_left:
            self._steps_left -= 1
            found.append(at)
            if at == end:
                return found
            at = self._next[at]
        return []
