"""A kill, a full disk, an I/O error or a SIGTERM at every step of every kind of job."""

import errno
import itertools
import os
import re
import shutil
import sqlite3

import pytest

from dshwatch.errors import Terminated
from dshwatch.home.guard import Guard
from dshwatch.platform import children
from tests.support import faults, files, records
from tests.support.conversation import Conversation
from tests.support.inside import Inside, before_each_write

_VARYING = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}|(?<=scratch/)[0-9]+-[0-9a-f]+")


def _repair(user):
    user.write(faults.unanswered())
    records.write_record(user.home, "victim", records.record())
    return ["repair", "victim"]


def _salvage(user):
    user.write(faults.holed())
    return ["salvage", "victim"]


def _hide(user):
    conversation = Conversation("a", 4).turn([]).turn([])
    user.write(conversation)
    return ["hide", "a", conversation.asked]


def _after_a_repair(*words):
    def prepare(user):
        user.run(*_repair(user), "--now", expect=0)
        return list(words)

    return prepare


def _checkpointed(user):
    path = user.write(Conversation("a", 4).turn([]))
    records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", [])))
    user.run("checkpoint", "a", expect=0)
    return path


def _restore_as_new(user):
    _checkpointed(user)
    return ["restore", "a", "--as-new"]


def _restore_all(user):
    _checkpointed(user)
    shutil.rmtree(user.home / "sessions")
    return ["restore", "--all"]


def _reclaim(user):
    for name in ("a", "b"):
        user.write(Conversation(name, 4).turn([]))
    for name in ("a", "b", "gone"):
        records.write_record(user.home, name, records.record("word " * 2000))
    return ["cache", "reclaim"]


def _store(user):
    path = user.write(Conversation("a", 4).turn([]))
    shutil.copy(path, path.parent.parent / "copy.jsonl.zstd")
    path.parent.rename(path.parent.with_name("renamed"))
    records.write_workspaces(user.home, b"\xef\xbb\xbf" + records.workspaces([]))
    return ["repair", "--all"]


def _rebind(user):
    user.write(Conversation("a", 4).turn([]))
    records.write_record(user.home, "a", records.record())
    return ["rebind", "folder", "/tmp", user.root / "bin"]


KINDS = {
    "repair": _repair,
    "salvage": _salvage,
    "hide": _hide,
    "restore": _after_a_repair("restore", "victim"),
    "restore as new": _restore_as_new,
    "restore all": _restore_all,
    "undo": _after_a_repair("undo"),
    "reclaim": _reclaim,
    "store": _store,
    "rebind": _rebind,
}
MISHAPS = {
    "full disk": lambda: OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
    "I/O error": lambda: OSError(errno.EIO, os.strerror(errno.EIO)),
    "SIGTERM": Terminated,
}


def _read_disk(root):
    """Every file's bytes, and None for a folder. The index is a cache, and a lock holds nothing."""
    found = {}
    for top in ("home", "state"):
        for folder, _, names in os.walk(root / top):
            found[folder] = None
            for name in names:
                if not name.startswith("index.db") and not name.endswith("-shm"):
                    with open(path := f"{folder}/{name}", "rb") as file:
                        found[path] = file.read()
    return found


def _write_disk(root, disk):
    now = _read_disk(root)
    for path in sorted(now.keys() - disk.keys(), reverse=True):
        (os.rmdir if now[path] is None else os.remove)(path)
    for path, data in disk.items():
        if data is None:
            os.makedirs(path, exist_ok=True)
        elif data != now.get(path):
            with open(path, "wb") as file:
                file.write(data)


def _likeness(user, disk):
    """Equal for two disks that differ only in times and in random names."""
    home = str(user.home)
    shape = {
        _VARYING.sub("", path): data if path.startswith(home) else data and len(data)
        for path, data in disk.items()
        if not path.endswith(("audit.jsonl", ".db", "-wal"))
    }
    text = b"".join(data for path, data in disk.items() if path.endswith(("audit.jsonl", "jobs.db")))
    return frozenset(shape.items()), tuple(re.findall(rb'"(?:outcome|state)":"([a-z ]+)"', text))


def _connect_without_syncing(*args, connect=sqlite3.connect, **options):
    """No power fails here, and waiting for the disk would take most of the time."""
    database = connect(*args, **options)
    database.execute("PRAGMA synchronous = OFF")
    return database


def _leftovers(user):
    return [*user.root.rglob("*.tmp"), *user.root.rglob(".partial-*"), *user.root.rglob("scratch/*")]


class _Trial:
    def __init__(self, user, words):
        self.user, self.words = user, words
        (self.job,) = user.json(*words)["jobs"]
        self.old, self.start, self.kills, self.seen = user.files(), _read_disk(user.root), [], set()
        # A kill leaves the disk just as it is at that moment.
        with before_each_write(lambda target: self.kills.append(_read_disk(user.root))):
            user.run("run-pending", expect=0)
        self.new = user.files()
        assert self.new != self.old and len(self.kills) > 15

    def check_what_follows(self, where, killed):
        user, old, new = self.user, self.old, self.new
        for path, data in user.files().items():
            assert data in (old.get(path), new.get(path)) or (killed and path.name == ".dshwatch.tmp"), where
        user.run("run-pending", expect=0)
        if not killed and user.files() == old:  # the job failed, and the user asks again
            user.run(*self.words, "--now", expect=0)
        assert user.files() == new and not _leftovers(user), where
        last = max(one["id"] for one in user.json("jobs", "--all")["jobs"])
        user.run("undo", *[last] * (self.job["kind"] == "undo"), "--now", expect=0)
        assert user.files() == old, where

    def is_new(self, disk):
        likeness = _likeness(self.user, disk)
        return likeness not in self.seen and not self.seen.add(likeness)

    def strike(self, step, mishap):
        """Returns the exit code."""
        _write_disk(self.user.root, self.start)
        steps = itertools.count()

        def maybe_fail(target):
            if next(steps) == step:
                raise mishap()

        with before_each_write(maybe_fail):
            return self.user.run("run-pending").returncode


@pytest.mark.parametrize("kind", KINDS)
def test_the_next_run_finishes_the_work_and_leaves_nothing_behind(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(children, "is_running", lambda pid: False)  # the killed process had our own pid
    monkeypatch.setattr(sqlite3, "connect", _connect_without_syncing)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(Guard, "check", lambda guard: None)
    monkeypatch.setattr("uuid.uuid4", lambda: "new")
    user = Inside(tmp_path)
    trial = _Trial(user, KINDS[kind](user))
    for step, disk in enumerate(trial.kills):
        if trial.is_new(disk):
            _write_disk(user.root, disk)
            trial.check_what_follows(("kill", step), killed=True)
    trial.seen.clear()
    for step, (name, mishap) in itertools.product(range(len(trial.kills)), MISHAPS.items()):
        assert trial.strike(step, mishap) in ((0, 143) if mishap is Terminated else (0, 4)), (name, step)
        if trial.is_new(_read_disk(user.root)):
            trial.check_what_follows((name, step), killed=False)


def test_no_copy_of_a_log_is_left_after_a_sigterm_in_mid_swap(tmp_path):
    user = Inside(tmp_path)
    path = user.write(faults.poisoned())
    original = path.read_bytes()

    def stop(target):
        if isinstance(target, int) and path.with_name(".dshwatch.tmp").exists():
            raise Terminated

    with before_each_write(stop):
        user.run("repair", "victim", "--now", expect=143)
    assert user.files() == {path: original} and not _leftovers(user)
    user.run("run-pending", expect=0)
    assert files.marks(files.rows_of(path)) and path.read_bytes() != original
