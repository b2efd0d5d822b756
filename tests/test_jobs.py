"""The queue, and running it."""

import json
import shutil
import sqlite3
import subprocess

import pytest

from dshwatch.home.processes import Process
from dshwatch.jobs.kinds import repair
from dshwatch.jobs.queue import Queue
from dshwatch.platform import locks
from dshwatch.settings import load_settings
from tests.support import faults, files
from tests.support.inside import Inside, before_each_write
from tests.support.user import COMMAND

HARNESS = Process(1, "dsh", 0, ())


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


@pytest.fixture
def queued(user):
    path = user.write(faults.poisoned())
    user.run("repair", "--all", expect=0)
    return path


def test_a_job_is_queued_once_and_can_be_cancelled(user, queued):
    user.run("repair", "vic", expect=0)
    (job,) = user.json("jobs")["jobs"]
    user.run("jobs", "cancel", job["id"], expect=0)
    user.run("jobs", "cancel", job["id"], expect=2)
    before = user.files()
    user.run("run-pending", expect=0)
    assert user.files() == before


def test_a_job_is_planned_afresh_for_a_log_that_has_grown(user):
    conversation = faults.poisoned()
    path, count = user.write(conversation), len(conversation.rows)
    user.run("repair", "--all", expect=0)
    files.append(path, files.frame(conversation.turn([""]).rows[count:]))
    user.run("run-pending", expect=0)
    user.run("scan", expect=0)
    assert files.marks(files.rows_of(path)) == files.marks(conversation.rows)


def test_one_failed_job_does_not_stop_the_rest_and_a_deleted_session_is_dropped(user):
    paths = [user.write(faults.poisoned(name)) for name in "abc"]
    user.run("repair", "--all", expect=0)
    user.write(faults.holed("a"))
    shutil.rmtree(paths[1].parent)
    assert [job["state"] for job in user.json("run-pending", expect=4)["jobs"]] == [
        "refused",
        "dropped",
        "done",
    ]
    assert [record["outcome"] for record in user.json("audit")["records"]] == ["refused", "dropped", "done"]
    assert not paths[1].parent.exists()


def test_two_runs_at_once_do_each_job_once(user):
    for number in range(10):
        user.write(faults.poisoned(f"s{number}"))
    user.run("repair", "--all", expect=0)
    runs = [
        subprocess.Popen([*COMMAND, "run-pending"], env=user.env, stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(user.json("backups", "list")["backups"]) == 10
    user.run("scan", expect=0)


def _once_at(place, action):
    """Do something when the run first writes to a path with `place` in it."""
    pending = [action]
    return before_each_write(lambda target: place in str(target) and pending and pending.pop()())


@pytest.mark.parametrize("at", ["scratch", ".partial-", "victim/.dshwatch.tmp"])
def test_a_log_that_changes_during_its_job_keeps_the_change(user, queued, at):
    added = files.frame([{"type": "plan/mode", "seq": 34, "time": 1, "data": {"active": True}}])
    with _once_at(at, lambda: files.append(queued, added)):
        user.run("run-pending")
    assert list(user.files()) == [queued] and files.rows_of(queued)[-1]["type"] == "plan/mode"


@pytest.mark.parametrize("at", ["scratch", ".partial-"])
def test_a_harness_that_starts_in_mid_run_delays_the_job(user, queued, at):
    before, user.harnesses = user.files(), []
    with _once_at(at, lambda: user.harnesses.append(HARNESS)):
        user.run("run-pending", expect=3)
    assert user.files() == before
    user.harnesses = []
    user.run("run-pending", expect=0)
    user.run("scan", expect=0)


def test_a_job_runs_under_the_roots_that_it_was_queued_for(user):
    twin = user.write(faults.poisoned())
    path = files.write_log(user.root / "disk", faults.poisoned().rows)
    original = path.read_bytes()
    user.run("--sessions", user.root / "disk/sessions", "repair", "victim", expect=0)
    for words in (["run-pending"], ["undo", "--now"]):
        before = path.read_bytes()
        with locks.as_harness(path.parent):
            user.run(*words, expect=3)
        assert path.read_bytes() == before
        user.run(*words, expect=0)
        assert path.read_bytes() != before and twin.read_bytes() == original
    assert path.read_bytes() == original
    user.run("restore", "victim", "--now", expect=2)


def test_jobs_stay_queued_while_their_home_is_away(user, queued):
    user.home.rename(user.root / "away")
    assert "stay queued" in user.run("run-pending", expect=2).stderr
    (user.root / "away").rename(user.home)
    assert [job["state"] for job in user.json("run-pending", expect=0)["jobs"]] == ["done"]


def test_a_job_of_an_unknown_kind_waits_and_leaves_the_rest_usable(user, queued):
    body = json.dumps({"kind": "teleport", "target": "store"}).encode()
    with sqlite3.connect(user.state / "jobs.db") as db:
        db.execute("INSERT INTO jobs VALUES (7, 'key', 'pending', ?)", (body,))
    assert "cannot read" in user.run("run-pending", expect=4).stderr
    user.run("scan", expect=0)
    assert [job["id"] for job in user.json("jobs")["jobs"]] == [7]
    user.run("jobs", "cancel", 7, expect=0)
    user.run("run-pending", expect=0)
    assert db.execute("SELECT body FROM jobs WHERE id = 7").fetchall() == [(body,)]
    db.execute("PRAGMA user_version = 99")
    assert "newer dshwatch" in user.run("jobs", expect=4).stderr
    db.close()


def test_a_bug_of_ours_is_a_failure_and_no_refusal(user, queued, monkeypatch):
    monkeypatch.setattr(repair, "prepare", lambda *args: {}["conversation text"])
    (job,) = user.json("run-pending", expect=4, check=False)["jobs"]
    assert job["state"] == "failed" and job["message"].startswith("dshwatch failed: KeyError")
    assert "conversation text" not in job["message"]


def test_a_run_that_nobody_watched_is_reported_once(user, queued, monkeypatch):
    user.write(faults.poisoned("watched"))
    user.run("repair", "watched", "--now", expect=0)
    user.run("run-pending", expect=0)
    monkeypatch.setattr("os.environ", user.env)
    queue = Queue(load_settings())
    assert [(job.session, job.state) for job in queue.take_unreported()] == [("victim", "done")]
    assert queue.take_unreported() == []
