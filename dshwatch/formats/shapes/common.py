"""Shapes that every format shares."""

from itertools import accumulate
from typing import Any

from msgspec import UNSET

from dshwatch.formats.shapes.language import (
    COUNT,
    INTEGER,
    MAYBE,
    NAME,
    POSITIVE,
    SAFE,
    TEXT,
    Choice,
    Deviation,
    Exact,
    List,
    Mostly,
    OneOf,
    Open,
    Optional,
    Path,
    Shape,
    integer,
)
from dshwatch.problems.codes import Code

CALL_ID = NAME.reported_as(Code.TOOL_CALL_ID_EMPTY)
CALL_NAME = NAME.reported_as(Code.TOOL_CALL_NAME_EMPTY)
MESSAGE_ID = NAME.reported_as(Code.MESSAGE_INCOMPLETE)
IN_STEP = {"turn": POSITIVE, "step": POSITIVE}
SEQS = List(COUNT)
SHADOWED = {"shadowedSeqs": List(COUNT, 1)}
HEADER_REASON = Choice("initial", "resume", "change", "series")
INBOX = Choice("next-turn", "next-step")
IMAGE = {
    "attachmentId": NAME,
    "mediaType": Choice("image/png", "image/jpeg", "image/webp", "image/gif"),
    "bytes": COUNT,
    "width": POSITIVE,
    "height": POSITIVE,
    "name": Optional(TEXT),
}

RUN_START = Mostly(integer(0, 2**52), INTEGER)
_GAPS = Mostly(List(integer(-(2**26), 2**26)), List(INTEGER))
"""Within the usual limits, no row is long enough for its times to add up to an unsafe integer."""
_RUN = {"index": COUNT, "dt": _GAPS}
_TEXT_RUN = Exact(**_RUN, texts=List(TEXT, 1))
RUNS = {
    "text-chunks": _TEXT_RUN,
    "reasoning-chunks": _TEXT_RUN,
    "tool-call-chunks": Exact(**_RUN, id=CALL_ID, name=Optional(CALL_NAME), texts=List(TEXT, 1)).stored_as(
        texts="args"
    ),
}
"""Consecutive fragments of one block: a row of its own in v0 and v1, later a record in a reply's stream."""


def times_stay_safe(start: int, gaps: list[int]) -> str | None:
    return "adds up to a time out of range" if max(map(abs, accumulate(gaps, initial=start))) > SAFE else None


class _BlockKey(Shape):
    """An index that the harness takes whatever it is. It decodes to a key: a whole number, or else a text."""

    @property
    def annotation(self) -> Any:
        return int

    def blank(self) -> Any:
        return repr(UNSET)

    def read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        value = MAYBE.read(value, path, found)
        return value if type(value) is int else repr(value)


_KEY = _BlockKey()


def chunk(block: Shape, block_type: Shape, checked: bool, usage: Shape = MAYBE) -> OneOf:
    """One piece of a model's reply. Only the migration from v1 has `checked` the members of fragments.

    Its `index` is None if it belongs to no block.
    """
    index, text = (COUNT, TEXT) if checked else (_KEY, MAYBE)
    delta = Open(index=index, text=text)
    return OneOf(
        "type",
        {
            "usage": Open(usage=usage).with_constants(index=None),
            "block-start": Open(index=_KEY, blockType=block_type),
            "text-delta": delta,
            "reasoning-delta": delta,
            "tool-call-delta": Open(
                index=index,
                id=TEXT.reported_as(Code.TOOL_CALL_ID_EMPTY) if checked else MAYBE,
                name=Optional(TEXT.reported_as(Code.TOOL_CALL_NAME_EMPTY)) if checked else MAYBE,
                text=text,
            ).stored_as(text="argumentsDelta"),
            "block-end": Open(index=_KEY, block=block),
            "finish": Open(reason=MAYBE, replayState=MAYBE).with_constants(index=None),
        },
    )


def stream(piece: OneOf) -> Shape:
    """A recorded stream as a migration replays it."""
    records = {
        name: run.plus(time0=RUN_START).with_rare_rule(
            lambda one: times_stay_safe(one.time0, one.dt), ("dt",)
        )
        for name, run in RUNS.items()
    }
    return List(OneOf("type", {"chunk": Exact(time=INTEGER, chunk=piece), **records})).reported_as(
        Code.STREAM_INVALID
    )


def defaults_have_values(header: Any) -> str | None:
    if header.adapterDefaults is not UNSET:
        for name in ("reasoningEffort", "maxTokens"):
            if getattr(header.adapterDefaults, name) and getattr(header.config, name) is UNSET:
                return f"marks {name} as a default but has no value for it"
    return None


def distinct_routes(policy: Any) -> str | None:
    routes = [(route.provider, route.model) for route in policy.allowedModels]
    return "repeats a route" if len(set(routes)) < len(routes) else None


ENDS_AN_ATTEMPT = ("turn/end", "step/end", "llm/retry", "llm/retry-started")
