"""Each log format as a whole: its header, and the envelope around each payload."""

import codecs
import functools
from typing import Any, Literal

import msgspec

from dshwatch import jsontext
from dshwatch.formats.shapes import common, early_events, late_events
from dshwatch.formats.shapes.language import (
    ANY,
    BOOLEAN,
    COUNT,
    INTEGER,
    MAYBE,
    NAME,
    TEXT,
    TRUE,
    Absent,
    Choice,
    Deviation,
    Exact,
    List,
    OneOf,
    Open,
    Optional,
    Path,
    Shape,
    Value,
    matching,
)
from dshwatch.formats.shapes.spellings import citing_a_run
from dshwatch.problems.codes import Code

SURFACE_TYPES = ("system/message", "developer/message", "user/message", "assistant/message", "tool/result")
"""The events that make up what the model is shown."""
# No bounds on the int: msgspec 0.23 crashes on a union of a constrained int and a fixed tuple.
_CITED = List(Value(int | tuple[int, int], "a seq or a range of seqs", 0))
_CITATIONS = Optional(_CITED)


class _SurfaceOp(Shape):
    def __init__(self, version: int) -> None:
        self._replace = Exact(op=Choice("replace"), start=COUNT, end=COUNT)
        if version < 2:  # the migration from v1 makes it anew from its ends
            self._replace = Open(start=COUNT, end=COUNT)
        elif version > 2:
            self._replace = self._replace.stored_as(start="startSeq", end="endSeq")

    @property
    def annotation(self) -> Any:
        return Literal["append"] | self._replace.annotation

    def blank(self) -> Any:
        return "append"

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if type(value) is dict:
            return self._replace.read(value, path, found)
        Choice("append").read(value, path, found)
        return "append"


@functools.cache
def header_shape(version: int) -> Exact:
    retired = Absent(Code.RETIRED_HEADER_FIELD)
    return Exact(
        type=Choice("session"),
        version=Value(Literal[version], str(version), version),
        id=NAME,
        createdAt=COUNT,
        delegationDepth=COUNT,
        cwd=Optional(matching(r"\A([/\\]|[A-Za-z]:[/\\])", "an absolute path")),
        parentSession=Optional(TEXT),
        origin=Optional(Choice("subagent")),
        agentPreset=Optional(TEXT),
        sandboxMode=retired,
        approvalPolicy=retired,
        **({"isSeeded": BOOLEAN} if version > 1 else {"seedLength": Optional(COUNT)}),
    )


def header_deviations(header: dict[str, Any], version: int) -> list[Deviation]:
    found: list[Deviation] = []
    header_shape(version).read(header, (), found)
    return found


class Format:
    def __init__(self, version: int) -> None:
        self.version = version
        envelope = Exact(seq=COUNT, time=INTEGER, ignorable=Optional(TRUE))
        on_surface = envelope.plus(surfaceOp=_SurfaceOp(version), sourceEventSeqs=_CITATIONS)
        self.foreign = envelope.plus(type=TEXT, data=ANY, surfaceOp=MAYBE, sourceEventSeqs=_CITATIONS)
        """The envelope of an event whose type this format does not know."""
        rows = {
            kind: (on_surface if kind in SURFACE_TYPES else envelope).plus(data=payload)
            for kind, payload in (early_events if version < 3 else late_events).events(version).items()
        }
        if version < 2:
            rows["assistant/chunk"] = rows["assistant/chunk"].plus(
                surfaceOp=MAYBE, sourceEventSeqs=_CITATIONS
            )
            rows["assistant/message"] = citing_a_run(rows["assistant/message"], _CITED)
            # One class for texts and for reasoning lets the interpreter specialise the rule that reads both.
            payloads = {run: run.plus(**common.IN_STEP) for run in common.RUNS.values()}
            for kind, run in common.RUNS.items():
                packed = Exact(seq=COUNT, time=common.RUN_START, data=payloads[run]).with_rare_rule(
                    lambda row: common.times_stay_safe(row.time, row.data.dt), ("data", "dt")
                )
                rows[kind] = packed.stored_as(seq="seq0", time="time0")
        else:
            rows["assistant/message"] = rows["assistant/message"].plus(
                sourceEventSeqs=Absent(Code.PAYLOAD_INVALID)
            )
        self.rows = OneOf("type", rows)
        self.prompt = rows["user/message"].members["data"]
        """What a message must be like to leave the inbox."""
        self._admitted: frozenset[str] = frozenset()
        self.decode = msgspec.json.Decoder(self.rows.annotation_of(())).decode
        """The quick way, for rows of the types that are admitted."""

    def admit(self, kind: str) -> None:
        """A log uses a third of the types, and compiling all would take longer than checking a short one."""
        if kind not in self._admitted and self.knows(kind):
            self._admitted = admitted = self._admitted | {kind}
            self.decode = msgspec.json.Decoder(self.rows.annotation_of(admitted)).decode

    def knows(self, kind: Any) -> bool:
        return type(kind) is str and kind in self.rows.variants

    def read(self, row: dict[str, Any]) -> tuple[Any, list[Deviation]]:
        """The slow way to decode, for a row that `decode` refuses."""
        found: list[Deviation] = []
        return (self.rows if self.knows(row.get("type")) else self.foreign).read(row, (), found), found


format_of = functools.cache(Format)


def parse_header(line: bytes) -> dict[str, Any]:
    """The members of a header line, or none if it is not one."""
    try:
        header = jsontext.loads(line.removeprefix(codecs.BOM_UTF8))
    except ValueError, RecursionError:
        return {}
    return header if type(header) is dict and "seq" not in header else {}
