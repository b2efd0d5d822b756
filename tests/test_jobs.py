"""The queue, and the guards around running it."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import faults, files
from tests.support.user import COMMAND, wait_for

RUNTIME = "/opt/deepseek-harness-sdk-runtime-linux-x64"


@contextlib.contextmanager
def lookalike(words, **environment):
    """An idle process with this command line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(words, executable=shutil.which("tee"), env=environment, **pipes) as process:
        yield process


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


@pytest.mark.parametrize(
    "kind", ["runtime", "npm", "desktop", "default home", "relative home", "symlinked home"]
)
def test_nothing_is_written_while_a_harness_may_use_the_home(user, queued, kind):
    (user.root / ".dsh").symlink_to(user.home)
    words, environment = {
        "runtime": ([RUNTIME], {"DSH_HOME": str(user.home)}),
        "npm": (["node", str(user.root / "bin/dsh")], {"DSH_HOME": str(user.home)}),
        "desktop": (["/opt/DeepSeek Harness/DeepSeek Harness"], {"HOME": "/elsewhere"}),
        "default home": ([RUNTIME], {"HOME": str(user.root)}),
        "relative home": ([RUNTIME], {"DSH_HOME": os.path.relpath(user.home)}),
        "symlinked home": ([RUNTIME], {"DSH_HOME": str(user.root / ".dsh")}),
    }[kind]
    before = sorted(user.home.rglob("*")), user.files()
    with lookalike(words, **environment) as process:
        assert f"pid {process.pid}" in user.run("run-pending", expect=3).stderr
        assert user.json("status")["harness"]["running"]
        user.run("repair", "--all", "--now", expect=3)
    assert (sorted(user.home.rglob("*")), user.files()) == before
    assert len(user.json("jobs")["jobs"]) == 1


def test_another_homes_harness_and_a_zombie_do_not_count(user, queued):
    with (
        lookalike([RUNTIME], DSH_HOME=str(user.root / "other")),
        lookalike([RUNTIME], DSH_HOME=str(user.home)) as zombie,
    ):
        zombie.kill()
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        user.run("run-pending", expect=0)
    user.run("scan", expect=0)


@pytest.mark.skipif(os.getuid(), reason="only root can start another user's process")
def test_another_users_harness_does_not_count(user, queued):
    options = {"executable": shutil.which("cat"), "stdin": subprocess.PIPE, "user": 65534}
    with subprocess.Popen([RUNTIME], env={"DSH_HOME": str(user.home)}, **options):
        user.run("run-pending", expect=0)


def test_a_lock_on_any_other_session_counts(user, queued):
    lock = user.write(faults.holed("other")).with_name("session.lock")
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert str(lock) in user.run("run-pending", expect=3).stderr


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
    for number in range(20):
        user.write(faults.poisoned(f"s{number}"))
    user.run("repair", "--all", expect=0)
    runs = [
        subprocess.Popen([*COMMAND, "run-pending"], env=user.env, stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(user.json("backups", "list")["backups"]) == 20
    user.run("scan", expect=0)


@contextlib.contextmanager
def paused_run(user, at):
    """A `run-pending` that waits, when it is first about to open a file named `at`, until the block ends."""
    flag = user.root / "paused"
    script = f"""
import os, sys, time
from dshwatch.cli.main import main
def pause(event, args, seen=[]):
    if event == "open" and not seen and {at!r} in str(args[0]):
        seen.append(open({str(flag)!r}, "w"))
        while os.path.exists({str(flag)!r}): time.sleep(0.01)
sys.addaudithook(pause)
sys.exit(main(["run-pending"]))
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], env=user.env, stdout=subprocess.PIPE, text=True
    ) as run:
        wait_for(flag.exists)
        try:
            yield run
        finally:
            flag.unlink()
        run.said = run.communicate()[0]


@pytest.mark.parametrize("at", ["staging", ".partial-", "--tmp--/victim/.dshwatch.tmp"])
def test_a_log_that_changes_during_its_job_is_left_as_it_is(user, queued, at):
    with paused_run(user, at) as run:
        files.append(queued, files.frame([{"type": "plan/mode", "seq": 34, "time": 1, "data": {}}]))
        changed = queued.read_bytes()
    assert run.returncode == 4 and user.files() == {queued: changed}


@pytest.mark.parametrize("at", ["staging", ".partial-"])
def test_a_harness_that_starts_in_mid_run_delays_the_job(user, queued, at):
    before = user.files()
    with contextlib.ExitStack() as harness:
        with paused_run(user, at) as run:
            harness.enter_context(lookalike([RUNTIME], DSH_HOME=str(user.home)))
        assert run.returncode == 3 and user.files() == before
    user.run("run-pending", expect=0)
    user.run("scan", expect=0)
