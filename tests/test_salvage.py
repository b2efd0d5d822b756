"""Rescuing and exporting logs that cannot be repaired."""

import random

import pytest

from tests.support import faults, files, records
from tests.support.conversation import Conversation


def test_every_blocked_log_is_salvaged_with_all_that_survives(user):
    made = faults.build(faults.BLOCKED)
    paths = {one: user.write(conversation) for one, (conversation, _) in made.items()}
    user.run("salvage", *made, "--now", expect=0)
    found = user.sessions()
    assert all(session["checks"] == [] for session in found.values())
    for one in made:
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
    assert "part of the file" in user.run("salvage", "s", "--now", expect=0).stdout
    assert files.rows_of(path) == conversation.rows


def test_a_dry_run_says_what_is_gone(user):
    conversation = Conversation("s", 4).turn().turn()
    del conversation.rows[15:18]
    user.write(conversation)
    before = user.files()
    said = user.run("salvage", "s", "--dry-run", expect=0).stdout
    assert "3 events are missing" in said
    assert user.files() == before


def test_of_two_real_branches_the_longer_stays_and_the_other_becomes_a_session(user):
    conversation = Conversation("s", 4).turn()
    fork = conversation.seq, conversation.turns
    conversation.open_turn("KEEP-long").tools()
    conversation.finish()
    conversation.seq, conversation.turns = fork
    path = user.write(conversation.open_turn("KEEP-short").close_turn())
    assert "two windows" in user.json("show", "s")["obstacle"]
    user.run("salvage", "s", "--now", expect=0)
    assert b"KEEP-long" in files.text_of(path) and b"KEEP-short" not in files.text_of(path)
    (other,) = [session for name, session in user.sessions().items() if name != "s"]
    words = files.marks(files.rows_of(other["path"]))
    assert other["severity"] == "healthy" and words == [*files.marks(conversation.rows)[:4], "KEEP-short"]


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
