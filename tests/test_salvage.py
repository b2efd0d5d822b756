"""Rescuing and exporting logs that cannot be repaired."""

import random

import pytest

from tests.support import faults, files, records
from tests.support.conversation import Conversation


def test_every_blocked_log_is_salvaged_with_all_that_survives(user):
    made = faults.build(faults.BLOCKED)
    paths = {one: user.write(conversation) for one, (conversation, _) in made.items()}
    user.run("salvage", *made, "--now", expect=0)
    for one, session in user.sessions().items():
        assert session["checks"] == [], one
        assert files.marks(files.rows_of(paths[one])) == files.marks(made[one][0].rows), one


@pytest.mark.parametrize("version", [0, 3, 4])
def test_whichever_frame_is_lost_the_rest_is_kept_in_order(user, version):
    kept = {}
    for lost in range(1, len(files.frames(Conversation("s", version).turn().turn().turn().rows)) - 1):
        rows = Conversation(f"s{lost}", version).turn().turn().turn().rows
        frames = files.frames(rows)
        frames[lost] = frames[lost][:20] + bytes([frames[lost][20] ^ 16]) + frames[lost][21:]
        path = files.write_log(user.home, rows, b"".join(frames))
        kept[path] = files.marks(rows[: lost * 4 - 3] + rows[lost * 4 + 1 :])
    user.run("salvage", *(path.parent.name for path in kept), "--now", expect=0)
    user.run("scan", expect=0)
    for path, marks in kept.items():
        assert [mark for mark in files.marks(files.rows_of(path)) if mark in marks] == marks


def test_good_frames_behind_a_torn_one_are_found(user):
    conversation = Conversation("s", 4).turn()
    head, count = files.frames(conversation.rows), len(conversation.rows)
    torn = files.frame([random.Random(1).randbytes(50_000).hex()])[:2000]
    path = user.write(conversation, b"".join([*head, torn, files.frame(conversation.turn().rows[count:])]))
    assert user.json("show", "s")["severity"] == "blocked"
    assert "2,000 bytes" in user.run("salvage", "s", "--now", expect=0).stdout
    assert files.rows_of(path) == conversation.rows


def test_a_dry_run_says_what_is_gone_and_points_to_a_checkpoint(user):
    conversation = Conversation("s", 4).turn().turn()
    user.write(conversation)
    checkpoint = user.json("checkpoint", "s")["checkpoints"][0]["id"]
    del conversation.rows[15:18]
    user.write(conversation)
    before = user.files()
    said = user.run("salvage", "s", "--dry-run", expect=0).stdout
    assert "3 events, seqs 14 to 16" in said and f"checkpoint {checkpoint}" in said
    assert user.files() == before


def test_of_two_real_branches_the_longer_stays_and_the_other_is_exported(user):
    conversation = Conversation("s", 4).turn()
    fork = conversation.seq, conversation.turns
    conversation.open_turn("KEEP-long").tools()
    conversation.finish()
    conversation.seq, conversation.turns = fork
    path = user.write(conversation.open_turn("KEEP-short").close_turn())
    assert "two writers" in user.json("show", "s")["obstacle"]
    user.run("salvage", "s", "--now", expect=0)
    assert b"KEEP-long" in files.text_of(path) and b"KEEP-short" not in files.text_of(path)
    assert "KEEP-short" in next((user.state / "exports").iterdir()).read_text()


def test_a_lost_header_is_rebuilt_from_the_cache_record(user):
    conversation = Conversation("s", 4).turn()
    path = user.write(conversation, b"junk" * 20 + b"".join(files.frames(conversation.rows)[1:]))
    records.write_record(user.home, "s", records.record())
    user.run("salvage", "s", "--now", expect=0)
    assert files.rows_of(path) == conversation.rows


def test_only_a_blocked_log_is_salvaged(user):
    user.write(faults.poisoned())
    before = user.files()
    assert "repair" in user.run("salvage", "victim", "--now", expect=4).stderr
    assert user.files() == before
