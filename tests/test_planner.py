"""What the planner mends, what it refuses, and how it proves that nothing is lost."""

import copy
import random
import re

import pytest

from dshwatch.repair.engine import planner, table
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.planner import check_in_memory, plan
from dshwatch.repair.lossless import call_ids
from dshwatch.repair.preservation import lost_messages
from tests.support import faults, features, files, mutants
from tests.support.conversation import FRESH, Conversation, text
from tests.support.planning import planned, rows_of, source


def _without_reply_text(c):
    reply = c.find("assistant/message", -1)
    del reply["data"]["message"]["content"][1]


def _swap_prompts(c):
    first, second = c.find("user/message"), c.find("user/message", 1)
    first["data"], second["data"] = second["data"], first["data"]


def _retell(c):
    result = c.find("tool/result")
    result.update(type="user/message", data=c.message("user", text("KEEP-out-9"), c.plugin("x")))


@pytest.mark.parametrize("version", [0, 4])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda c: c.rows.remove(c.find("user/message", 1)),
        lambda c: c.rows.remove(c.find("tool/result", 1)),
        lambda c: c.find("user/message")["data"].update(content=text("KEEP")),
        lambda c: c.find("assistant/message")["data"]["message"]["content"][2].update(arguments="{}"),
        lambda c: c.rows.remove(c.find("agent/inbox/spliced", -1)),
        _without_reply_text,
        _swap_prompts,
        _retell,
    ],
)
def test_the_preservation_check_sees_a_message_dropped_cut_moved_or_retold(version, spoil):
    before = Conversation("s", version).turn().turn()
    waiting = before.message("user", text("Later"), {"kind": "user"})
    before.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [waiting]})
    spoil(after := copy.deepcopy(before))
    (lost, *_) = lost_messages(source(before.rows), source(after.rows))
    assert "KEEP" not in lost and "Later" not in lost
    assert lost_messages(source(before.rows), source(before.rows)) == []


def test_the_preservation_check_sees_text_erased_from_a_stream():
    before = Conversation("s", 3).turn()
    _without_reply_text(before)
    after = copy.deepcopy(before)
    after.find("assistant/message", -1)["data"]["stream"] = []
    assert lost_messages(source(before.rows), source(after.rows)) == [
        f"text of a reply (line {len(before.rows) - 2})"
    ]


@pytest.mark.parametrize("version", faults.OLD)
def test_text_that_survives_only_in_a_stream_stays_in_the_log_and_out_of_the_reply(version):
    faults.text_survives_only_in_the_stream(conversation := Conversation("s", version).turn())
    rows = rows_of(planned(conversation).draft)
    assert {"type": "text", "text": "Only streamed"} in files.objects(rows)
    assert "Only streamed" not in repr([row for row in rows if "surfaceOp" in row])


def test_a_repair_that_would_lose_a_message_is_no_plan(monkeypatch):
    def careless(lines, case):
        for line in call_ids.relink(lines, case):
            if line.type == "user/message":
                line.edit_data("test")["content"] = text("Other words")
            yield line

    repair = table.Repair(careless, ("tool-call-id-empty",))
    monkeypatch.setattr(planner, "OF_ROWS", [repair])
    result = planned(faults.poisoned())
    assert result.draft is None and result.obstacle.startswith("mending it would lose a message")


def test_a_bug_in_a_repair_is_no_verdict(monkeypatch):
    repair = table.Repair(lambda lines, case: (line.row["absent"] for line in lines), ("tool-call-id-empty",))
    monkeypatch.setattr(planner, "OF_ROWS", [repair])
    with pytest.raises(KeyError):
        planned(faults.poisoned())


def test_no_malformed_rows_crash_a_repair_and_all_are_salvaged_with_plain_reasons():
    hints = Hints(cwd="/tmp", unlisted=True)
    for number in range(400):
        rng, (rows, what) = random.Random(number), mutants.mutant(7, number)
        version, at = rows[0]["version"], rng.randrange(len(rows))
        for row in filter(None, rng.choices(rows[at : at + 4], k=rng.randrange(5))):
            mutants.change_member(row, rng, rows[1:9])
        lines = source(rows)
        outcome = check_in_memory(lines, version)
        if obstacle := plan(lines, outcome, "s", hints=hints).obstacle:
            assert not re.search(r"seq|surface|frame|lossless|\w+[-/]\w+", obstacle), obstacle
            result = plan(lines, outcome, "s", hints=hints, salvage=True)
            assert result.draft and not check_in_memory(result.draft, version).faults, (number, what)


