"""The payload of every event type of v0, v1 and v2, as their migrations accept it."""

from datetime import datetime
from typing import Any

from msgspec import UNSET

from dshwatch.formats.shapes import common
from dshwatch.formats.shapes.common import CALL_ID, CALL_NAME, IN_STEP, SEQS, SHADOWED
from dshwatch.formats.shapes.early_messages import BLOCK, BLOCKS, CONTENT, REPLY, RESULT, user_message
from dshwatch.formats.shapes.language import (
    ANY,
    BOOLEAN,
    COUNT,
    COUNT_OR_NULL,
    INTEGER,
    MAYBE,
    NAME,
    OBJECT,
    POSITIVE,
    TEXT,
    TRUE,
    Choice,
    Exact,
    List,
    Mostly,
    OneOf,
    Open,
    Optional,
    Shape,
    integer,
    matching,
    number,
)
from dshwatch.problems.codes import Code


def _retry_is_bounded(retry: Any) -> str | None:
    bounded = retry.maxRetries is not UNSET
    if bounded != (retry.mode == "normal") or (bounded and retry.retry > retry.maxRetries):
        return "has a maxRetries that does not fit its mode and count"
    return None


def _streamed_has_output(summary: Any) -> str | None:
    return (
        "has llmStreamCall without rawOutput"
        if summary.llmStreamCall and summary.rawOutput is UNSET
        else None
    )


def _reason_if_blocked(goal: Any) -> str | None:
    agree = (goal.phase == "blocked") == (goal.blockedReason is not UNSET)
    return None if agree else "must have a blockedReason exactly if it is blocked"


def _agent_is_whole(descriptor: Any) -> str | None:
    if (descriptor.agentProvider is UNSET) != (descriptor.agentModel is UNSET):
        return "must name both of agentProvider and agentModel, or neither"
    tools = descriptor.toolFilter
    return "has an empty toolFilter" if tools and tools.allow is UNSET and tools.deny is UNSET else None


def _real_dates(value: Any) -> str | None:
    try:
        for name in ("scheduledAt", "acceptedAt"):
            if instant := getattr(value, name, None):
                datetime.fromisoformat(instant)
    except ValueError:
        return "has a date that does not exist"
    return None


