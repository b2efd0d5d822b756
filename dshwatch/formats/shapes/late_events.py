"""The payloads of v3 and v4. These formats are open: only what the harness goes on to use is checked."""

from typing import Any

from msgspec import UNSET

from dshwatch.formats.additions import source_members
from dshwatch.formats.shapes import common, early_events, early_messages
from dshwatch.formats.shapes.common import CALL_ID, IN_STEP, MESSAGE_ID, SEQS, SHADOWED
from dshwatch.formats.shapes.language import (
    ANY,
    BOOLEAN,
    COUNT,
    COUNT_OR_NULL,
    MAYBE,
    NAME,
    POSITIVE,
    PRESENT,
    TEXT,
    TRUE,
    Absent,
    AsIs,
    Choice,
    Exact,
    IfList,
    IfObject,
    Lenient,
    List,
    Mostly,
    NotNull,
    OneOf,
    Open,
    Optional,
    Shape,
    UnlessBare,
    Value,
    Whole,
)
from dshwatch.formats.shapes.spellings import prose
from dshwatch.problems.codes import Code

_NOT_NULL = Value(dict[str, Any], "an object", {}, also=lambda value: value is not None)
_TOOL_CHANGES = ("tool-addition", "tool-removal")
RETIRED_BLOCKS = ("tool-result", *_TOOL_CHANGES)
"""Block types that only a developer message may hold, or none."""
_NEW_IN_V3 = (
    "deliverables/presented",
    "feedback/message-delete",
    "feedback/message-put",
    "workspace/changes",
)
_NEW_IN_V4 = ("job/registered", "job/settled")


def _not_retired(block: Any) -> str | None:
    return f"is a {block.type} block, which has no place here" if block.type in RETIRED_BLOCKS else None


def _header_is_canonical(header: Any) -> str | None:
    defaults = header.adapterDefaults
    if header.tools == [] or (defaults and not defaults.reasoningEffort and not defaults.maxTokens):
        return "must leave out empty tools and adapterDefaults"
    return common.defaults_have_values(header)


def _block(version: int) -> Shape:
    known: dict[str, Exact] = {
        "text": prose(Whole, TEXT),
        "reasoning": prose(Whole, PRESENT),
        "tool-call": Whole(id=MAYBE, name=TEXT.reported_as(Code.TOOL_CALL_NAME_EMPTY), arguments=TEXT),
        "file": Whole(attachment=MAYBE),
        "image": Whole(attachment=MAYBE, offloaded=MAYBE),
    }
    return OneOf("type", known, otherwise=Whole(_not_retired, type=TEXT if version == 3 else MAYBE))


def _owned(source: Any) -> str | None:
    return "has the retired kind plugin" if source.kind == "plugin" else None


def _names_its_plugin(source: Any) -> str | None:
    return "does not name its plugin" if source.kind == "plugin" and type(source.plugin) is not str else None


def _message(kind: type[Exact], role: str, content: Shape, source: Shape) -> Exact:
    return kind(
        id=MESSAGE_ID, role=Choice(role).reported_as(Code.MESSAGE_INCOMPLETE), content=content, source=source
    )


def _not_developer(message: Any) -> str | None:
    return "has the developer role" if message.role == "developer" else None


def _plain_blocks(version: int) -> Shape:
    """Content that is stored but not shown to the model."""
    block = Open(_not_retired, type=TEXT if version == 3 else MAYBE)
    return List(block) if version == 3 else IfList(block)


def _result(content: Shape, version: int) -> Shape:
    source = Whole(kind=Choice("tool"), callId=CALL_ID)
    body = {"toolCallId": CALL_ID, "content": content, "isError": Optional(BOOLEAN)}
    if version > 3:
        return Whole(
            id=MESSAGE_ID, role=Choice("tool").reported_as(Code.MESSAGE_INCOMPLETE), source=source, **body
        )
    return _message(Whole, "user", List(Whole(type=Choice("tool-result"), **body), 1, 1), source)


def _system(version: int) -> Shape:
    if version == 3:
        source = early_messages.PLUGIN_SOURCE.plus(
            kind=Choice("plugin"), plugin=Choice("@deepseek-ai/dsh-system-prompt")
        )
        block = OneOf("type", early_messages.BLOCKS, otherwise=Open(_not_retired, type=NAME))
        return Exact(**IN_STEP, message=_message(Exact, "system", List(block), source))
    text = Open(text=TEXT)
    image = Open(attachmentId=NAME, mediaType=NAME, bytes=COUNT, width=POSITIVE, height=POSITIVE)
    known: dict[str, Exact] = {
        "text": text,
        "reasoning": text,
        "tool-call": Open(id=NAME, name=NAME, arguments=TEXT),
        "image": Open(attachment=image),
    }
    block = OneOf("type", known, otherwise=Open(_not_retired, type=NAME))
    source = Open(kind=Choice("system-prompt"), **dict.fromkeys(source_members("system-prompt"), MAYBE))
    return Open(**IN_STEP, message=_message(Open, "system", List(block), source))


