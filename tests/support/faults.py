"""Faults that users have reported. Each adds whole turns to a conversation, so that they can be stacked."""

import copy
import json

from tests.support import features
from tests.support.conversation import FRESH, ROUTE, Conversation, text
from tests.support.files import line, objects

ALL, EARLY, OLD, LATE = (0, 1, 2, 3, 4), (0, 1, 2), (0, 1, 2, 3), (3, 4)
REPAIRABLE, BLOCKED = {}, {}
"""By name: the function, the formats that it occurs in, and the code that it must be reported under."""


def fault(code, versions=ALL, registry=REPAIRABLE):
    def register(function):
        registry[function.__name__.replace("_", "-")] = function, versions, code
        return function

    return register


def build(registry):
    """Each fault in each of its formats, between two healthy turns: (conversation, code) by session id."""
    made = {}
    for name, (inject, versions, code) in registry.items():
        for version in versions:
            conversation = Conversation(f"{name}-v{version}", version).turn()
            inject(conversation)
            made[conversation.header["id"]] = conversation.turn(), code
    return made


def poisoned(session_id="victim", version=4):
    return Conversation(session_id, version).turn().turn([""])


def unanswered(session_id="victim", version=4):
    conversation = Conversation(session_id, version).turn()
    call_never_answered(conversation)
    return conversation.turn()


def holed(session_id="victim", version=4):
    conversation = Conversation(session_id, version).turn()
    rows_missing(conversation)
    return conversation.turn()


def _new_objects(c, add):
    before = len(c.rows)
    add()
    return objects(c.rows[before:])


def _note(c, source, content=None):
    row = c.open_turn().say(content or c.unique("KEEP-note-"), source)
    c.finish()
    return row


@fault("tool-call-id-empty")
def empty_ids(c):
    c.turn(["", FRESH, ""])


@fault("tool-call-id-empty")
def null_and_missing_ids(c):
    for lose in (lambda holder, key: holder.update({key: None}), dict.pop):
        for holder in _new_objects(c, lambda: c.turn([""])):
            for key in [key for key in ("id", "callId", "toolCallId") if holder.get(key) == ""]:
                lose(holder, key)


@fault("tool-call-id-empty")
def empty_id_with_results_out_of_order(c):
    calls = [c.call(block) for block in c.open_turn().reply(call_ids=["", ""])]
    for call in reversed(calls):
        c.result(call)
    c.next_step()
    c.finish()


@fault("tool-call-id-empty")
def empty_id_approved_then_pruned(c):
    call = c.call(c.open_turn().reply(call_ids=[""])[0])
    c.add("approval/asked", {"id": "a", "toolName": "bash", "callId": ""})
    result = c.result(call)
    c.next_step()
    features.prune(c, result)
    c.finish()


@fault("tool-call-name-empty", OLD)
def empty_name(c):
    c.turn(name="")


@fault("tool-call-id-repeated")
def repeated_id(c):
    c.turn(["same", "same", "same"])


@fault("tool-call-unanswered")
def call_never_answered(c):
    c.call(c.open_turn().reply(call_ids=[FRESH, FRESH])[0])
    c.close_turn()


@fault("tool-call-unanswered")
def unanswered_call_then_compacted(c):
    c.call(c.open_turn().reply(call_ids=[FRESH])[0])
    c.next_step()
    features.compact(c, c.surface[-2:])
    c.finish()


@fault("tool-call-unanswered")
def result_in_a_later_step(c):
    call = c.call(c.open_turn().reply(call_ids=[FRESH])[0])
    c.next_step()
    c.result(call)
    c.finish()


@fault("tool-call-unanswered")
def reply_between_two_results(c):
    first, second = map(c.call, c.open_turn().reply(call_ids=[FRESH, FRESH]))
    c.result(first)
    c.reply("Meanwhile")  # without a mark, since the result will pass it
    c.result(second)
    c.close_turn()


@fault("tool-call-mismatch")
def crash_closer_then_the_real_result(c):
    call = c.call(c.open_turn().reply(call_ids=[FRESH])[0])
    _closer_of(c, call)
    c.result(call)
    c.next_step()
    c.finish()


@fault("payload-invalid", (0, 1))
def arguments_are_objects(c):
    for holder in _new_objects(c, c.turn):
        holder.update({"arguments": json.loads(holder["arguments"])} if "arguments" in holder else {})


@fault("sub-call-invalid")
def repeated_sub_call_id(c):
    for _ in range(2):
        features.sub_calls(c.open_turn(), "call_0")
        c.finish()


@fault("stream-mismatch", OLD)
def id_patched_but_not_in_the_stream(c):
    before = len(c.rows)
    c.turn(["old"])
    for row in c.rows[before:]:
        for holder in (
            [row["data"], *objects(row["data"].get("message"))] if "chunk" not in row["type"] else ()
        ):
            holder.update({key: "new" for key, value in holder.items() if value == "old"})


