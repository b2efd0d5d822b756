"""Damage a log, repair it, and check it again."""

import copy
import json
import random
import stat

import pytest
import zstandard
from msgspec import structs

from dshwatch.index import LOGS, Index
from dshwatch.logs.proof import lost_between
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform.files import stamp_of
from dshwatch.scan.entries import Entry
from tests.support import faults, files, records
from tests.support.conversation import Conversation
from tests.support.planning import mended


def test_every_repairable_fault_is_cleared_with_every_message_kept_and_only_once(user):
    made = faults.build(faults.REPAIRABLE | faults.BLOCKED)
    made = {one: entry for one, entry in made.items() if entry[0].version in (0, 4)}
    paths = {one: user.write(conversation) for one, (conversation, _) in made.items()}
    blocked, before = faults.build(faults.BLOCKED).keys(), user.files()
    user.run("repair", "--all", "--now", expect=0)
    found, after = user.sessions(), user.files()
    for one, (conversation, _) in made.items():
        if one in blocked:
            assert after[paths[one]] == before[paths[one]], one
        else:
            assert found[one]["checks"] == [], one
            assert files.marks(files.rows_of(paths[one])) == files.marks(conversation.rows), one
    user.run("repair", "--all", "--now", expect=0)
    assert user.files() == after
    user.run("undo", "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize("version", faults.ALL)
def test_parallel_results_go_to_the_calls_that_they_cite(version):
    conversation = Conversation("s", version)
    faults.empty_id_with_results_out_of_order(conversation)
    rows = mended(conversation)
    calls = {row["seq"]: row["data"]["callId"] for row in rows if row["type"] == "tool/call"}
    answers = {
        row["sourceEventSeqs"][0]: row["data"]["message"]["source"]["callId"]
        for row in rows
        if row["type"] == "tool/result"
    }
    assert answers == calls and len(set(calls.values())) == 2


def test_an_id_and_name_that_survive_in_the_first_fragment_are_used():
    conversation = Conversation("s", 0, pack=2).turn([""], name="")
    conversation.find("tool-call-chunks")["data"] |= {"id": "call_true", "name": "bash"}
    call = next(row["data"] for row in mended(conversation) if row["type"] == "tool/call")
    assert (call["callId"], call["name"]) == ("call_true", "bash")


def test_an_ambiguous_chain_says_why_and_is_refused(user):
    conversation = Conversation("s", 4)
    faults.one_result_for_two_calls_without_ids(conversation)
    user.write(conversation)
    assert "which call a tool result answers" in user.run("show", "s", expect=1).stdout
    user.run("repair", "s", expect=4)
    assert [record["outcome"] for record in user.json("audit")["records"]] == ["refused"]


@pytest.mark.parametrize("version", faults.ALL)
def test_a_message_before_the_system_prompt_moves_behind_it(version):
    conversation = Conversation("s", version)
    conversation.say("KEEP-imported")
    assert files.marks(mended(conversation.turn())) == files.marks(conversation.rows)


@pytest.mark.parametrize("version", faults.ALL)
def test_a_turn_that_a_plugin_rolled_back_with_an_empty_reply_stays_hidden(version):
    conversation = Conversation("s", version).turn().turn([])
    tombstone = copy.deepcopy(conversation.find("assistant/message", -1)["data"])
    tombstone["message"].update(id="tombstone", content=[])
    hiding = conversation.replacing(conversation.surface[-2:])
    seq = conversation.add("assistant/message", tombstone, **hiding)["seq"]
    note = next(row for row in mended(conversation.turn()) if row.get("seq") == seq)
    assert (note["type"], note["data"]["content"]) == ("user/message", [])
    assert note["surfaceOp"] == hiding["surfaceOp"]


def test_untouched_frames_and_the_mode_are_kept_even_if_a_frame_is_huge(user):
    conversation = Conversation("s", 4).turn()
    for number in range(12):
        conversation.say(random.Random(number).randbytes(250_000).hex())
    compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
    frames = [files.frame(conversation.rows[:1]), compress(b"".join(map(files.line, conversation.rows[1:])))]
    before = len(conversation.rows)
    frames += [files.frame([row]) for row in conversation.turn([""]).rows[before:]]
    path = user.write(conversation, b"".join(frames))
    path.chmod(0o640)
    user.run("repair", "s", "--now", expect=0)
    data = path.read_bytes()
    assert sum(frame not in data for frame in frames) == 3  # the reply, the call and the result
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda rows: files.frame(rows), id="one frame"),
        pytest.param(lambda rows: b"".join(files.frames(rows)) + bytes(5000), id="zeros"),
        pytest.param(
            lambda rows: b"".join(files.frames(rows)) + files.frame(rows[1:3])[:30] + bytes(5000),
            id="torn, then zeros",
        ),
        pytest.param(lambda rows: b"".join(files.frames(rows)) * 2, id="copied onto its own end"),
        pytest.param(
            lambda rows: b"".join(b"\x50\x2a\x4d\x18\x04\0\0\0size" + frame for frame in files.frames(rows)),
            id="skippable frames",
        ),
        pytest.param(lambda rows: b"".join(map(files.line, rows)), id="decompressed in place"),
        pytest.param(
            lambda rows: files.frame([b"\xef\xbb\xbf", *rows[:5], b"\r\n", *rows[5:]]),
            id="BOM and blank line",
        ),
        pytest.param(
            lambda rows: b"".join(files.frames([*rows[:-1], files.line(rows[-1])[:-1]])),
            id="no last line end",
        ),
        pytest.param(
            lambda rows: b"".join(files.frames([rows[0] | {"sandboxMode": "x"}, *rows[1:]])),
            id="retired field",
        ),
    ],
)
def test_framing_is_put_right_without_changing_a_row(user, spoil):
    conversation = Conversation("s", 4).turn()
    path = user.write(conversation, spoil(conversation.rows))
    user.run("repair", "--all", "--now", expect=0)
    assert files.rows_of(path) == conversation.rows
    user.run("scan", expect=0)


