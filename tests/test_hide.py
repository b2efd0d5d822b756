"""Taking messages out of the model's sight, and making a log a session of its own."""

import pytest

from dshwatch.errors import RefusedError, UsageError
from dshwatch.repair.edits.as_new import as_new
from dshwatch.repair.edits.hide import hiding
from dshwatch.repair.edits.messages import Messages, previews
from tests.support import faults, features, files, harness
from tests.support.conversation import FRESH, Conversation, text
from tests.support.planning import planned, rows_of, source

SCENES = []
"""Each goes on from a first turn, and returns what to choose. No word with REFUSED may stay in sight."""


def scene(function):
    SCENES.append(function)
    return function


def _queue(c, words):
    message = c.message("user", text(words), {"kind": "user"})
    return c.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [message]})


@scene
def prompt(c):
    seq = c.open_turn("REFUSED").asked
    c.finish()
    return [seq], None


@scene
def one_result_of_several(c):
    first, second = map(c.call, c.open_turn().reply(call_ids=[FRESH, FRESH]))
    seq = c.result(first, "REFUSED", meta={"exit": 1}, error={"name": "Error", "code": "FAILED"})["seq"]
    c.result(second)
    c.close_turn().turn()
    return [seq], None


@scene
def reply_with_calls_and_a_message_among_their_results(c):
    first, second = map(c.call, c.open_turn().reply("REFUSED", [FRESH, FRESH]))
    seq = c.surface[-1]
    c.result(first, "One")
    c.say("KEEP-between")
    c.result(second, "Two")
    c.close_turn()
    return [seq], None


@scene
def reply_whose_calls_are_still_open(c):
    c.call(c.open_turn().reply("REFUSED", [FRESH, FRESH])[0])
    return [c.surface[-1]], None


@scene
def result_in_a_turn_and_a_compaction_left_open(c):
    first, _ = map(c.call, c.open_turn().reply(call_ids=[FRESH, FRESH]))
    seq = c.result(first, "REFUSED")["seq"]
    c.add("compaction/start", {"compactionId": "open", "turn": c.turns})
    return [seq], None


@scene
def pruned_result_by_its_first_number(c):
    result = c.result(c.call(c.open_turn().reply(call_ids=[FRESH])[0]), "Long")
    c.next_step()
    features.prune(c, result)
    files.objects(c.rows[-1]["data"]["message"]["content"])[-1]["text"] = "REFUSED"
    c.finish()
    return [result["seq"]], None


@scene
def prompt_still_in_the_inbox(c):
    return [_queue(c, "REFUSED")["seq"]], None


@scene
def inherited_by_a_fork(c):
    seq = c.open_turn("REFUSED").asked
    features.fork_here(c.finish())
    c.turn()
    return [seq], None


@scene
def turns_with_a_compaction_a_waiting_prompt_and_an_open_call(c):
    c.open_turn("REFUSED").say("More")
    features.compact(c, c.surface[-2:])
    c.find("user/message", -1)["data"]["content"] = text("REFUSED, in short")
    c.reply("Fine")
    c.close_turn().open_turn("Again").reply("REFUSED", [FRESH])
    _queue(c, "REFUSED")
    return [], 2


def _hidden(conversation, seqs, from_turn=None):
    messages = Messages(source(conversation.rows))
    return rows_of(planned(conversation, edit=hiding(messages, messages.choose(seqs, from_turn))).draft)


@pytest.mark.harness
@pytest.mark.parametrize("release", harness.WRITES.values())
def test_hidden_and_renamed_sessions_continue_in_the_newest_harness_and_the_one_that_wrote_them(
    tmp_path, release
):
    expected = {}
    for version in [one for one in faults.ALL if release in (harness.LATEST, harness.WRITES.get(one))]:
        for make in SCENES:
            conversation = Conversation(f"{make.__name__}-v{version}", version).turn()
            rows = _hidden(conversation, *make(conversation))
            assert rows[: len(conversation.rows)] == conversation.rows
            files.write_log(tmp_path, rows)
            expected[rows[0]["id"]] = files.marks(conversation.rows)
        for kind in ("plain", "fork", "subagent", "forked-subagent"):
            conversation = Conversation("old", version)
            if "subagent" in kind:
                conversation.header |= {"parentSession": "parent", "origin": "subagent", "delegationDepth": 1}
                conversation.add(
                    "subagent/descriptor", {"version": 3, "mode": "one-shot", "provider": "spawn"}
                )
            conversation.turn()
            if "fork" in kind:
                features.fork_here(conversation)
            features.settings_and_records(conversation.open_turn())
            rows = rows_of(as_new(source(conversation.finish().rows), f"{kind}-v{version}", " (copy)"))
            assert "origin" not in rows[0] and rows[-1]["data"]["title"] == "A title (copy)"
            files.write_log(tmp_path, rows)
            expected[rows[0]["id"]] = files.marks(conversation.rows)
    verdicts = harness.judge(tmp_path, expected, release)[1]
    assert {one: verdict.get("error") or verdict["marks"] for one, verdict in verdicts.items()} == expected


def test_what_cannot_be_hidden_is_refused_with_the_reason():
    conversation = Conversation("s", 4).turn().open_turn()
    compacted = conversation.surface[1]
    features.compact(conversation, conversation.surface[1:-1])
    messages = Messages(source(conversation.finish().rows))
    with pytest.raises(RefusedError, match="system prompt"):
        messages.choose([conversation.surface[0]], None)
    with pytest.raises(RefusedError, match=f"summary .* message {conversation.surface[1]}"):
        messages.choose([compacted], None)
    with pytest.raises(UsageError, match="no message with the number 0, 999"):
        messages.choose([0, 999], None)
    with pytest.raises(UsageError, match="its last is 2"):
        messages.choose([], 3)
    assert [one.kind for one in messages.choose([], 2)] == ["prompt", "reply"]
    assert [one.kind for one in messages.choose([], 1)] == ["summary", "prompt", "reply"]


def test_what_is_hidden_is_not_hidden_again():
    for make in SCENES:
        conversation = Conversation("s", 4).turn()
        choice = make(conversation)
        assert Messages(source(_hidden(conversation, *choice))).choose(*choice) == [], make.__name__


def test_a_preview_is_one_safe_line():
    conversation = Conversation("s", 4).turn().open_turn("two\nlines \x1b[2J")
    (message,) = previews(source(conversation.rows), [conversation.asked, 0])
    assert str(message) == f"{conversation.asked} (prompt, turn 2): two lines \\x1b[2J"


def _in_sight(path):
    messages = Messages(source(files.rows_of(path)))
    return [messages.current(seq).excerpt for seq in messages.surface]


def test_a_queued_hide_finds_its_messages_after_a_repair_and_spares_later_turns(user):
    conversation = faults.unanswered("s")
    conversation.open_turn("Regretted").finish()
    path = user.write(conversation)
    before = user.files()
    assert "repair it first" in user.run("hide", "s", conversation.asked, "--dry-run", expect=4).stdout
    user.run("repair", "s", expect=0)
    user.run("hide", "s", "--from-turn", conversation.turns, expect=0)
    known = len(conversation.rows)
    files.append(path, files.frame(conversation.open_turn("Since").finish().rows[known:]))
    before[path] = path.read_bytes()
    said = user.run("run-pending", expect=0).stdout
    *_, last_kept, note, since, _ = _in_sight(path)
    assert "KEEP-say" in last_kept and "took 2 messages" in note and since == "Since"
    assert b"Regretted" in files.text_of(path) and "Regretted" not in said
    user.run("undo", "--now", expect=0)
    assert user.files() == before