@fault("stale-descriptor", EARLY)
def stale_descriptor(c):
    c.add("subagent/descriptor", {"version": 2, "mode": "one-shot", "provider": "spawn"})


@fault("v0-unknown-payload-member", EARLY)
def extra_members(c):
    c.add("permission/preset", {"preset": "workspace-write", "origin": "default"})
    _note(c, c.plugin("memo", form="notice", summary="s", memory={"n": 1}))


@fault("retired-source-kind", (*EARLY, 4))
def source_kind_of_another_format(c):
    _note(c, {"kind": "instruction-hint"} if c.version < 4 else {"kind": "plugin", "plugin": "memo"})


@fault("incomplete-inserted", EARLY)
def inbox_message_incomplete(c):
    for holder in _new_objects(c, c.turn):
        for message in holder.get("inserted", ()):
            del message["id"], message["role"]


@fault("payload-invalid", EARLY)
def null_token_counts(c):
    for holder in _new_objects(c, c.turn):
        holder.get("usage", {}).update(cacheReadTokens=None, outputTokens=None)


@fault("payload-invalid", EARLY)
def token_counts_that_are_not_counts(c):
    for holder in _new_objects(c, c.turn):
        holder.get("usage", {}).update(inputTokens=-3, outputTokens="25")


@fault("payload-invalid")
def pending_message_of_bare_text(c):
    message = c.message("user", "Later", c.plugin("memo"))
    c.add("agent/inbox/spliced", {"target": "next-step", "start": 0, "inserted": [message]})


@fault("payload-invalid", EARLY)
def unknown_abort_cause(c):
    c.open_turn().close_turn({"kind": "aborted", "reason": {"kind": "timer"}})


@fault("payload-invalid")
def result_is_a_bare_string(c):
    message = c.open_turn().tools()[0]["data"]["message"]
    body = message if c.version > 3 else message["content"][0]
    body["content"] = body["content"][0]["text"]
    c.finish()


@fault("payload-invalid")
def result_is_a_nested_array(c):
    message = c.open_turn().tools()[0]["data"]["message"]
    body = message if c.version > 3 else message["content"][0]
    body["content"] = [body["content"], 7]
    c.finish()


@fault("payload-invalid")
def reply_without_source(c):
    del c.turn().find("assistant/message", -1)["data"]["message"]["source"]


@fault("payload-invalid")
def row_without_seq(c):
    c.rows.append({"type": "plan/mode", "time": c.time, "data": {"active": False}})


@fault("stray-bytes")
def header_written_again(c):
    c.rows.append(c.header)


@fault("chunk-citations", (0, 1))
def chunks_not_all_cited(c):
    c.turn([])
    c.find("assistant/message", -1)["sourceEventSeqs"] = [c.find("assistant/chunk", -1)["seq"]]


@fault("v0-unknown-event-type", EARLY)
def plugin_event(c):
    c.add("acme/usage", {"n": 3})


@fault("unknown-event-type", (3,))
def plugin_event_not_ignorable(c):
    c.add("acme/usage", {"n": 3})


@fault("message-incomplete")
def message_without_id(c):
    del _note(c, {"kind": "user"})["data"]["id"]


@fault("stream-invalid", (2, 3, 4))
def reply_without_stream(c):
    del c.turn().find("assistant/message", -1)["data"]["stream"]


@fault("stream-invalid", (2, 3))
def gaps_add_up_to_an_unsafe_time(c):
    next(one for one in _new_objects(c, c.turn) if one.get("dt"))["dt"][0] = 2**53 - 1


@fault("payload-invalid", (0, 1))
def packed_row_runs_past_the_last_safe_time(c):
    next(one for one in _new_objects(c, c.turn) if "time0" in one and one["data"]["dt"])["time0"] = 2**53 - 1


@fault("stream-invalid", (4,))
def failed_attempt_with_a_null_in_its_stream(c):
    c.open_turn().stream(list(c.fragments(text("Half a"))))
    c.find("assistant/attempt", -1)["data"]["stream"].append(None)
    c.finish()


@fault("stream-invalid", (4,))
def reply_without_usage_whose_stream_lacks_a_chunk(c):
    data = c.turn().find("assistant/message", -1)["data"]
    del data["usage"], data["stream"][-1]["chunk"]


@fault("lone-surrogate")
def half_an_emoji(c):
    c.open_turn(c.unique("KEEP-ask-") + " \ud83d").reply(c.unique("KEEP-say-") + " \ude00")
    c.close_turn()


@fault("turn-structure")
def turn_never_closed(c):
    c.open_turn().reply()


@fault("turn-structure")
def step_numbers_restart(c):
    c.open_turn().tools()
    c.add("step/end", c.here)
    c.steps = 0
    c.open_step()
    c.finish()


