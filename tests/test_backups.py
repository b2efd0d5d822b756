"""Backups and checkpoints: making, listing, comparing and clearing them."""

import json
import shutil
import sqlite3
import stat

import pytest

from dshwatch.history import audit, backups, manifest
from tests.support import faults
from tests.support.conversation import Conversation
from tests.support.inside import Inside, grow


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


@pytest.fixture
def repaired(user):
    """The path of a repaired log, its bytes from before, and a function that adds a turn to it."""
    conversation = faults.poisoned()
    path = user.write(conversation)
    original = path.read_bytes()
    user.run("repair", "--all", "--now", expect=0)

    def carry_on():
        grow(conversation, path)

    return path, original, carry_on


def test_restore_brings_back_the_exact_bytes_over_an_unreadable_log_and_backs_that_up(user, repaired):
    path, original, _ = repaired
    path.write_bytes(b"rubbish")
    user.run("restore", "victim", "--now", expect=0)
    assert path.read_bytes() == original
    user.run("undo", "--now", expect=0)
    assert path.read_bytes() == b"rubbish"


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
    user.run("backups", "clear", input="y\n", expect=0)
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


def test_clear_older_than_spares_the_recent_and_what_a_pending_job_needs(user, monkeypatch):
    for name in ("old", "new"):
        user.write(faults.poisoned(name))
        user.run("repair", name, "--now", expect=0)
    path = min(user.state.glob("backups/*/manifest.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"time": "2020-01-01T00:00:00+00:00"}))
    user.run("restore", "old", expect=0)
    assert "pending job" in user.run("backups", "clear", "--older-than", "30d", "--yes", expect=4).stderr
    user.run("jobs", "cancel", "--all", expect=0)
    assert user.json("backups", "clear", "--older-than", "30d", "--yes")["deleted"] == [path.parent.name]
    assert [one["session"] for one in user.json("backups", "list")["backups"]] == ["new"]


def test_a_backup_whose_manifest_is_damaged_can_be_cleared_by_name(user, repaired):
    (path := next(user.state.glob("backups/*/manifest.json"))).write_bytes(b"{")
    user.run("backups", "clear", path.parent.name, "--yes", expect=0)
    assert not path.parent.exists()


def test_a_deleted_session_is_listed_and_compared(user, repaired):
    shutil.rmtree(repaired[0].parent)
    assert [one["deleted"] for one in user.json("backups", "list", "vic")["backups"]] == [True]
    (compared,) = user.json("backups", "diff", "vic")["comparisons"]
    assert (compared["logAhead"], compared["backupAhead"]) == (0, len(faults.poisoned().rows) - 1)


def test_stored_paths_do_not_name_the_home(user, repaired):
    for path in (
        *user.state.glob("backups/*/manifest.json"),
        audit.path_in(user.state),
        user.state / "jobs.db",
    ):
        assert str(user.home).encode() not in path.read_bytes()
    assert user.json("audit")["records"][0]["files"] == [str(repaired[0])]


def test_many_salvages_read_each_manifest_once(user, monkeypatch):
    for number in range(6):
        user.write(Conversation(f"sound-{number}", 4).turn([]))
        user.write(faults.holed(f"holed-{number}"))
    user.run("checkpoint", "--all", expect=0)
    reads, decode = [], manifest.decode
    monkeypatch.setattr(backups.manifest, "decode", lambda *args: reads.append(1) or decode(*args))
    user.run("salvage", *(f"holed-{number}" for number in range(6)), "--dry-run", expect=0)
    assert len(reads) == 6
