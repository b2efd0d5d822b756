"""Backups, checkpoints, restore and undo."""

import json
import shutil
import sqlite3
import stat

import pytest

from tests.support import faults, files
from tests.support.conversation import Conversation


@pytest.fixture
def repaired(user):
    """The path of a repaired log, its bytes from before, and a function that adds a turn to it."""
    conversation = faults.poisoned()
    path = user.write(conversation)
    original = path.read_bytes()
    user.run("repair", "--all", "--now", expect=0)

    def carry_on():
        count = len(conversation.rows)
        files.append(path, files.frame(conversation.turn().rows[count:]))

    return path, original, carry_on


def test_restore_brings_back_the_exact_bytes_over_an_unreadable_log_and_backs_that_up(user, repaired):
    path, original, _ = repaired
    path.write_bytes(b"rubbish")
    user.run("restore", "victim", "--now", expect=0)
    assert path.read_bytes() == original
    user.run("undo", "--now", expect=0)
    assert path.read_bytes() == b"rubbish"


@pytest.mark.parametrize("words", [("restore", "victim"), ("undo",)])
@pytest.mark.parametrize("migrated", [False, True])
def test_going_back_refuses_to_discard_newer_turns_unless_forced(user, words, migrated):
    conversation = faults.poisoned(version=3)
    path = user.write(conversation)
    original, count = path.read_bytes(), len(conversation.rows)
    user.run("repair", "--all", "--now", expect=0)
    if migrated:
        user.write(Conversation("victim", 4).turn().turn().turn())
    else:
        files.append(path, files.frame(conversation.turn().rows[count:]))
    before = user.files()
    assert "newer turns" in user.run(*words, "--now", expect=4).stdout
    assert user.files() == before
    user.run(*words, "--force", "--now", expect=0)
    assert user.files() == {path: original}
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_a_deleted_conversation_is_listed_and_only_force_brings_it_back(user, repaired):
    path, original, _ = repaired
    shutil.rmtree(path.parent)
    assert [one["deleted"] for one in user.json("backups", "list")["backups"]] == [True]
    user.run("restore", "vic", "--now")
    assert not path.parent.exists()
    user.run("restore", "vic", "--force", "--now", expect=0)
    assert path.read_bytes() == original


def test_a_checkpoint_is_of_a_sound_log_made_once_and_compared(user, repaired):
    path, _, carry_on = repaired
    user.write(faults.holed("broken"))
    user.run("checkpoint", "broken", expect=4)
    (made,) = user.json("checkpoint", "--all")["checkpoints"]
    assert user.json("checkpoint", "victim")["checkpoints"] == [made]
    sound = path.read_bytes()
    assert "same content" in user.run("backups", "diff", made["id"]).stdout
    carry_on()
    assert (
        "the log is 13 events ahead" in user.run("backups", "diff", "victim", "--backup", made["id"]).stdout
    )
    user.run("restore", "victim", "--backup", made["id"], "--force", "--now", expect=0)
    assert path.read_bytes() == sound


def test_other_tools_backups_are_compared_but_never_restored_or_cleared(user, repaired):
    path = repaired[0]
    for folder in ("backup-sessions-2026/--tmp--/victim", "session-repair/backups/1"):
        (user.home / folder).mkdir(parents=True)
        shutil.copy(path, user.home / folder)
    foreign = [one["id"] for one in user.json("backups", "list")["backups"] if one["kind"] == "foreign"]
    assert user.run("backups", "diff", "victim").stdout.count("same content") == len(foreign) == 2
    before = user.files()
    user.run("restore", "victim", "--backup", foreign[0], expect=2)
    user.run("backups", "clear", "--yes", expect=0)
    assert user.files() == before


def test_clear_asks_first_and_spares_checkpoints_unless_named(user, repaired):
    checkpoint = user.json("checkpoint", "victim")["checkpoints"][0]["id"]

    def kinds():
        return [one["kind"] for one in user.json("backups", "list")["backups"]]

    user.run("backups", "clear", expect=2)
    assert kinds() == ["repair", "checkpoint"]
    user.run("backups", "clear", stdin=None, input="y\n", expect=0)
    assert kinds() == ["checkpoint"]
    user.run("backups", "clear", checkpoint, "--yes", expect=0)
    assert kinds() == []


def test_a_damaged_backup_is_reported_and_not_restored(user, repaired):
    next(user.state.glob("backups/*/*/session*")).write_bytes(b"x")
    before = user.files()
    assert "damaged" in user.run("restore", "victim", "--now", expect=4).stdout
    next(user.state.glob("backups/*/manifest.json")).write_bytes(b"{")
    assert "manifest cannot be read" in user.run("backups", "list").stderr
    assert user.files() == before


def test_backups_are_found_and_restored_when_both_databases_are_damaged(user, repaired):
    path, original, _ = repaired
    for name in ("jobs.db", "index.db"):
        (user.state / name).write_bytes(b"not a database" * 500)
    user.run("scan", expect=0)
    done = user.run("restore", "victim", "--now", expect=0)
    assert "queue is damaged" in done.stderr and "job 2" in done.stdout
    assert path.read_bytes() == original
    assert sqlite3.connect(user.state / "index.db").execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_state_is_private(user, repaired):
    assert stat.S_IMODE(user.state.stat().st_mode) == 0o700


def test_state_of_format_1_opens_and_a_later_format_is_left_alone(user):
    """The literal format, so that a change to it cannot go unnoticed."""
    path = user.write(faults.poisoned())
    user.run("scan")
    job = {
        "kind": "restore",
        "target": str(path.parent),
        "session": "victim",
        "source": "20270101-000000-abcdef",
    }
    with sqlite3.connect(user.state / "jobs.db") as db:
        db.executescript(
            "CREATE TABLE jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB, state TEXT, body BLOB);"
            "CREATE UNIQUE INDEX one_each ON jobs (key) WHERE state = 'pending';"
            "CREATE TABLE holds (target BLOB PRIMARY KEY, signature TEXT); PRAGMA user_version = 1"
        )
        db.execute(
            "INSERT INTO jobs VALUES (7, 'key', 'pending', ?)", (json.dumps(job | {"force": True}).encode(),)
        )
    folder = user.state / "backups" / job["source"]
    (folder / "0").mkdir(parents=True)
    (folder / "0" / path.name).write_bytes(b"abc")
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    saved = {"path": str(path), "stored": f"0/{path.name}", "sha256": digest, "size": 3, "mode": 384}
    stamped = {"version": 1, "time": "2027-01-01T00:00:00.000000+00:00", "session": "victim", "job": 6}
    (folder / "manifest.json").write_text(
        json.dumps(stamped | {"id": job["source"], "reason": "repair", "files": [saved]})
    )
    (user.state / "audit.jsonl").write_text(
        json.dumps(stamped | {"action": "repair", "outcome": "done", "message": "m"})
    )
    user.run("run-pending", expect=0)
    assert path.read_bytes() == b"abc"
    assert [record["job"] for record in user.json("audit")["records"]] == [6, 7]
    db.execute("PRAGMA user_version = 2")
    assert "newer dshwatch" in user.run("jobs", expect=4).stderr