@fault("turn-structure")
def turn_number_repeats(c):
    c.turn()
    c.turns -= 1
    c.open_turn(c.unique("KEEP-again-")).finish()


@fault("turn-structure")
def reply_after_its_turn(c):
    c.open_turn().close_turn().reply()


@fault("title-invalid")
def title_cites_a_reply(c):
    c.add("session/title", {"title": "T", "messageSeqs": [c.surface[-1]], "source": {"kind": "fallback"}})


@fault("retry-invalid")
def retries_misnumbered(c):
    for holder in _new_objects(c, lambda: features.retries(c.open_turn())):
        holder.update({"retry": 3} if holder.get("retry") == 2 else {})
    c.finish()


@fault("compaction-invalid")
def compaction_never_closed(c):
    c.open_turn().add("compaction/start", {"compactionId": c.unique("compaction-"), "turn": c.turns})
    c.finish()


@fault("compaction-invalid")
def compaction_never_opened(c):
    c.open_turn("Hello").say("Again")
    features.compact(c, c.surface[-2:])
    c.find("compaction/start", -1).update(type="plan/mode", data={"active": False})
    c.finish()


@fault("compaction-invalid")
def compaction_ends_in_a_later_turn(c):
    names = {"compactionId": c.unique("compaction-"), "turn": None}
    c.add("compaction/start", names)
    c.turn().add("compaction/end", names)


@fault("compaction-invalid")
def compaction_lists_too_little(c):
    c.open_turn("Hello").say("Again")
    c.say("Once more")
    features.compact(c, c.surface[-3:])
    del c.find("compaction/summary", -1)["data"]["shadowedSeqs"][1]
    c.finish()


@fault("surface-invalid")
def pruned_result_with_a_new_id(c):
    features.prune(c, c.open_turn().tools()[0])
    c.find("tool/result", -1)["data"]["message"]["id"] = c.unique("pruned-")
    c.finish()


@fault("surface-invalid")
def reply_takes_the_place_of_another(c):
    c.open_turn().reply("Regretted")
    c.next_step()
    c.reply()
    regretted, c.surface[-2:] = c.surface[-2], c.surface[-1:]
    bounds = ("start", "end") if c.version < 3 else ("startSeq", "endSeq")
    c.find("assistant/message", -1)["surfaceOp"] = {"op": "replace", **dict.fromkeys(bounds, regretted)}
    c.close_turn()


@fault("inbox-invalid")
def inbox_emptied_twice(c):
    c.add("agent/inbox/spliced", {"target": "next-step", "start": 0, "removedCount": 1, "inserted": []})


def _closers(c):
    c.add("step/end", c.here)
    c.add("turn/end", {"turn": c.turns, "reason": {"kind": "interrupted"}})
    c.add("session/end-seed", {})


@fault("seq-gap")
def crash_closers_then_the_live_writer(c):
    seq = c.open_turn().seq
    _closers(c)
    c.seq = seq
    c.finish()


@fault("seq-gap")
def the_live_writer_then_crash_closers(c):
    seq = c.open_turn().seq
    c.tools([FRESH, FRESH])
    live, c.seq = c.seq, seq
    _closers(c)
    c.seq = live
    c.finish()


@fault("seq-gap")
def renamed_by_a_second_writer(c):
    c.add("session/end-seed", {})
    c.add("session/title", {"title": "Mine", "messageSeqs": [], "source": {"kind": "user"}})
    c.seq -= 2
    c.turn()


@fault("seq-gap")
def batch_written_twice(c):
    c.turn().rows.extend(copy.deepcopy(c.rows[-5:]))


def _closer_of(c, call):
    error = {"name": "ToolOutcomeUnknownError", "code": "TOOL_OUTCOME_UNKNOWN"}
    closer = c.result(call, "Unknown", error=error)
    closer["data"]["message"]["id"] = f"interrupted-tool-result-{call['data']['callId']}-{closer['seq']}"


@fault("seq-gap")
def old_writer_finishes_behind_the_closers(c):
    call = c.call(c.open_turn().reply(call_ids=[FRESH])[0])
    fork = c.seq
    _closer_of(c, call)
    c.close_turn({"kind": "interrupted"})
    after, c.seq, surface = c.seq, fork, c.surface[:]
    c.result(call)
    c.next_step()
    c.finish()
    c.seq, c.surface = after, surface
    c.add("session/end-seed", {})
    c.turn()


@fault("seq-gap")
def plugin_note_takes_a_seq(c):
    note = c.message("user", text("A profile."), c.plugin("memory"))
    c.add("agent/inbox/spliced", {"target": "next-step", "start": 0, "inserted": [note]})
    c.seq -= 1
    c.turn()


@fault("seq-gap")
def rows_written_out_of_order(c):
    c.open_turn().close_turn()
    c.rows[-2:] = reversed(c.rows[-2:])
    c.turn()