_ROUTE = Exact(provider=NAME, model=NAME)
_USAGE = Exact(
    inputTokens=COUNT,
    outputTokens=COUNT,
    **dict.fromkeys(
        ("totalTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"), Optional(COUNT)
    ),
)
_FAILURE = Exact(
    message=NAME,
    code=NAME,
    status=Optional(integer(100, 599)),
    providerRetryAfterMs=Optional(number(gt=0)),
    requestId=Optional(NAME),
)
_CAUSE = OneOf(
    "kind", dict.fromkeys(("legacy", "user", "parent", "disposed"), Exact()) | {"hook": Exact(reason=TEXT)}
)
_TURN_END = OneOf(
    "kind",
    dict.fromkeys(("completed", "blocked", "max-tokens", "interrupted"), Exact())
    | {"aborted": Exact(reason=_CAUSE), "error": Exact(error=_FAILURE)},
    otherwise=Open(kind=NAME),
)
_REQUEST = Exact(
    common.defaults_have_values,
    config=_ROUTE.plus(
        reasoningEffort=Optional(NAME),
        temperature=Optional(number()),
        maxTokens=Optional(POSITIVE),
        stop=Optional(List(TEXT)),
    ),
    adapterDefaults=Optional(Exact(reasoningEffort=Optional(TRUE), maxTokens=Optional(TRUE))),
    system=Optional(TEXT),
    tools=Optional(List(Exact(name=NAME, description=TEXT, parameters=OBJECT))),
)
_GOAL = Exact(
    _reason_if_blocked,
    id=NAME,
    revision=POSITIVE,
    objective=NAME,
    phase=Choice("active", "paused", "blocked", "complete"),
    maxGoalRounds=POSITIVE,
    blockedReason=Optional(Exact(code=NAME, message=NAME)),
)
_GOAL_EVENT = Exact(kind=Choice("goal/change"), version=Choice(1))
GOAL_CHANGE = OneOf(
    "operation",
    dict.fromkeys(
        ("create", "edit", "pause", "resume", "complete", "block"),
        _GOAL_EVENT.plus(goal=_GOAL, roundsStarted=COUNT, createdAt=COUNT, updatedAt=COUNT),
    )
    | {"clear": _GOAL_EVENT.plus(cleared=Exact(id=NAME, revision=POSITIVE), clearedAt=COUNT)},
)
_TRIMMED = matching(r"(?s)\A\S(.*\S)?\Z", "a non-empty string without surrounding space")
_INSTANT = matching(r"\A\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\Z", "a UTC instant")
_SCHEDULE = Exact(_real_dates, id=_TRIMMED, prompt=NAME, scheduledAt=_INSTANT)
_SCHEDULES = {
    "at": _SCHEDULE,
    "after": _SCHEDULE.plus(afterSeconds=POSITIVE),
    "every": _SCHEDULE.plus(everySeconds=integer(300)),
}
_SCHEDULE_CHANGE = OneOf(
    "operation",
    {
        "create": Exact(version=Choice(1), schedule=OneOf("kind", _SCHEDULES)),
        "delete": Exact(version=Choice(1), id=_TRIMMED),
        "dispatch": Exact(_real_dates, version=Choice(1), id=_TRIMMED, acceptedAt=Optional(_INSTANT)),
    },
)
_DESCRIBED = {"version": Choice(3).reported_as(Code.STALE_DESCRIPTOR), "provider": NAME}
_DESCRIPTOR = OneOf(
    "mode",
    {
        "one-shot": Exact(**_DESCRIBED, label=Optional(TEXT)),
        "continuable": Exact(
            _agent_is_whole,
            **_DESCRIBED,
            **dict.fromkeys(
                ("agentProvider", "agentModel", "agentReasoningEffort", "persona"), Optional(NAME)
            ),
            label=NAME,
            toolFilter=Optional(Exact(allow=Optional(List(NAME)), deny=Optional(List(NAME)))),
        ),
    },
)
_TITLE_SOURCE = OneOf(
    "kind", {"fallback": Exact(), "user": Exact(), "provider": Exact(provider=NAME, model=Optional(_ROUTE))}
)
_SEARCH = Exact(
    model=NAME,
    max_tokens=POSITIVE,
    messages=List(
        Exact(role=Choice("user"), content=List(Exact(type=Choice("text"), text=TEXT), 1, 1)), 1, 1
    ),
    tools=List(Exact(type=Choice("web_search_20250305"), name=Choice("web_search"), max_uses=POSITIVE), 1, 1),
)
_TEAM = Exact(version=Choice(1), teamId=NAME)
_MEMBER = Exact(
    id=NAME,
    name=TEXT,
    description=TEXT,
    provider=TEXT,
    context=Choice("fresh", "fork"),
    phase=Choice("provisioning", "active", "failed"),
    error=Optional(TEXT),
)
_TASK = Exact(
    id=NAME,
    revision=POSITIVE,
    subject=TEXT,
    description=TEXT,
    status=Choice("pending", "in_progress", "completed", "deleted"),
    blockedBy=List(NAME),
    writeScopes=List(TEXT),
    ownerId=Optional(NAME),
)
_MAIL = Exact(
    id=NAME,
    senderId=NAME,
    senderName=TEXT,
    targetId=NAME,
    delivery=Choice("quiet", "wakeup"),
    content=CONTENT,
)
_FEEDBACK = Exact(
    messageId=TEXT,
    rating=Choice("positive", "negative"),
    version=TEXT,
    createdAt=COUNT,
    updatedAt=COUNT,
    note=Optional(TEXT),
)
_DELEGATED = Optional(Choice("delegation"))
_DISPATCH = Exact(rootCallId=CALL_ID, parentCallId=CALL_ID, subCallId=NAME, name=NAME, arguments=ANY)
_SHADOW = Exact(**SHADOWED, shadowedRange=Exact(start=COUNT, end=COUNT), shadowedTokenCount=COUNT)
_HOOK = Exact(turn=COUNT, point=NAME, handlerId=NAME)


