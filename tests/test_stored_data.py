"""What users have stored keeps working: after an upgrade of dshwatch, and after a move of their home."""

import contextlib
import hashlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support import faults, files
from tests.support.conversation import Conversation
from tests.support.inside import Inside

FORMAT_1 = Path(__file__).parent / "stored/format-1"
"""A home, and its state as dshwatch wrote it in format 1, with the queue dumped as SQL.

It ran `checkpoint kept`, then as jobs 1 to 5 `repair repaired`, a repair of the store, `cache reclaim`,
`repair undone` and `undo`, and last queued `repair waiting`.
"""
FORMAT_2 = FORMAT_1.with_name("format-2")
"""Likewise by 0.2.0, which also has a mirror and losses, both in their format 1.

Beside its daemon, it ran `checkpoint kept` and, as job 2, `repair repaired`. Then `cut` was cut and `deleted`
deleted. Job 1, `repair waiting`, is still queued.
"""


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


def _unpack(user, stored, written_for):
    shutil.copytree(stored / "home", user.home, dirs_exist_ok=True)
    name = f"{written_for.name}-{hashlib.sha256(os.fsencode(written_for)).hexdigest()[:12]}"
    state = shutil.copytree(stored / "state", user.root / "state/dshwatch" / name)
    for path in (*state.rglob("*.json"), *state.glob("*.jsonl"), state / "jobs.sql"):
        path.write_text(path.read_text().replace("/tmp/fixture/home", str(written_for)))
    for dump in state.rglob("*.sql"):
        with contextlib.closing(sqlite3.connect(dump.with_suffix(".db"))) as db:
            db.executescript(dump.read_text())
    return state


@pytest.mark.parametrize("written_for", ["home", "before-a-move"])
def test_state_of_format_1_is_run_restored_and_undone(user, written_for):
    state = _unpack(user, FORMAT_1, user.root / written_for)
    stored = {path.name: path.read_bytes() for path in state.glob("quarantine/*/0/*")}
    kinds = [one["kind"] for one in user.json("backups", "list")["backups"]]
    assert kinds == ["checkpoint", "repair", "quarantine", "reclaim", "repair", "undo"]
    assert [record["job"] for record in user.json("audit")["records"]] == [None, 1, 2, 3, 4, 5]
    assert [job["id"] for job in user.json("repair", "waiting")["jobs"]] == [6]

    start = user.files()
    user.run("run-pending", expect=0)
    assert user.sessions()["waiting"]["severity"] == "healthy"
    kept = user.home / "sessions/--tmp--/kept/session.v4.jsonl.zstd"
    kept.write_bytes(b"")
    user.run("restore", "kept", "--now", expect=0)
    assert kept.read_bytes() == start[kept]

    undone = [user.json("undo", "--now", expect=0)["jobs"][0]["message"].split()[2] for _ in range(5)]
    assert undone == ["7", "6", "3", "2", "1"]
    assert kept.parent.with_name("stray.jsonl.zstd").read_bytes() == stored["stray.jsonl.zstd"]
    assert len((user.home / "storages/session_projcache/sessions/kept.json").read_bytes()) > 5000
    assert user.sessions()["repaired"]["severity"] == "repairable"
    assert list(state.parent.iterdir()) == [state]


@pytest.mark.parametrize("written_for", ["home", "before-a-move"])
def test_state_of_format_2_and_its_mirror_are_run_restored_and_undone(user, written_for):
    state = _unpack(user, FORMAT_2, user.root / written_for)
    mirrored = {name: next(state.glob(f"mirror/logs/{name}-*")).read_bytes() for name in ("cut", "deleted")}
    assert "events-lost" in [check["code"] for check in user.sessions()["cut"]["checks"]]
    assert [record["job"] for record in user.json("audit")["records"]] == [None, 2]
    assert [job["id"] for job in user.json("run-pending", expect=0)["jobs"]] == [1]

    user.run("restore", "--all", "--now", expect=0)
    sessions = user.sessions()
    assert {name: Path(sessions[name]["path"]).read_bytes() for name in mirrored} == mirrored
    assert [one["severity"] for one in sessions.values()] == ["healthy"] * 5

    repaired = (path := Path(sessions["repaired"]["path"])).read_bytes()
    shutil.rmtree(path.parent)
    user.run("restore", "repaired", "--now", expect=0)  # from two pieces
    assert path.read_bytes() == repaired
    user.run("undo", 2, "--now", expect=0)
    assert user.sessions()["repaired"]["severity"] == "repairable"


def _with_history(user):
    """Returns the bytes of a log from before its repair. Another repair waits."""
    original = user.write(faults.poisoned("a")).read_bytes()
    user.write(faults.poisoned("b"))
    user.run("repair", "a", "--now", expect=0)
    user.run("repair", "b", expect=0)
    return original


@pytest.mark.parametrize("how", ["renamed", "symlink", "another disk", "a new home in its place"])
def test_a_moved_home_keeps_its_backups_and_queue(user, how):
    original, old, new = _with_history(user), user.home, user.root / "elsewhere"
    names = sorted(path.relative_to(old) for path in old.rglob("*"))
    if how == "another disk":
        shutil.copytree(old, new)
        shutil.rmtree(old)
    else:
        old.rename(new)
    if how == "symlink":
        old.symlink_to(new)
    elif how == "a new home in its place":
        user.write(Conversation("fresh", 4).turn([]))
    user.run("--home", new, "undo", "--now", expect=0)
    assert (new / "sessions/--tmp--/a/session.v4.jsonl.zstd").read_bytes() == original
    assert sorted(path.relative_to(new) for path in new.rglob("*")) == names
    assert [job["state"] for job in user.json("--home", new, "run-pending")["jobs"]] == ["done"]
    if how == "a new home in its place":
        assert user.json("backups", "list")["backups"] == []


@pytest.mark.parametrize("what", ["a copy", "another home, once the first is deleted"])
def test_another_home_gets_state_of_its_own(user, what):
    _with_history(user)
    other = user.root / "other"
    if what == "a copy":
        shutil.copytree(user.home, other)
    else:
        shutil.rmtree(user.home)
        files.write_log(other, Conversation("a", 4).turn([]).rows)
    assert user.json("--home", other, "backups", "list")["backups"] == []
    assert user.json("--home", other, "jobs")["jobs"] == []
    assert len(user.json("backups", "list")["backups"]) == 1
