"""Which messages the model no longer sees as they were written, and why."""

from dshwatch.check.rules.refusals import HIDDEN_ID, HIDDEN_TEXT
from dshwatch.formats.lines import Line
from dshwatch.formats.messages import message_of
from dshwatch.formats.surface import Surface
from dshwatch.transcript.entries import Entry, Replaced


def _why(line: Line, entry: Entry) -> Replaced:
    is_placeholder = entry.kind == "tool" and entry.text.startswith(HIDDEN_TEXT)
    if is_placeholder or str(message_of(line).get("id")).startswith(HIDDEN_ID):
        return "hidden"
    return "replaced" if entry.kind == "system" else "compacted"


class Replacements:
    def __init__(self) -> None:
        self.of: dict[int, Replaced] = {}
        self._surface = Surface()

    def add(self, line: Line, entry: Entry) -> None:
        if (
            entry.seq is not None
            and entry.seq not in self._surface
            and (replaced := self._surface.follow(line))
        ):
            self.of |= dict.fromkeys(replaced, _why(line, entry))
