"""What a repair is given, and ways to walk the lines that repairs share."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from msgspec import Struct, field

from dshwatch.formats.lines import Json, Line, Source
from dshwatch.formats.shapes.common import RUNS
from dshwatch.formats.traits import TRAITS, Traits
from dshwatch.problems.findings import Finding
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.losses import Loss

_OF_A_REPLY = ("assistant/", "tool/", *RUNS)


class Case(Struct):
    """What a repair is given, besides the lines."""

    version: int
    session_id: str
    source: Source
    flagged: dict[int, tuple[Finding, int]] = field(default_factory=dict)
    """By line number, a finding that it is to clear and the row's seq."""
    hints: Hints = field(default_factory=Hints)
    newer: bool = False
    """A later release wrote the log, so what looks unknown in it is right as it is."""
    surveys: dict[object, Any] = field(default_factory=dict)
    """Shared by all cases with this source."""
    obstacles: set[str] = field(default_factory=set)
    """Why it left something alone, in plain words."""
    losses: Counter[Loss] = field(default_factory=Counter)
    """What it gave up, when it was last read to the end."""
    hindsight: Any = None
    """What it learnt on the way and needed earlier. Setting this has the round read once more."""
    _seen: dict[object, Any] = field(default_factory=dict)

    @property
    def traits(self) -> Traits:
        return TRAITS[self.version]

    def ahead[T](self, look: Callable[[Iterator[Line], Case], T]) -> T:
        """What `look` learns from a reading of its own. It is done once, however often a repair replays."""
        return self._once(look, self._seen)

    def survey[T](self, look: Callable[[Iterator[Line], Case], T]) -> T:
        """Like `ahead`, for what does not depend on the flagged rows, and so serves other repairs too."""
        return self._once(look, self.surveys)

    def _once[T](self, look: Callable[[Iterator[Line], Case], T], known: dict[object, Any]) -> T:
        if look not in known:
            known[look] = look(self.source(), self)
        return cast(T, known[look])

    def lose(self, loss: Loss, what: str, count: int = 1) -> Line:
        """A note for the audit record."""
        self.losses[loss] += count
        return Line.loss(what)

    def derive(self, prefix: str, *facts: object) -> str:
        """An id that is the same whenever the same log is repaired."""
        return prefix + hashlib.sha256(ascii((self.session_id, *facts)).encode()).hexdigest()[:24]

    def plugin_source(self, name: str, own_kind: str = "") -> Json:
        if self.traits.plugins_own_kinds:
            return {"kind": own_kind or f"plugin:{name}"}
        return {"kind": "plugin", "plugin": name}

    def system_source(self) -> Json:
        return self.plugin_source("@deepseek-ai/dsh-system-prompt", "system-prompt")

    def system_message(self, identity: str, content: list[Json]) -> Json:
        return {"id": identity, "role": "system", "source": self.system_source(), "content": content}

    def own_message(self, identity: str, content: list[Json]) -> Json:
        """One that dshwatch passes on, in the user's role."""
        return {"id": identity, "role": "user", "content": content, "source": self.plugin_source("dshwatch")}


Mend = Callable[[Iterable[Line], Case], Iterator[Line]]


def each_flagged(fix: Callable[[Line, Case], Iterable[Line] | None]) -> Mend:
    """A repair that needs nothing but the flagged row itself. What it returns goes before that row."""

    def mend(lines: Iterable[Line], case: Case) -> Iterator[Line]:
        for line in lines:
            if line.number in case.flagged and not line.gone:
                yield from fix(line, case) or ()
            yield line

    return mend


def step_of(line: Line) -> Json:
    return {key: line.data.get(key) for key in ("turn", "step")}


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
