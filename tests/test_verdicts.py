"""What a scan says of healthy, unfinished and broken logs."""

import os

import pytest

from tests.support import faults, features, files
from tests.support.conversation import FRESH, Conversation, text


def codes(session):
    return [check["code"] for check in session["checks"]]


def test_every_event_type_of_every_format_is_healthy_and_the_scan_writes_nothing(user):
    for version in faults.ALL:
        for seed in range(4):
            user.write(features.rich(f"rich-{version}-{seed}", version, seed, len(features.FEATURES)))
    before = sorted(user.home.rglob("*")), user.files()
    assert {one["severity"] for one in user.sessions().values()} == {"healthy"}
    assert (sorted(user.home.rglob("*")), user.files()) == before
    user.run("scan", expect=0)


@pytest.mark.parametrize(
    ("registry", "severity"), [(faults.REPAIRABLE, "repairable"), (faults.BLOCKED, "blocked")]
)
def test_each_fault_has_its_code_and_no_flood_follows(user, registry, severity):
    made = faults.build(registry)
    for conversation, _ in made.values():
        user.write(conversation)
    found = user.sessions()
    got = {one: (found[one]["severity"], set(codes(found[one]))) for one in made}
    assert got == {one: (severity, {code}) for one, (_, code) in made.items()}
    user.run("scan", expect=1)


def test_independent_faults_are_all_reported_with_their_seqs_and_writer(user):
    conversation = Conversation("s", 0).turn()
    for inject in (faults.plugin_event, faults.rows_missing, faults.empty_ids, faults.turn_never_closed):
        inject(conversation)
    user.write(conversation.turn())
    checks = {check["code"]: check for check in user.json("show", "s")["checks"]}
    assert checks.keys() == {"v0-unknown-event-type", "seq-gap", "tool-call-id-empty", "turn-structure"}
    plugin = checks["v0-unknown-event-type"]
    assert (plugin["seqs"], plugin["writer"]) == ([conversation.find("acme/usage")["seq"]], "acme")
    assert "unknown historical event type" in plugin["harnessError"]


def test_packed_rows_are_counted_apart_from_events(user):
    conversation = Conversation("s", 0).turn()
    user.write(conversation)
    session = user.json("show", "s")
    packed = sum("seq0" in row for row in conversation.rows)
    assert (session["eventCount"], session["maxSeq"], session["packedRows"]) == (
        conversation.seq,
        conversation.seq - 1,
        packed,
    )


