"""What a repair is given, and ways to walk the lines that repairs share."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from msgspec import Struct, field

from dshwatch.formats.lines import Json, Line, Source
from dshwatch.formats.shapes.common import RUNS
from dshwatch.problems.findings import Finding
from dshwatch.repair.engine.hints import Hints

T = TypeVar("T")


_OF_A_REPLY = ("assistant/", "tool/", *RUNS)


class Case(Struct):
    """What a repair is given, besides the lines."""

    version: int
    session_id: str
    source: Source
    flagged: dict[int, tuple[Finding, int]]
    """By line number, a finding that it is to clear and the row's seq."""
    obstacles: set[str] = field(default_factory=set)
    """Why it left something alone."""
    hints: Hints = field(default_factory=Hints)
    _seen: dict[object, Any] = field(default_factory=dict)

    def ahead(self, look: Callable[[Iterator[Line], "Case"], T]) -> T:
        """What `look` learns from a reading of its own. It is done once, however often a repair replays."""
        if look not in self._seen:
            self._seen[look] = look(self.source(), self)
        return cast(T, self._seen[look])

    def derive(self, prefix: str, *facts: object) -> str:
        """An id that is the same whenever the same log is repaired."""
        return prefix + hashlib.sha256(ascii((self.session_id, *facts)).encode()).hexdigest()[:24]

    def system_source(self) -> Json:
        return (
            self.plugin_source("@deepseek-ai/dsh-system-prompt")
            if self.version < 4
            else {"kind": "system-prompt"}
        )

    def plugin_source(self, name: str) -> Json:
        return {"kind": "plugin", "plugin": name} if self.version < 4 else {"kind": f"plugin:{name}"}

    def own_message(self, identity: str, content: list[Json]) -> Json:
        """One that dshwatch passes on, in the user's role."""
        return {"id": identity, "role": "user", "content": content, "source": self.plugin_source("dshwatch")}


Mend = Callable[[Iterable[Line], Case], Iterator[Line]]


def each_flagged(fix: Callable[[Line, Case], object]) -> Mend:
    """A repair that needs nothing but the flagged row itself."""

    def mend(lines: Iterable[Line], case: Case) -> Iterator[Line]:
        for line in lines:
            if line.number in case.flagged and not line.gone:
                fix(line, case)
            yield line

    return mend


def steps(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Group the lines from a reply to where the harness forgets its tool calls. Others come singly."""
    group: list[Line] = []
    for line in lines:
        kind = line.type
        if kind == "turn/start" and group:
            yield group
            group = []
        group.append(line)
        if kind in ("step/end", "turn/end") or (len(group) == 1 and not kind.startswith(_OF_A_REPLY)):
            yield group
            group = []
    if group:
        yield group