def _plan_takes_text(command: Any) -> str | None:
    unusable = command.name == "plan" and command.args is not UNSET and type(command.args) is not str
    return "has args that are not a string" if unusable else None


def _catalog_entry_fits(entry: Any) -> str | None:
    allowed = {"one-shot": (0, 1), "continuable": (0, 1), "unknown": (1,), "external": (2,)}[entry.mode]
    unlabelled = entry.mode == "continuable" and entry.label is UNSET
    return (
        "has a mode, version and label that do not fit"
        if entry.version not in allowed or unlabelled
        else None
    )


CATALOG_ENTRY = Exact(
    _catalog_entry_fits,
    version=Choice(0, 1, 2),
    childId=TEXT,
    childCreatedAt=COUNT,
    mode=Choice("one-shot", "continuable", "external", "unknown"),
    label=Optional(TEXT),
)
_RECORD = Open(
    type=MAYBE,
    chunk=Optional(Open(type=MAYBE, blockType=MAYBE, usage=MAYBE, block=Optional(Open(type=MAYBE)))),
)

_USUAL_BLOCK = Choice("text", "reasoning", "tool-call", "image", "file")
_USUAL_RECORD = Open(
    type=Choice("chunk", *common.RUNS),
    chunk=Optional(
        Open(
            type=Choice(*common.chunk(ANY, ANY, checked=False).variants),
            blockType=Optional(_USUAL_BLOCK),
            usage=Optional(Open()),
            block=Optional(Open(type=_USUAL_BLOCK)),
        )
    ),
)

# Loading accepts any of these three, but the harness's search fails on each that does not fit.
_TURN_END = UnlessBare(
    OneOf(
        "kind",
        dict.fromkeys(("completed", "aborted", "blocked", "max-tokens", "interrupted", "forked"), Open())
        | {"error": Open(error=Open(message=TEXT, code=MAYBE, status=MAYBE))},
        otherwise=Open(kind=MAYBE),
    )
)
_TEXT_OR_NULL = Optional(Value(str | None, "a string", None))
_TOOL_ERROR = AsIs(Value(dict[str, str], "", None), IfObject(name=_TEXT_OR_NULL, code=_TEXT_OR_NULL))
_TODOS = Open(todos=List(Open(content=TEXT, status=TEXT)))


