"""What a row is worth, when another has the same seq."""

from enum import Enum, auto

from dshwatch.formats.lines import CHUNK_TYPES, Line, as_object, objects_in
from dshwatch.formats.messages import is_closer
from dshwatch.formats.rows import format_of
from dshwatch.formats.surface import SHOWN_TYPES

_ASIDES = (
    "agent-preset/selected",
    "approval/policy",
    "feedback/",
    "model/selection",
    "permission/preset",
    "sandbox/mode",
    "session/title",
)
_SPOKEN = frozenset((*SHOWN_TYPES, *CHUNK_TYPES, "assistant/attempt"))


class Role(Enum):
    CLOSER = auto()
    """What a harness writes on finding a log that it takes for crashed."""
    ASIDE = auto()
    """A title, a setting or a plugin's record, which says the same under any seq."""
    NOTE = auto()
    """A plugin's message, put in the inbox."""
    PROMPT = auto()
    """A person's message, put in the inbox."""
    MESSAGE = auto()
    WORK = auto()
    """Any other part of a turn."""


def role_of(line: Line, version: int) -> Role:
    kind = line.type
    if kind in _SPOKEN:
        return Role.CLOSER if is_closer(line) else Role.MESSAGE
    if kind == "step/end":
        return Role.CLOSER
    if kind == "turn/end":
        return Role.CLOSER if as_object(line.data.get("reason")).get("kind") == "interrupted" else Role.WORK
    if kind == "session/end-seed":
        return Role.WORK if line.data.get("inherited") else Role.CLOSER
    if kind == "agent/inbox/spliced" and (inserted := objects_in(line.data.get("inserted"))):
        kinds = [as_object(message.get("source")).get("kind") for message in inserted]
        return Role.PROMPT if "user" in kinds or line.data.get("removedCount") else Role.NOTE
    if kind.startswith(_ASIDES) or not format_of(version).knows(kind):
        return Role.MESSAGE if "surfaceOp" in line.row else Role.ASIDE
    return Role.WORK
