"""Healthy conversations that between them use every event type of every format."""

import copy
import random

from tests.support.conversation import FRESH, PROMPT_PLUGIN, ROUTE, USAGE, Conversation, text

FAILURE = {"message": "overloaded", "code": "RATE_LIMIT", "status": 429, "requestId": "r"}
NOT_STARTED = (
    "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed."
)
NOT_STARTED_ERROR = {"name": "ToolNotStartedError", "code": "TOOL_NOT_STARTED"}
FEATURES = []
"""Each adds rows to an open step, and leaves one open."""


def feature(function):
    FEATURES.append(function)
    return function


@feature
def parallel_calls(c):
    c.tools([FRESH, FRESH])


@feature
def approved_call_that_fails(c):
    call = c.call(c.reply(call_ids=[FRESH], replay={"response": {"kind": "x"}, "blocks": [{}, {}, {}]})[0])
    hook = {"turn": c.turns, "point": "PreToolUse", "handlerId": "h"}
    c.add("hook/invoked", hook | {"dialect": "codex", "matcher": "bash"})
    c.add("hook/result", hook | {"decision": "allow", "durationMs": 1.5, "exitCode": 0})
    c.add(
        "approval/asked", {"id": "a", "toolName": "bash", "callId": call["data"]["callId"], "reason": "why"}
    )
    c.add("approval/decided", {"id": "a", "outcome": "allowed-once"})
    if c.version > 3:
        job = {
            "jobId": c.unique("bash-"),
            "owner": c.header["id"],
            "kind": "bash",
            "label": "x",
            "startedAt": 1,
        }
        c.add("job/registered", job)
        c.add("job/settled", job | {"finishedAt": 2, "status": "failed", "cause": "producer"})
    c.result(call, error={"name": "Error", "code": "FAILED"}, meta={"exit": 1})
    c.next_step()


@feature
def retries(c):
    chain = {"retryId": c.unique("retry-"), **c.here}
    for count in (1, 2):
        failed = ("chunk", {"type": "finish", "reason": {"kind": "error", "failure": dict(FAILURE)}})
        c.stream([*c.fragments(text("Half a")), failed])
        policy = {"provider": ROUTE["provider"], "mode": "normal", "policyKey": "k", "maxRetries": 3}
        c.add("llm/retry", chain | policy | {"retry": count, "delayMs": 10, "failure": FAILURE})
        c.add("llm/retry-started", chain | {"retry": count})
    c.tools()


@feature
def sub_calls(c, call_id=FRESH):
    call = c.call(c.reply(call_ids=[call_id], name="run_code")[0])
    root, kind = call["data"]["callId"], "tool/code-dispatch" if c.version < 3 else "tool/ptc-dispatch"
    outer = {"rootCallId": root, "parentCallId": root, "subCallId": f"{root}:code:1", "name": "read"}
    outer["arguments"] = {"path": "a"}
    inner = outer | {"parentCallId": outer["subCallId"], "subCallId": f"{root}:code:2"}
    c.add(f"{kind}-start", outer)
    c.add(f"{kind}-start", inner)
    for one in (inner, outer):
        c.add(kind, one | {"isError": False, "content": text("done")})
    c.result(call)
    c.next_step()


def compact(c, seqs):
    names = {"compactionId": c.unique("compaction-")}
    c.add("compaction/start", names | {"turn": c.turns})
    span = {
        "shadowedRange": {"start": seqs[0], "end": seqs[-1]},
        "shadowedSeqs": seqs,
        "shadowedTokenCount": 9,
    }
    c.add("compaction/summary", names | span | ROUTE | {"summary": text("So far"), "usage": USAGE})
    checkpoint = c.message("user", text("So far"), c.plugin("compact", "compact-checkpoint", **names))
    c.add("user/message", checkpoint, **c.replacing(seqs))
    c.add("compaction/end", names | {"turn": c.turns})


