"""A kill, a full disk or an I/O error at every step of every kind of job."""

import errno
import importlib
import itertools
import os
import shutil
import sys

import pytest

from dshwatch.cli.main import main
from dshwatch.formats.rows import format_of
from tests.support import faults, records
from tests.support.conversation import Conversation

KILLED, UNDISTURBED = 99, 98
importlib.import_module("dshwatch.jobs.executor")  # once here, not in each of the forked runs
importlib.import_module("dshwatch.cli.jobs")
for version in faults.ALL:
    format_of(version)


def _run(user, words, step=None, mishap=None):
    """Run a command in a fork, in which the `step`th write to the disk meets with `mishap`."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code, steps, struck = 97, itertools.count(), []

    def strike():
        if next(steps) == step:
            struck.append(step)
            if not mishap:
                os._exit(KILLED)
            raise OSError(mishap, os.strerror(mishap))

    def audited(event, args):
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"):
            strike()

    try:
        os.environ.update(user.env)
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (this process is about to end)
        os.fsync = lambda descriptor: strike()
        sys.addaudithook(audited)
        code = main(words)
        code = code if struck or step is None else UNDISTURBED
    finally:
        os._exit(code)


def _repair(user):
    user.write(faults.unanswered())
    records.write_record(user.home, "victim", records.record())
    return ["repair", "victim"]


def _salvage(user):
    user.write(faults.holed())
    return ["salvage", "victim"]


def _after_a_repair(*words):
    def prepare(user):
        user.run(*_repair(user), "--now", expect=0)
        return list(words)

    return prepare


def _reclaim(user):
    for name in ("a", "b"):
        user.write(Conversation(name, 4).turn())
    for name in ("a", "b", "gone"):
        records.write_record(user.home, name, records.record("word " * 2000))
    return ["cache", "reclaim"]


def _store(user):
    path = user.write(Conversation("a", 4).turn())
    shutil.copy(path, path.parent.parent / "copy.jsonl.zstd")
    path.parent.rename(path.parent.with_name("renamed"))
    records.write_workspaces(user.home, b"\xef\xbb\xbf" + records.workspaces([]))
    return ["repair", "--all"]


KINDS = {
    "repair": _repair,
    "salvage": _salvage,
    "restore": _after_a_repair("restore", "victim"),
    "undo": _after_a_repair("undo"),
    "reclaim": _reclaim,
    "store": _store,
}


@pytest.mark.parametrize("mishap", [None, errno.ENOSPC, errno.EIO], ids=["kill", "full disk", "I/O error"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_next_run_finishes_the_work_and_leaves_nothing_behind(user, tmp_path_factory, kind, mishap):
    words = KINDS[kind](user)
    assert _run(user, words) == 0
    snapshot, old = tmp_path_factory.mktemp("snapshot") / "root", user.files()
    shutil.copytree(user.root, snapshot)
    assert _run(user, ["run-pending"]) == 0
    new = user.files()
    assert new != old
    for step in itertools.count():
        shutil.rmtree(user.root)
        shutil.copytree(snapshot, user.root)
        code = _run(user, ["run-pending"], step, mishap)
        if code == UNDISTURBED:
            break
        assert code in ((0, 4) if mishap else (KILLED,)), step
        for path, data in user.files().items():
            assert data in (old.get(path), new.get(path)) or path.name == ".dshwatch.tmp", (step, path)
        assert _run(user, ["run-pending"]) == 0, step
        if mishap and user.files() == old:  # the job failed, and the user asks again
            assert _run(user, [*words, "--now"]) == 0, step
        assert user.files() == new, step
        assert not [*user.root.rglob("*.tmp"), *user.root.rglob(".partial-*"), *user.root.rglob("staging")], (
            step
        )
        assert _run(user, ["undo", "--now"]) == 0, step
        assert user.files() == old, step
    assert step > 15