@fault("seq-gap")
def one_row_has_a_wrong_seq(c):
    c.turn().find("tool/call", -1)["seq"] = 1


@fault("seq-gap")
def first_row_has_a_wrong_seq(c):
    c.turn().rows[1]["seq"] = 2


@fault("seq-gap")
def title_has_a_seq_not_yet_reached(c):
    c.turn().add("session/title", {"title": "Mine", "messageSeqs": [], "source": {"kind": "user"}})[
        "seq"
    ] += 3
    c.turn()


@fault("row-unreadable")
def stray_output_between_rows(c):
    c.turn().rows.insert(-3, b"(node:42) Warning: something\n")


@fault("row-unreadable")
def line_end_missing(c):
    rows = c.turn().rows
    rows[-2:] = [line(rows[-2])[:-1] + line(rows[-1])]


@fault("stray-bytes")
def blank_lines(c):
    c.rows += [b"\n"] * 10


@fault("payload-invalid")
def turn_ends_with_a_null_reason(c):
    c.turn().find("turn/end", -1)["data"]["reason"] = None


@fault("payload-invalid")
def prompt_survives_only_in_the_inbox(c):
    c.open_turn("Hello").find("user/message", -1)["data"]["content"] = None
    c.finish()


@fault("payload-invalid")
def reply_survives_only_in_its_stream(c):
    c.open_turn().reply("Only streamed")
    c.find("assistant/message", -1)["data"]["message"]["content"] = None
    c.close_turn()


@fault("stream-mismatch", OLD)
def text_survives_only_in_the_stream(c):
    c.open_turn().reply("Only streamed")
    del c.find("assistant/message", -1)["data"]["message"]["content"][1]
    c.close_turn()


@fault("compaction-invalid", LATE)
def failed_compaction_names_the_system_prompt(c):
    names, seqs = {"compactionId": c.unique("compaction-")}, c.surface[:2]
    span = {
        "shadowedRange": {"start": seqs[0], "end": seqs[-1]},
        "shadowedSeqs": seqs,
        "shadowedTokenCount": 9,
    }
    c.add("compaction/start", names | {"turn": None})
    c.add("compaction/summary", names | span | ROUTE | {"summary": text("So far")})
    c.add("compaction/end", names | {"turn": None, "error": "the replacement was refused"})


@fault("tool-call-mismatch")
def call_that_no_reply_made(c):
    c.open_turn().result(c.call({"id": c.unique("call_"), "name": "bash", "arguments": "{}"}))
    c.next_step()
    c.finish()


@fault("setting-invalid", (3,))
def unusable_sandbox_mode(c):
    c.add("sandbox/mode", {"mode": 7})


def second_window(c):
    """Another writer with the same past, whose words and ids are its own."""
    other = copy.copy(c)
    other.rows, other.surface, other.serial = c.rows[:1], c.surface[:], c.serial + 1_000_000
    return other


@fault("seq-gap", registry=BLOCKED)
def two_windows_each_add_a_turn(c):
    other = second_window(c).open_turn(c.unique("SIDE-ask-")).close_turn()
    c.rows += other.rows[1:]
    c.turn()


@fault("seq-gap", registry=BLOCKED)
def rows_missing(c):
    before = len(c.rows)
    c.turn()
    del c.rows[before + 2 : before + 4]


@fault("row-unreadable", registry=BLOCKED)
def garbled_line(c):
    before = len(c.rows)
    c.rows[c.rows.index(c.turn().find("tool/call", -1), before)] = b'{"type":"tool/call","se\n'


@fault("tool-call-id-empty", registry=BLOCKED)
def one_result_for_two_calls_without_ids(c):
    calls = [c.call(block) for block in c.open_turn().reply(call_ids=["", ""])]
    del c.result(calls[1])["sourceEventSeqs"]
    c.close_turn()


@fault("compaction-splits-call", registry=BLOCKED)
def compaction_takes_the_call_but_not_its_result(c):
    c.open_turn("Hello").reply("Calling", ["split"])
    c.result(c.call(c.find("assistant/message", -1)["data"]["message"]["content"][-1]))
    c.next_step()
    features.compact(c, c.surface[-3:-1])
    c.finish()


@fault("attachment-missing", registry=BLOCKED)
def image_gone(c):
    image = {
        "attachmentId": "sha256:" + "a" * 64,
        "mediaType": "image/png",
        "bytes": 1,
        "width": 1,
        "height": 1,
    }
    _note(c, None, [*text("KEEP-look"), {"type": "image", "attachment": image}])


@fault("v0-unknown-event-type", EARLY, BLOCKED)
def plugin_event_on_the_surface(c):
    c.add("acme/note", {"content": text("KEEP-plugin")}, surfaceOp="append")