def events(version: int) -> dict[str, Shape]:
    user = user_message(version)
    made_up_in_v0 = NAME if version else Optional(NAME)
    compaction = {"compactionId": made_up_in_v0, "sourceCommandId": Optional(NAME)}
    reply = Exact(**IN_STEP, message=REPLY, usage=Optional(_USAGE), interrupted=Optional(TRUE))
    piece = common.chunk(BLOCK, Choice(*BLOCKS), checked=version < 2, usage=Optional(Mostly(_USAGE, ANY)))
    shapes: dict[str, Shape] = {
        "agent-preset/selected": Exact(agentPreset=TEXT),
        "agent/inbox/spliced": Exact(
            target=common.INBOX,
            start=COUNT,
            inserted=List(user),
            removedCount=Optional(COUNT),
            outcome=Optional(Choice("canceled")),
        ),
        "approval/asked": Exact(id=NAME, toolName=NAME, callId=Optional(CALL_ID), reason=Optional(TEXT)),
        "approval/decided": Exact(
            id=NAME, outcome=Choice("allowed-once", "rejected", "cancelled", "unavailable")
        ),
        "approval/policy": Exact(policy=Choice("ask", "never"), source=_DELEGATED),
        "assistant/message": reply,
        "command/done": Exact(
            commandId=NAME,
            kind=Choice("success", "error"),
            text=Optional(TEXT),
            sourceEventSeq=Optional(COUNT),
        ),
        "command/run": Exact(
            commandId=NAME, name=NAME, source=Exact(kind=Choice("user")), args=Optional(TEXT)
        ),
        "compaction/end": Exact(**compaction, turn=COUNT_OR_NULL, error=Optional(TEXT)),
        "compaction/prune": _SHADOW,
        "compaction/start": Exact(**compaction, turn=COUNT_OR_NULL),
        "compaction/summary": Exact(
            _streamed_has_output,
            **compaction,
            **_SHADOW.members,
            **_ROUTE.members,
            summary=CONTENT,
            maxTokens=Optional(COUNT),
            usage=Optional(_USAGE),
            rawOutput=Optional(CONTENT),
            llmStreamCall=Optional(TRUE),
        ),
        "feedback/record": Exact(text=NAME),
        "goal/change": GOAL_CHANGE,
        "hook/invoked": _HOOK.plus(dialect=Choice("claude-code", "codex"), matcher=Optional(TEXT)),
        "hook/result": _HOOK.plus(
            decision=NAME, durationMs=number(ge=0), exitCode=Optional(INTEGER), stderrSummary=Optional(TEXT)
        ),
        "llm/retry": Exact(
            _retry_is_bounded,
            retryId=made_up_in_v0,
            turn=COUNT,
            step=COUNT,
            provider=NAME,
            mode=Choice("normal", "always"),
            policyKey=NAME,
            retry=POSITIVE,
            delayMs=number(ge=0, le=2**31 - 1),
            failure=_FAILURE,
            maxRetries=Optional(POSITIVE),
        ),
        "llm/retry-started": Exact(retryId=NAME, turn=COUNT, step=COUNT, retry=POSITIVE),
        "model/selection": _ROUTE.plus(reasoningEffort=Optional(NAME)),
        "permission/preset": Exact(preset=NAME),
        "plan/mode": Exact(active=BOOLEAN),
        "request/context": _ROUTE.plus(contextWindow=Optional(POSITIVE)),
        "request/header": Exact(header=_REQUEST, reason=common.HEADER_REASON, startsSeries=Optional(TRUE)),
        "sandbox/mode": Exact(
            mode=Choice("read-only", "workspace-write", "danger-full-access"), source=_DELEGATED
        ),
        "schedule/change": _SCHEDULE_CHANGE,
        "session-log-deepseek/delivery-accepted": Exact(
            sessionId=ANY, throughSeq=ANY, **({"sessionFormatVersion": Optional(COUNT)} if version else {})
        ),
        "session/end-seed": Exact(),
        "session/title": Exact(title=NAME, messageSeqs=SEQS, source=_TITLE_SOURCE),
        "session/title-llm-request": Exact(
            titleProvider=NAME,
            messageSeqs=List(COUNT, 1),
            route=_ROUTE,
            system=TEXT,
            messages=List(user, 1, 1),
            maxTokens=POSITIVE,
        ),
        "step/end": Exact(turn=COUNT, step=COUNT),
        "step/start": Exact(turn=COUNT, step=COUNT),
        "subagent/descriptor": _DESCRIPTOR,
        "subagent/model-selection-policy": Exact(common.distinct_routes, allowedModels=List(_ROUTE, 1)),
        "team/member": _TEAM.plus(member=_MEMBER),
        "team/message/delivered": _TEAM.plus(messageId=NAME, targetId=NAME),
        "team/message/queued": _TEAM.plus(message=_MAIL),
        "team/task": _TEAM.plus(task=_TASK),
        "todo/write": Exact(
            todos=List(Exact(content=TEXT, status=Choice("pending", "in_progress", "completed")))
        ),
        "tool-workflow/agent-end": Exact(
            runId=NAME, seq=POSITIVE, outcome=Choice("completed", "failed", "cancelled")
        ),
        "tool-workflow/agent-start": Exact(
            runId=NAME, seq=POSITIVE, label=TEXT, childId=NAME, phase=Optional(TEXT)
        ),
        "tool-workflow/run-end": Exact(runId=NAME, stopReason=Choice("completed", "cancelled", "error")),
        "tool-workflow/run-start": Exact(runId=NAME, name=NAME),
        "tool/call": Exact(**IN_STEP, callId=CALL_ID, name=CALL_NAME, arguments=TEXT),
        "tool/code-dispatch": _DISPATCH.plus(isError=BOOLEAN, content=CONTENT),
        "tool/code-dispatch-start": _DISPATCH,
        "tool/result": Exact(
            **IN_STEP, message=RESULT, error=Optional(Exact(name=NAME, code=NAME)), meta=MAYBE
        ),
        "turn/end": Exact(turn=COUNT, reason=_TURN_END),
        "turn/start": Exact(turn=COUNT),
        "user/message": user,
        "web/deepseek-search-llm-request": Exact(endpoint=NAME, apiVersion=NAME, body=_SEARCH),
    }
    if version < 2:
        return shapes | {"assistant/chunk": Open(**IN_STEP, chunk=piece)}
    stream = common.stream(piece)
    return shapes | {
        "assistant/attempt": Exact(**IN_STEP, stream=stream),
        "assistant/message": reply.plus(stream=stream),
        "feedback/message-delete": Exact(sessionId=TEXT, messageId=TEXT),
        "feedback/message-put": Exact(sessionId=TEXT, item=_FEEDBACK),
        "session/end-seed": Exact(inherited=Optional(TRUE)),
    }
