"""Messages as the migrations from v0, v1 and v2 accept them: every member is named and checked."""

from typing import Any

from msgspec import UNSET

from dshwatch.formats.shapes.common import CALL_ID, CALL_NAME, IMAGE, MESSAGE_ID
from dshwatch.formats.shapes.language import (
    BOOLEAN,
    COUNT,
    COUNT_OR_NULL,
    MAYBE,
    NAME,
    POSITIVE,
    TEXT,
    TRUE,
    Choice,
    Exact,
    List,
    OneOf,
    Optional,
    Shape,
    integer,
)
from dshwatch.formats.shapes.spellings import prose
from dshwatch.problems.codes import Code

BLOCKS = {
    "text": prose(Exact, TEXT),
    "reasoning": prose(Exact, TEXT),
    "tool-call": Exact(id=CALL_ID, name=CALL_NAME, arguments=TEXT),
    "image": Exact(
        attachment=Exact(**IMAGE, originalDimensions=Optional(Exact(width=POSITIVE, height=POSITIVE)))
    ),
    "file": Exact(attachment=Exact(attachmentId=NAME, name=TEXT, bytes=COUNT)),
}
BLOCK = OneOf("type", BLOCKS)
CONTENT = List(BLOCK)


def _plugin_members_agree(source: Any) -> str | None:
    if source.plugin != "compact" and (source.compactionId or source.sourceCommandId):
        return "has a compaction's members"
    if source.form is UNSET:
        return None
    if (source.form == "snapshot") != (source.sections is not UNSET):
        return "must have sections exactly if its form is snapshot"
    if (source.form == "notice") != (source.summary is not UNSET):
        return "must have a summary exactly if its form is notice"
    if source.form == "notice" and type(source.summary) is not str:
        return "has a summary that is not a string"
    found: list[Any] = []
    _SECTIONS.read(source.sections, (), found)
    return "has malformed sections" if found else None


def _references_add_up(source: Any) -> str | None:
    for at, one in enumerate(source.references):
        omitted = one.originalMessages - one.retainedMessages
        if (one.inputIndex, one.omittedMessages, one.truncated) != (
            at,
            omitted,
            bool(omitted or one.omittedBytes),
        ):
            return "has counts that do not add up"
    repeated = len({one.sessionId for one in source.references}) < len(source.references)
    return "repeats a session" if repeated else None


_SECTIONS = Optional(List(Exact(name=NAME, text=TEXT)))
PLUGIN_SOURCE = Exact(
    _plugin_members_agree,
    plugin=NAME,
    form=Optional(Choice("instructions", "catalog", "snapshot", "notice", "relay", "recall")),
    sections=MAYBE,
    summary=MAYBE,
    compactionId=Optional(NAME),
    sourceCommandId=Optional(NAME),
)
_MODEL_SOURCE = Exact(provider=NAME, model=NAME, replayState=MAYBE)
_TOOL_SOURCE = Exact(callId=CALL_ID)
_RELAY = Exact(form=Choice("relay"), senderSessionId=NAME)


def _source(version: int) -> OneOf:
    reference = Exact(
        sessionId=NAME,
        label=TEXT,
        capturedThroughSeq=COUNT_OR_NULL,
        compacted=BOOLEAN,
        truncated=BOOLEAN,
        **dict.fromkeys(
            ("originalMessages", "retainedMessages", "omittedMessages", "omittedBytes", "inputIndex"), COUNT
        ),
        **({"capturedFormatVersion": Optional(integer(1, version))} if version else {}),
    )
    change = Exact(action=Choice("set", "replace", "remove"), scope=TEXT, path=TEXT, digest=Optional(TEXT))
    kinds = {
        "plugin": PLUGIN_SOURCE,
        "user": Exact(rpcId=Optional(NAME), clientTimeZone=Optional(NAME)),
        "model": _MODEL_SOURCE,
        "tool": _TOOL_SOURCE,
        "agent-instructions": Exact(
            form=Choice("instructions"),
            changes=List(change),
            baseline=Optional(TRUE),
            baselineIdentity=Optional(NAME),
        ),
        "session-reference": Exact(
            _references_add_up, form=Choice("recall"), version=Choice(1), references=List(reference, 1)
        ),
        "team-message": Exact(teamId=NAME, messageId=NAME, senderId=NAME, senderName=TEXT),
        "goal": Exact(goalId=NAME, revision=POSITIVE, round=POSITIVE),
        "skill-invocation": Exact(name=NAME, form=Choice("instructions")),
        "skill-catalog": Exact(
            form=Choice("catalog"), entries=List(Exact(name=NAME, description=TEXT)), update=Optional(TRUE)
        ),
        "coordinator": _RELAY,
        "subagent-report": _RELAY,
        "agent-message": _RELAY,
        "subagent-settled": Exact(form=Choice("notice"), summary=TEXT, senderSessionId=NAME),
        "webhook": Exact(
            provider=NAME, source=NAME, deliveryId=NAME, ruleId=NAME, form=Choice("notice"), summary=TEXT
        ),
    }
    return OneOf("kind", kinds)


def _message(role: str, content: Shape, source: Shape) -> Exact:
    return Exact(
        id=MESSAGE_ID, role=Choice(role).reported_as(Code.MESSAGE_INCOMPLETE), content=content, source=source
    )


def user_message(version: int) -> Exact:
    return _message("user", CONTENT, _source(version))


REPLY = _message("assistant", CONTENT, OneOf("kind", {"model": _MODEL_SOURCE}))
_WRAPPER = Exact(type=Choice("tool-result"), toolCallId=CALL_ID, content=CONTENT, isError=Optional(BOOLEAN))
RESULT = _message("user", List(_WRAPPER, 1, 1), OneOf("kind", {"tool": _TOOL_SOURCE}))