def test_what_is_unfinished_is_info_while_live_and_a_warning_after(user):
    fcntl = pytest.importorskip("fcntl")
    conversation = Conversation("s", 4).turn().open_turn()
    conversation.call(conversation.reply(call_ids=[FRESH])[0])
    path = user.write(conversation)
    files.append(path, files.frame([{"type": "plan/mode"}])[:-5])
    with path.with_name("session.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        live = user.json("show", "s")
    ended = user.json("show", "s")
    assert codes(live) == codes(ended) == ["turn-open", "step-open", "torn-tail"]
    assert (live["live"], live["severity"], ended["live"], ended["severity"]) == (
        True,
        "healthy",
        False,
        "warning",
    )


def test_only_the_highest_generation_counts_and_a_future_one_is_not_judged(user):
    user.write(faults.poisoned("migrated", 3))
    user.write(Conversation("migrated", 4).turn())
    user.write(faults.poisoned("future", 5))
    before = user.files()
    found = user.sessions()
    assert (found["migrated"]["severity"], found["migrated"]["format"]) == ("healthy", 4)
    assert (found["future"]["severity"], codes(found["future"])) == ("warning", ["format-too-new"])
    user.run("repair", "future", "--now", expect=4)
    assert user.files() == before


def test_spellings_from_before_the_first_release_are_healthy(user):
    conversation = Conversation("s", 0).turn()
    conversation.find("turn/start")["data"]["trigger"] = {"kind": "prompt"}
    conversation.find("turn/end")["data"]["reason"] = {"kind": "error", "step": 1, "message": "no"}
    asked = conversation.find("user/message")["data"]
    del asked["id"], asked["role"]
    conversation.add(
        "steering/message", {"turn": 1, "content": [], "source": {"kind": "user"}}, surfaceOp="append"
    )
    user.write(conversation)
    assert user.json("show", "s")["checks"] == []


def test_a_number_written_with_a_fraction_is_the_same_number(user):
    conversation = Conversation("s", 3).turn()
    conversation.find("step/start")["data"]["step"] = 1.0
    user.write(conversation)
    assert user.json("show", "s")["checks"] == []


def test_half_an_emoji_is_harmless_once_compacted_and_harmful_inside_arguments(user):
    compacted, escaped = Conversation("compacted", 4).open_turn("\ud83d"), Conversation("escaped", 4).turn()
    features.compact(compacted, compacted.surface[1:])
    user.write(compacted.finish())
    for holder in files.objects(escaped.rows):
        holder.update({"arguments": '{"text": "\\ud83d"}'} if "arguments" in holder else {})
    user.write(escaped)
    found = user.sessions()
    assert (codes(found["compacted"]), codes(found["escaped"])) == ([], ["lone-surrogate"])
    user.run("repair", "escaped", "--now", expect=0)
    assert user.json("show", "escaped")["checks"] == []


@pytest.mark.parametrize("version", faults.ALL)
def test_half_an_emoji_in_the_inbox_is_a_fault_only_while_it_is_pending(user, version):
    conversation = Conversation("s", version).turn()
    prompt = conversation.message("user", text("Next \ud83d"), {"kind": "user"})
    splice = {"target": "next-turn", "start": 0}
    conversation.add("agent/inbox/spliced", splice | {"inserted": [prompt]})
    path = user.write(conversation)
    assert codes(user.json("show", "s")) == ["lone-surrogate"]
    user.run("repair", "s", "--now", expect=0)
    assert files.rows_of(path)[-1]["data"]["inserted"][0]["content"] == text("Next \ufffd")
    conversation.add("agent/inbox/spliced", splice | {"removedCount": 1, "inserted": []})
    user.write(conversation)
    assert user.json("show", "s")["checks"] == []


def test_an_unknown_v4_event_is_a_warning_with_no_harness_to_ask_until_the_user_names_it(user):
    conversation = Conversation("s", 4).turn()
    conversation.add("acme/usage", {})
    path = user.write(conversation)
    session = user.json("show", "s")
    assert session["severity"] == "warning" and "no harness to ask" in session["checks"][0]["message"]
    assert session["validator"] == "UNAVAILABLE (no dsh on PATH)"
    user.run("repair", "s", "--now", expect=4)
    assert "ignorable" not in files.rows_of(path)[-1]
    user.run("repair", "s", "--ignorable", "acme/usage", "--now", expect=0)
    assert files.rows_of(path)[-1]["ignorable"] is True


def test_a_bare_value_among_blocks_is_a_fault_only_until_it_is_compacted(user):
    conversation = Conversation("s", 4).open_turn()
    conversation.tools()[0]["data"]["message"]["content"] = ["bare"]
    user.write(conversation)
    assert "payload-invalid" in codes(user.json("show", "s"))
    features.compact(conversation, conversation.surface[1:])
    conversation.finish()
    user.write(conversation)
    assert user.json("show", "s")["checks"] == []


def test_an_unsendable_prompt_is_a_fault_only_while_it_is_pending(user):
    conversation = Conversation("s", 4).turn()
    splice = {"target": "next-step", "start": 0, "inserted": []}
    message = conversation.message("user", [{"type": "image"}], {"kind": "user"})
    conversation.add("agent/inbox/spliced", splice | {"inserted": [message]})
    user.write(conversation)
    assert "content-unsendable" in codes(user.json("show", "s"))
    conversation.add("agent/inbox/spliced", splice | {"removedCount": 1, "outcome": "canceled"})
    user.write(conversation)
    assert user.json("show", "s")["checks"] == []


def test_a_bad_prompt_that_a_fork_inherited_does_not_put_the_fork_in_doubt(user):
    conversation = Conversation("s", 0).turn()
    prompt = conversation.message("user", text("Next \ud83d"), {"kind": "user"})
    conversation.add("agent/inbox/spliced", {"target": "next-step", "start": 0, "inserted": [prompt]})
    conversation.turn()
    conversation.header |= {"parentSession": "parent", "seedLength": conversation.seq}
    user.write(conversation)
    assert codes(user.json("show", "s")) == ["lone-surrogate"]


def test_lost_events_are_a_warning_but_an_append_that_was_taken_back_is_not(user):
    frames = files.frames(Conversation("s", 4).turn().turn().rows, batch=1)
    path = files.write_log(user.home, [Conversation("s", 4).header], b"".join(frames))
    user.sessions()
    path.write_bytes(b"".join(frames[:-1]))
    assert "events-lost" not in codes(user.json("show", "s"))
    path.write_bytes(b"".join(frames[:5]))
    assert "events-lost" in codes(user.json("show", "s"))
    os.utime(path)
    assert "events-lost" in codes(user.json("show", "s"))
    user.run("dismiss", "s", expect=0)
    assert "events-lost" not in codes(user.json("show", "s"))


def test_our_own_repair_loses_no_events(user):
    conversation = Conversation("s", 0).turn()
    for _ in range(20):
        faults.plugin_event(conversation)
    user.write(conversation)
    user.run("repair", "s", "--now", expect=0)
    assert user.json("show", "s")["checks"] == []