@feature
def compaction(c):
    c.tools()
    c.say("More")
    compact(c, c.surface[c.version > 2 : -1])


@feature
def pruned_result(c):
    prune(c, *c.tools())


def prune(c, result):
    seq, data = result["seq"], copy.deepcopy(result["data"])
    c.add(
        "compaction/prune",
        {"shadowedRange": {"start": seq, "end": seq}, "shadowedSeqs": [seq], "shadowedTokenCount": 3},
    )
    (data["message"] if c.version > 3 else data["message"]["content"][0])["content"] = text("[pruned]")
    c.add("tool/result", data, **c.replacing([seq]))


@feature
def titled_by_a_model(c):
    prompt = c.message("user", text("Name it"), c.plugin("dsh-session-title-llm", "dsh-session-title-llm"))
    request = {
        "titleProvider": "llm",
        "messageSeqs": [c.asked],
        "route": ROUTE,
        "system": "s",
        "maxTokens": 20,
    }
    c.add("session/title-llm-request", request | {"messages": [prompt]})
    source = {"kind": "provider", "provider": "llm", "model": ROUTE}
    c.add("session/title", {"title": "标题", "messageSeqs": [c.asked], "source": source})
    c.add("session/title", {"title": "Mine", "messageSeqs": [], "source": {"kind": "user"}})


@feature
def command(c):
    name = {"commandId": c.unique("command-")}
    c.add("command/run", name | {"name": "plan", "args": "off", "source": {"kind": "user"}})
    made = c.add("plan/mode", {"active": False})
    c.add("command/done", name | {"kind": "success", "text": "ok", "sourceEventSeq": made["seq"]})


@feature
def steering(c):
    message = c.message("user", text(c.unique("KEEP-steer-")), {"kind": "user", "rpcId": "r"})
    for data in ({"inserted": [message]}, {"removedCount": 1, "inserted": []}):
        c.add("agent/inbox/spliced", {"target": "next-step", "start": 0, **data})
    c.add("user/message", message, surfaceOp="append")


@feature
def injected_context(c):
    counts = {
        "originalMessages": 3,
        "retainedMessages": 2,
        "omittedMessages": 1,
        "omittedBytes": 0,
        "inputIndex": 0,
    }
    reference = {
        "sessionId": "s",
        "label": "l",
        "capturedThroughSeq": 900,
        "compacted": False,
        "truncated": True,
    }
    sources = [
        c.plugin(PROMPT_PLUGIN, "runtime-context", form="snapshot", sections=[{"name": "n", "text": "t"}]),
        c.plugin("memo", form="notice", summary="s"),
        {
            "kind": "agent-instructions",
            "form": "instructions",
            "changes": [{"action": "set", "scope": ".", "path": "A"}],
        },
        {"kind": "session-reference", "form": "recall", "version": 1, "references": [reference | counts]},
        {"kind": "team-message", "teamId": "t", "messageId": "m", "senderId": "s", "senderName": "n"},
        {"kind": "skill-invocation", "name": "n", "form": "instructions"},
        {"kind": "skill-catalog", "form": "catalog", "entries": [{"name": "n", "description": "d"}]},
        {"kind": "subagent-report", "form": "relay", "senderSessionId": "s"},
        {"kind": "agent-message", "form": "relay", "senderSessionId": "s"},
        {"kind": "subagent-settled", "form": "notice", "summary": "s", "senderSessionId": "s"},
        {"kind": "webhook", "form": "notice", "summary": "s"}
        | dict.fromkeys(("provider", "source", "deliveryId", "ruleId"), "x"),
    ]
    for source in c.random.sample(sources, 4):
        c.say(c.unique("KEEP-note-"), source)


@feature
def attachments(c):
    image = {
        "attachmentId": "picture",
        "mediaType": "image/png",
        "bytes": 9,
        "width": 1,
        "height": 1,
        "name": "a.png",
    }
    file = {"attachmentId": "sha256:" + "0" * 64, "name": "a.txt", "bytes": 1}
    shown = c.say(
        [*text("Look"), {"type": "image", "attachment": image}, {"type": "file", "attachment": file}]
    )
    if c.version > 2:
        c.add("image/offload", {"targets": [{"seq": shown["seq"], "imageIndexes": [0]}]})