def _child_without_its_time():
    conversation = Conversation("s", 3).turn()
    conversation.header |= {"origin": "subagent", "parentSession": "p", "delegationDepth": 1}
    del conversation.header["createdAt"]
    return conversation


@pytest.mark.parametrize("salvage", [False, True])
def test_a_subagents_creation_time_is_never_guessed(salvage):
    child = _child_without_its_time()
    assert "parent session" in planned(child, salvage=salvage).obstacle
    assert rows_of(planned(child, salvage=salvage, hints=Hints(created_at=5)).draft)[0]["createdAt"] == 5
    assert planned(child, salvage=salvage, hints=Hints(unlisted=True)).draft


def _newer(before, payload):
    """A log of a later release, with a call that was never answered before or after what is new in it."""
    conversation = Conversation("s", 4).turn()
    for _ in range(before):
        faults.call_never_answered(conversation)
    row = conversation.add("workspace-root/change", payload(conversation))
    for _ in range(not before):
        faults.call_never_answered(conversation)
    return conversation.turn(), row


@pytest.mark.parametrize(
    ("before", "payload"), [(True, lambda c: {"cwd": "/x"}), (False, lambda c: {"at": c.seq - 1})]
)
def test_an_old_fault_in_a_newer_log_is_mended_around_what_is_unknown(before, payload):
    conversation, row = _newer(before, payload)
    (kept,) = [one for one in rows_of(planned(conversation).draft) if one["type"] == row["type"]]
    assert kept | {"seq": row["seq"]} == row


@pytest.mark.parametrize("salvage", [False, True])
def test_an_unknown_row_that_may_point_at_another_is_not_renumbered(salvage):
    result = planned(_newer(True, lambda c: {"at": c.seq - 1})[0], salvage=salvage)
    assert result.draft is None and "later release" in result.obstacle


def test_unknown_members_of_a_newer_log_survive_the_repair_of_their_row():
    conversation = Conversation("s", 4).turn()
    conversation.header |= {"isSeeded": True, "parentSession": "p", "origin": "side", "sandboxMode": "x"}
    conversation.add("session/end-seed", {"inherited": True})
    row = conversation.turn().find("user/message", -1)
    row["lane"] = "b"
    del row["data"]["id"]
    rows = rows_of(planned(conversation).draft)
    assert rows[0]["origin"] == "side" and "sandboxMode" not in rows[0]
    assert [one["data"]["id"][:9] for one in rows if one.get("lane") == "b"] == ["restored-"]


def test_a_compaction_of_the_system_prompt_keeps_hiding_the_rest():
    conversation = Conversation("s", 4).turn().open_turn()
    span = conversation.surface[:-1]
    features.compact(conversation, span)
    rows = rows_of(planned(conversation.finish()).draft)
    (summary,) = [row for row in rows if type(row.get("surfaceOp")) is dict]
    assert summary["surfaceOp"] == {"op": "replace", "startSeq": span[1], "endSeq": span[-1]}


def test_a_malformed_sandbox_mode_never_falls_back_to_a_laxer_one():
    conversation = Conversation("s", 3).turn()
    conversation.add("sandbox/mode", {"mode": "danger-full-access"})
    faults.unusable_sandbox_mode(conversation)
    assert rows_of(planned(conversation).draft)[-1]["data"] == {"mode": "read-only"}


@pytest.mark.parametrize(
    "fault",
    [
        faults.old_writer_finishes_behind_the_closers,
        faults.stray_output_between_rows,
        faults.plugin_note_takes_a_seq,
    ],
)
def test_no_repair_hides_a_hole(fault):
    conversation = Conversation("s", 4).turn()
    fault(conversation)
    faults.rows_missing(conversation)
    result = planned(conversation, salvage=True)
    assert "missing" in planned(conversation).obstacle and "2 events are missing" in result.losses[-1]
    assert files.marks(rows_of(result.draft)) == files.marks(conversation.rows) and not result.branches


def test_a_title_that_lost_its_seq_does_not_pass_for_a_missing_row():
    conversation = Conversation("s", 4).turn()
    conversation.seq -= 1
    conversation.add("session/title", {"title": "Mine", "messageSeqs": [], "source": {"kind": "user"}})
    conversation.seq += 1
    assert "missing" in planned(conversation.turn()).obstacle