def events(version: int) -> dict[str, Shape]:
    block, stored = _block(version), _plain_blocks(version)
    content = List(block)
    source = Open(
        _owned if version > 3 else _names_its_plugin,
        kind=NAME,
        plugin=MAYBE,
        compactionId=MAYBE,
        sourceCommandId=MAYBE,
        **dict.fromkeys(source_members("user", "skill-catalog", "subagent-settled"), MAYBE),
    )
    stream: Shape = List(Mostly(_USUAL_RECORD, Lenient(_RECORD))).reported_as(Code.STREAM_INVALID)
    if version == 3:
        stream = common.stream(common.chunk(block, Mostly(_USUAL_BLOCK, TEXT), checked=False))
    model = Open(kind=Choice("model"), provider=NAME, model=NAME, replayState=MAYBE)
    queued = Open(
        _not_developer,
        id=MAYBE,
        role=MAYBE,
        content=stored if version == 3 else Optional(stored),
        source=source,
    )
    plain_prompt = _message(Open, "user", List(OneOf("type", {"text": Open(text=TEXT)})), source)
    deferred = Optional(TRUE) if version > 3 else Absent(Code.PAYLOAD_INVALID)
    tool = IfObject(name=MAYBE, description=MAYBE, parameters=MAYBE, deferLoading=deferred)
    request = Open(
        _header_is_canonical,
        config=Open(provider=NAME, model=NAME, reasoningEffort=Optional(NAME), maxTokens=MAYBE),
        adapterDefaults=Optional(Exact(reasoningEffort=Optional(TRUE), maxTokens=Optional(TRUE))),
        tools=Optional(List(NotNull(tool))),
        system=Absent(Code.PAYLOAD_INVALID),
    )
    compaction = {"compactionId": NAME, "sourceCommandId": MAYBE}
    shadow = Open(**SHADOWED, shadowedRange=Open(start=COUNT, end=COUNT))
    dispatch = Open(rootCallId=CALL_ID, parentCallId=CALL_ID, subCallId=NAME, name=MAYBE, arguments=MAYBE)
    retry = Open(retryId=NAME, retry=COUNT, turn=COUNT, step=COUNT)
    route = Open(provider=NAME, model=NAME)
    shapes: dict[str, Shape] = dict.fromkeys([*early_events.events(2), *_NEW_IN_V3], ANY)
    del shapes["tool/code-dispatch"], shapes["tool/code-dispatch-start"]
    shapes |= dict.fromkeys(("permission/preset", "sandbox/mode", "approval/policy", "plan/mode"), _NOT_NULL)
    shapes |= {
        "agent/inbox/spliced": Open(
            target=common.INBOX,
            start=COUNT,
            removedCount=Optional(COUNT_OR_NULL),
            inserted=List(Mostly(plain_prompt, queued)),
        ),
        "assistant/attempt": Open(**IN_STEP, stream=stream),
        "assistant/message": Open(
            **IN_STEP,
            message=_message(Open, "assistant", content, model),
            stream=stream,
            usage=Optional(_NOT_NULL),
            interrupted=MAYBE,
        ),
        "command/done": Open(commandId=NAME, kind=MAYBE, sourceEventSeq=Optional(COUNT)),
        "command/run": Open(_plan_takes_text, commandId=NAME, name=MAYBE, args=MAYBE),
        "compaction/end": Open(**compaction, turn=COUNT_OR_NULL, error=MAYBE),
        "compaction/prune": shadow,
        "compaction/start": Open(**compaction, turn=COUNT_OR_NULL),
        "compaction/summary": shadow.plus(
            **compaction, summary=stored if version == 3 else Optional(stored), rawOutput=Optional(stored)
        ),
        "image/offload": Exact(targets=List(Exact(seq=COUNT, imageIndexes=List(COUNT, 1)), 1)),
        "llm/retry": retry.plus(provider=NAME, policyKey=MAYBE),
        "llm/retry-started": retry,
        "request/context": Open(),
        "request/header": Open(header=request, reason=common.HEADER_REASON, startsSeries=Optional(TRUE)),
        "session-log-deepseek/delivery-accepted": Open(
            sessionId=MAYBE, throughSeq=MAYBE, sessionFormatVersion=Optional(COUNT)
        ),
        "session/end-seed": Open(inherited=MAYBE),
        "session/title": Open(title=MAYBE, messageSeqs=SEQS, source=Open(kind=MAYBE)),
        "session/title-llm-request": Open(
            messageSeqs=List(COUNT, 1), messages=List(queued.plus(content=List(Open(type=MAYBE))), 1, 1)
        ),
        "step/end": Open(turn=COUNT, step=COUNT),
        "step/start": Open(turn=COUNT, step=COUNT),
        "subagent/catalog": ANY,
        "subagent/model-selection-policy": Open(common.distinct_routes, allowedModels=List(route, 1)),
        "system/message": _system(version),
        "todo/write": _TODOS,
        "tool/call": Open(**IN_STEP, callId=CALL_ID, name=MAYBE, arguments=MAYBE),
        "tool/ptc-dispatch": dispatch.plus(content=stored if version == 3 else Optional(stored)),
        "tool/ptc-dispatch-start": dispatch,
        "tool/result": Whole(
            **IN_STEP, message=_result(content, version), error=Optional(_TOOL_ERROR), meta=MAYBE
        ),
        "turn/end": Open(turn=COUNT, reason=_TURN_END),
        "turn/start": Open(turn=COUNT),
        "user/message": _message(Open, "user", content, source),
    }
    if version == 3:
        return shapes | {"team/message/queued": IfObject(message=Optional(IfObject(content=stored)))}
    change = Open(toolName=NAME)
    changes = {
        "text": Open(text=PRESENT),
        "tool-removal": change,
        "tool-addition": change.plus(tool=Absent(Code.PAYLOAD_INVALID)),
    }
    developer = _message(
        Open, "developer", List(OneOf("type", changes, Open(_not_retired, type=MAYBE))), source
    )
    return (
        shapes
        | dict.fromkeys(_NEW_IN_V4, ANY)
        | {
            "developer/message": Open(
                turn=POSITIVE, step=POSITIVE, message=developer, headerSeq=Optional(COUNT)
            ),
            "working-directory/change": _NOT_NULL,
        }
    )