@feature
def goal_and_schedule(c):
    goal, event = {"id": c.unique("goal-"), "revision": 1}, {"kind": "goal/change", "version": 1}
    state = goal | {"objective": "o", "phase": "active", "maxGoalRounds": 3}
    c.add(
        "goal/change",
        event | {"operation": "create", "goal": state, "roundsStarted": 0, "createdAt": 1, "updatedAt": 1},
    )
    c.add("goal/change", event | {"operation": "clear", "cleared": goal | {"revision": 2}, "clearedAt": 2})
    schedule = {"id": c.unique("schedule-"), "kind": "after", "prompt": "p", "afterSeconds": 5}
    schedule["scheduledAt"] = "2099-01-01T00:00:00.000Z"
    c.add("schedule/change", {"version": 1, "operation": "create", "schedule": schedule})
    c.add("schedule/change", {"version": 1, "operation": "delete", "id": schedule["id"]})
    c.add("todo/write", {"todos": [{"content": "c", "status": "pending"}]})


@feature
def team_and_workflow(c):
    team, run = {"version": 1, "teamId": "t"}, {"runId": "r"}
    member = {
        "id": "m",
        "name": "n",
        "description": "d",
        "provider": "p",
        "context": "fresh",
        "phase": "active",
    }
    task = {"id": "k", "revision": 1, "subject": "s", "description": "d", "status": "pending"}
    mail = {
        "id": "q",
        "senderId": "m",
        "senderName": "n",
        "targetId": "x",
        "delivery": "quiet",
        "content": text("hi"),
    }
    c.add("team/member", team | {"member": member})
    c.add("team/task", team | {"task": task | {"blockedBy": [], "writeScopes": ["."]}})
    c.add("team/message/queued", team | {"message": mail})
    c.add("team/message/delivered", team | {"messageId": "q", "targetId": "x"})
    c.add("tool-workflow/run-start", run | {"name": "n"})
    c.add("tool-workflow/agent-start", run | {"seq": 1, "label": "l", "childId": "c", "phase": "p"})
    c.add("tool-workflow/agent-end", run | {"seq": 1, "outcome": "completed"})
    c.add("tool-workflow/run-end", run | {"stopReason": "completed"})


@feature
def settings_and_records(c):
    c.add("agent-preset/selected", {"agentPreset": "standard"})
    c.add("model/selection", ROUTE | {"reasoningEffort": "high"})
    c.add("subagent/model-selection-policy", {"allowedModels": [ROUTE]})
    c.add("feedback/record", {"text": "good"})
    body = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": text("q")}]}
    body["tools"] = [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1}]
    c.add("web/deepseek-search-llm-request", {"endpoint": "e", "apiVersion": "v", "body": body})
    stamp = {"sessionFormatVersion": c.version} if c.version else {}
    c.add(
        "session-log-deepseek/delivery-accepted",
        {"sessionId": c.header["id"], "throughSeq": c.seq - 1, **stamp},
    )
    if c.version > 1:
        item = {"messageId": "m", "rating": "positive", "version": "v", "createdAt": 1, "updatedAt": 1}
        c.add("feedback/message-put", {"sessionId": "s", "item": item})
        c.add("feedback/message-delete", {"sessionId": "s", "messageId": "m"})