def test_an_unreadable_last_line_may_have_been_a_row():
    conversation = Conversation("s", 4).turn()
    conversation.rows[-1] = b'{"type":"turn/e\n'
    assert "garbled" in planned(conversation).obstacle


def _words(rows):
    said = [row["data"].get("message", row["data"]) for row in rows if "surfaceOp" in row]
    return re.findall(r"(?:KEEP|SIDE)-[a-z]+-\d+", repr(said))


def _two_windows(version, seed):
    """Each writes some turns, and the file gets their appends in a random order."""
    rng, first = random.Random(seed), Conversation("s", version).turn()
    second, shared, appends = faults.second_window(first), first.rows[:], []
    second.add("session/end-seed", {})
    for writer, start in ((first, len(shared)), (second, 1)):
        for _ in range(rng.randint(1, 4)):
            writer.turn([FRESH] * rng.randrange(3))
        rows, own = writer.rows[start:], []
        ends = ("turn/end",) if seed % 2 else ("turn/end", "step/end", "user/message")
        for row in rows:
            own += [[]] if not own or own[-1][-1]["type"] in ends else []
            own[-1].append(row)
        appends.append(own)
    expected = [_words([*shared, *(row for append in own for row in append)]) for own in appends]
    first.rows = shared + appends[0].pop(0) + appends[1].pop(0)
    while any(appends):
        first.rows += rng.choice([own for own in appends if own]).pop(0)
    return first, expected


@pytest.mark.parametrize("version", [0, 4])
def test_two_windows_are_parted_into_two_whole_conversations(version):
    for seed in range(60):
        conversation, expected = _two_windows(version, seed)
        assert "two windows" in planned(conversation).obstacle
        result = planned(conversation, salvage=True)
        found = [_words(rows_of(one)) for one in (result.draft, *result.branches)]
        if result.losses:  # it says that it could not tell
            assert "which window" in result.losses[0] and set(found[0] + found[1]) == {
                *expected[0],
                *expected[1],
            }
        else:
            assert sorted(found) == sorted(expected), seed


def test_windows_that_take_turns_of_equal_length_are_not_mixed():
    first = Conversation("s", 4).turn()
    second, shared = faults.second_window(first), len(first.rows)
    merged = []
    for writer in (first, second, first, second, first):
        start = len(writer.rows)
        merged += writer.turn().rows[start:]
    expected = [_words(first.rows), _words(first.rows[:shared] + second.rows)]
    first.rows[shared:] = merged
    result = planned(first, salvage=True)
    assert [_words(rows_of(one)) for one in (result.draft, *result.branches)] == expected


def test_of_very_many_windows_only_a_few_become_sessions_and_the_rest_is_told():
    conversation = Conversation("s", 4).turn()
    for _ in range(20):
        faults.two_windows_each_add_a_turn(conversation)
    result = planned(conversation, salvage=True)
    assert len(result.branches) == 8 and "12 more windows" in result.losses[0]
    assert files.marks(rows_of(result.draft)) == files.marks(conversation.rows)


def test_a_sub_call_that_names_no_call_is_set_aside_by_a_repair():
    conversation = Conversation("s", 4).turn().open_turn()
    call = conversation.call(conversation.reply(call_ids=[FRESH])[0])
    ids = {"rootCallId": 0, "parentCallId": call["data"]["callId"], "subCallId": "sub"}
    conversation.add(
        "tool/ptc-dispatch", ids | {"name": "bash", "arguments": {}, "isError": False, "content": []}
    )
    conversation.result(call, "KEEP-out-2")
    found = planned(conversation.close_turn())
    assert not found.obstacle and _words(rows_of(found.draft)) == _words(conversation.rows)


def test_a_salvage_that_drops_text_does_not_say_that_nothing_is_gone():
    conversation = Conversation("s", 4).turn()
    conversation.find("user/message")["data"]["content"][0]["text"] = {"words": "of its own"}
    assert "would lose" in planned(conversation).obstacle
    assert planned(conversation, salvage=True).losses[0].startswith("only the backup keeps a message")


@pytest.mark.parametrize("version", faults.ALL)
def test_a_reply_without_content_gets_it_back_from_its_stream(version):
    conversation = Conversation("s", version).turn()
    whole = copy.deepcopy(conversation.rows)
    conversation.find("assistant/message", -1)["data"]["message"]["content"] = None
    assert rows_of(planned(conversation).draft) == whole