def test_a_plain_store_is_repaired_as_plain_text(user):
    path = user.write(conversation := faults.poisoned())
    path.unlink()
    (user.home / "cordis.patch.yml").write_text(
        "- id: session-persistence-jsonl\n  config:\n    compression: none\n"
    )
    (plain := path.with_suffix("")).write_bytes(b"".join(map(files.line, conversation.rows)))
    user.run("repair", "--all", "--now", expect=0)
    assert user.sessions()["victim"]["path"] == str(plain)
    assert files.marks(files.rows_of(plain)) == files.marks(conversation.rows)
    user.run("scan", expect=0)


def test_what_a_repair_removes_is_in_the_audit_record_and_a_dry_run_shows_it(user):
    conversation = Conversation("s", 0).turn()
    faults.plugin_event(conversation)
    faults.extra_members(conversation)
    user.write(conversation)
    before = user.files()
    assert "acme/usage" in user.run("repair", "s", "--dry-run", "--verbose", expect=0).stdout
    assert user.files() == before and user.json("jobs")["jobs"] == []
    user.run("repair", "s", "--now", expect=0)
    edits = user.json("audit", "s")["records"][0]["edits"]
    assert conversation.find("acme/usage") in [edit.get("removed") for edit in edits]
    assert {"path": "data.origin", "old": "default"} in [
        change for edit in edits for change in edit.get("changes", ())
    ]


def test_a_repair_does_not_trust_the_last_scan_of_a_log_that_has_rotted_since(user):
    conversation = faults.unanswered("s").turn()
    frames = files.frames(conversation.rows)
    path = user.write(conversation, b"".join(frames))
    user.run("repair", "s", expect=0)
    stamp = stamp_of(path)
    frames[-3] = frames[-3][:30] + bytes([frames[-3][30] ^ 1]) + frames[-3][31:]
    path.write_bytes(b"".join(frames))
    index = Index(user.state)
    entry = index.get(LOGS, str(path), Entry)
    assert entry.stamp == stamp
    index.put(LOGS, {str(path): structs.replace(entry, stamp=stamp_of(path))})  # rot changes no timestamp
    user.run("run-pending", expect=4)
    assert path.read_bytes() == b"".join(frames)


@pytest.mark.parametrize("turn", [0, 10, -1])
def test_a_message_lost_between_copied_frames_is_seen(tmp_path, turn):
    conversation = Conversation("s", 4)
    for _ in range(20):
        conversation.turn()
    path, seq = (
        str(files.write_log(tmp_path, conversation.rows)),
        conversation.find("tool/result", turn)["seq"],
    )
    written = tmp_path / "session.v4.jsonl.zstd"
    copied = write_log(
        (line for line in source_of(path, by_frame=True)() if line.seq != seq), path, written, True
    )
    assert copied.head + copied.tail > written.stat().st_size * 0.9
    assert lost_between(path, str(written), copied) == [f"a tool result (line {seq + 2})"]


def test_a_title_from_a_second_writer_is_kept_and_hides_no_hole(user):
    for name in ("whole", "holed"):
        conversation = Conversation(name, 4).turn()
        faults.renamed_by_a_second_writer(conversation)
        conversation.seq += name == "holed"
        user.write(conversation.turn())
    user.run("repair", "--all", "--now", expect=0)
    found = user.sessions()
    assert (found["whole"]["severity"], found["whole"]["title"]) == ("healthy", "Mine")
    assert found["holed"]["severity"] == "blocked"


def test_a_time_written_as_a_date_keeps_its_moment():
    conversation = Conversation("s", 3).turn()
    conversation.header["createdAt"] = conversation.find("turn/end")["time"] = "1970-01-01T08:00:02+08:00"
    rows = mended(conversation)
    assert rows[0]["createdAt"] == rows[-1]["time"] == 2000


def test_a_foreign_source_never_becomes_the_user():
    conversation = Conversation("s", 0).open_turn()
    conversation.say("Do it", {"kind": "hint", "plugin": "user"})
    sources = [
        row["data"]["source"] for row in mended(conversation.finish()) if row["type"] == "user/message"
    ]
    assert sources[-1] == {"kind": "plugin", "plugin": "user"}


def test_renumbering_takes_the_seqs_out_of_the_cache_record_in_the_same_undo(user):
    user.write(faults.unanswered())
    record = records.write_record(user.home, "victim", records.record())
    before = user.files()
    user.run("repair", "victim", "--now", expect=0)
    rows = json.loads(record.read_text())["record"]["rows"]
    assert rows["title"]["val"] == "A title" and {row["seq"] for row in rows.values()} == {-1}
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_what_only_a_migration_refuses_waits_for_a_newer_harness(user):
    conversation = Conversation("s", 0).turn([""])
    faults.stale_descriptor(conversation)
    path = user.write(conversation)
    user.run("repair", "--all", "--now", expect=0)
    session = user.json("show", "s")
    assert [check["code"] for check in session["checks"]] == ["stale-descriptor"] and session["awaitsUpgrade"]
    assert "will not survive an upgrade" in user.run("scan", expect=1).stdout
    assert user.json("repair", "--all")["jobs"] == []
    assert len(user.json("repair", "--all", "--for-upgrade", "--dry-run")["jobs"]) == 1
    user.write(Conversation("newer", 3).turn())
    user.run("repair", "--all", "--now", expect=0)
    assert files.rows_of(path)[-1]["data"]["version"] == 3