@feature
def late_formats(c):
    if c.version > 2:
        c.add("acme/usage", {"n": 1}, ignorable=True)
        c.add("deliverables/presented", {"turn": c.turns, "files": []})
        c.add("workspace/changes", {"turn": c.turns})
        child = {
            "version": 0,
            "childId": c.unique("child-"),
            "childCreatedAt": 5,
            "mode": "continuable",
            "label": "l",
        }
        c.add("subagent/catalog", child)
        prompt = c.message("system", text("Be brief."), c.plugin(PROMPT_PLUGIN, "system-prompt"))
        c.add("system/message", c.here | {"message": prompt}, **c.replacing(c.surface[:1]))
    request = c.request("change")
    if c.version > 3:
        c.add("working-directory/change", {"cwd": "/tmp"})
        added = c.message("developer", [{"type": "tool-addition", "toolName": "bash"}], {"kind": "tools"})
        c.add(
            "developer/message", c.here | {"message": added, "headerSeq": request["seq"]}, surfaceOp="append"
        )


@feature
def interrupted_reply(c):
    said = text(c.unique("KEEP-half-"))
    c.stream(c.fragments(said), c.message("assistant", said, {"kind": "model", **ROUTE}), interrupted=True)
    c.close_turn({"kind": "aborted", "reason": {"kind": "user"}})
    c.open_turn()


@feature
def crash_and_resume(c):
    call_id = c.reply(call_ids=[FRESH])[0]["id"]
    message = c.result_message(call_id, NOT_STARTED, True) | {
        "id": f"interrupted-tool-result-{call_id}-{c.seq}"
    }
    c.add("tool/result", c.here | {"message": message, "error": NOT_STARTED_ERROR}, surfaceOp="append")
    c.close_turn({"kind": "interrupted"})
    c.add("session/end-seed", {})
    c.open_turn().request("resume")


@feature
def failed_turn(c):
    c.close_turn({"kind": "error", "error": FAILURE})
    c.open_turn()


def refused_turn(c, prompt=None, message="Content Exists Risk", code="INVALID_REQUEST"):
    """Not a feature, since it leaves no step open. It goes on in the open step if there is one."""
    if sum(row["type"] == "turn/end" for row in c.rows) == c.turns:
        c.open_turn(prompt)
    failure = {"message": message, "code": code, "status": 400}
    c.stream([("chunk", {"type": "finish", "reason": {"kind": "error", "failure": failure}})])
    return c.close_turn({"kind": "error", "error": failure})


def fork_here(c):
    c.header["parentSession"] = "parent"
    if c.version < 2:
        c.header["seedLength"] = c.seq
    else:
        c.header["isSeeded"] = True
    c.add("session/end-seed", {"inherited": True} if c.version > 1 else {})


def fork_inside_a_step(c):
    """From v4 a fork may be cut anywhere, and the harness closes what is open."""
    call_id = c.open_turn().reply(call_ids=[FRESH])[0]["id"]
    fork_here(c)
    message = c.result_message(call_id, "Not started here", True) | {
        "id": f"forked-tool-result-{call_id}-{c.seq}"
    }
    c.add("tool/result", c.here | {"message": message, "error": NOT_STARTED_ERROR}, surfaceOp="append")
    c.close_turn({"kind": "forked"})


def rich(session_id, version, seed, count=4):
    """Two or more turns with `count` features, perhaps as a fork or a subagent, and then a plain turn."""
    rng = random.Random(seed)
    c = Conversation(session_id, version)
    if rng.random() < 0.25:
        c.header |= {"parentSession": "parent", "origin": "subagent", "delegationDepth": 1}
        agent = {
            "agentProvider": ROUTE["provider"],
            "agentModel": ROUTE["model"],
            "toolFilter": {"deny": ["x"]},
        }
        c.add(
            "subagent/descriptor",
            {"version": 3, "mode": "continuable", "provider": "spawn", "label": "l"} | agent,
        )
    chosen = rng.sample(FEATURES, count)
    for half in (chosen[: count // 2], chosen[count // 2 :]):
        c.open_turn()
        for add in half:
            add(c)
        c.finish()
        if c.header.get("parentSession") is None and rng.random() < 0.2:
            (fork_inside_a_step if version > 3 and rng.random() < 0.5 else fork_here)(c)
    return c.turn([])
