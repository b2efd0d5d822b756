"""Files, locks and child processes. These run on Linux, and under Wine."""

import os
import subprocess
import sys
import threading

import pytest

from dshwatch import platform
from dshwatch.errors import HarnessRunningError
from dshwatch.home.activity import Activity
from dshwatch.home.guard import Guard
from dshwatch.home.layout import walk
from dshwatch.home.roots import find_roots
from dshwatch.platform import children, files, locks
from tests.support.user import wait_for

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}


def python(script, *arguments, **options):
    return children.start([sys.executable, "-c", script, *arguments], **PIPES | options)


def test_a_file_that_we_read_can_be_appended_to_renamed_and_deleted(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"one\r\n\x1a")
    with files.open_regular(path) as reading:
        with path.open("ab") as appending:
            appending.write(b"two")
        path.rename(tmp_path / "moved")
        (tmp_path / "moved").unlink()
        assert reading.read() == b"one\r\n\x1atwo"
    assert not os.listdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="log"):
        files.open_regular(path)


@pytest.mark.parametrize("change", [files.remove, lambda path: files.replace(path, b"new")])
def test_a_change_waits_for_a_scanner_to_let_go(tmp_path, change):
    path = tmp_path / "log"
    path.write_bytes(b"old")
    letting_go = threading.Timer(0.1, path.open("rb").close)
    letting_go.start()
    change(path)
    letting_go.join()
    assert [one.read_bytes() for one in tmp_path.iterdir()] == ([] if change is files.remove else [b"new"])


def test_a_read_only_file_is_replaced_and_a_folder_is_renamed(tmp_path):
    path = files.private_folder(tmp_path / "a/b") / "log"
    path.write_bytes(b"old")
    path.chmod(0o400)
    files.replace(path, b"new")
    files.swap(tmp_path / "a", tmp_path / "c")
    assert (tmp_path / "c/b/log").read_bytes() == b"new" and files.can_access(tmp_path / "c", write=True)


def test_a_tree_is_removed_though_a_file_in_it_is_read_only_and_held(tmp_path):
    path = files.private_folder(tmp_path / "a/b") / "log"
    path.write_bytes(b"old")
    path.chmod(0o400)
    letting_go = threading.Timer(0.1, path.open("rb").close)
    letting_go.start()
    for _ in range(2):
        files.remove_tree(tmp_path / "a")
    letting_go.join()
    assert not os.listdir(tmp_path)


def test_a_closed_pipe_is_told_from_other_errors():
    script = """
import errno, os, sys
from dshwatch.platform import terminal
assert not terminal.reader_left(OSError(errno.EINVAL, "a time before 1970"))
try:
    while True:
        print("more", flush=True)
except OSError as error:
    os._exit(7 if terminal.reader_left(error) else 1)
"""
    with python(script) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.wait() == 7


def test_a_stamp_tells_a_replaced_file_of_the_same_size_and_time(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"old")
    before = files.stamp_of(path)
    with files.open_regular(path) as file:
        assert files.Stamp.of(os.fstat(file.fileno())) == before
    files.replace(path, b"new")
    os.utime(path, ns=(before.modified, before.modified))
    assert files.stamp_of(path) != before


def test_a_path_of_over_260_characters_works(tmp_path):
    path = files.private_folder(tmp_path / ("~9879" * 50) / ("s" * 60)) / "session.v4.jsonl.zstd"
    files.replace(path, b"new")
    assert [folder.log for folder in walk(tmp_path).folders.values()] == [str(path)]
    assert files.hash_of(path) and files.free_bytes(path / "not/yet") > 0


def test_names_that_differ_in_case_are_the_same_only_where_the_disk_says_so(tmp_path):
    (tmp_path / "Work").mkdir()
    assert files.same_name(str(tmp_path / "Work"), str(tmp_path / "work")) == (tmp_path / "work").exists()


def test_a_lock_names_its_holder_and_ends_with_it(tmp_path):
    path = tmp_path / "daemon.lock"
    script = "import os, sys, pathlib; from dshwatch.platform import locks\n"
    script += "with locks.exclusive(pathlib.Path(sys.argv[1])): print(os.getpid(), flush=True); input()"
    assert locks.holder(path) is None
    with python(script, path) as other:
        assert int(other.stdout.readline()) == locks.holder(path)
        with pytest.raises(BlockingIOError), locks.exclusive(path):
            pass
        children.stop(other, grace=0)
    assert locks.holder(path) is None
    with locks.exclusive(path):
        assert locks.holder(path) == os.getpid()
    assert locks.holder(path) is None


def test_a_session_is_held_by_a_harness_or_by_us_and_never_by_both(tmp_path):
    folder = files.private_folder(tmp_path / "sessions/--Work--/Id")
    (folder / "session.v4.jsonl.zstd").touch()
    home = find_roots(tmp_path)

    def is_live():
        return Activity(home).is_live(walk(home.sessions).folders[str(folder)], None)

    with locks.as_harness(folder):
        assert is_live() and Activity(home).users(walk(home.sessions))
        with pytest.raises(HarnessRunningError):
            Guard(home).check()
        with pytest.raises(HarnessRunningError), Guard(home).holding([folder]):
            pass
    guard = Guard(home)
    with guard.holding([folder]):
        guard.check()
        assert is_live() is False
        with pytest.raises(BlockingIOError), locks.as_harness(folder):
            pass
    with locks.as_harness(folder):
        assert is_live()


def test_stopping_a_child_ends_what_it_started():
    script = "import subprocess, sys; sleeper = [sys.executable, '-c', 'import time; time.sleep(60)']\n"
    with python(script + "print(subprocess.Popen(sleeper).pid, flush=True); input()") as child:
        grandchild = int(child.stdout.readline())
        assert children.is_running(grandchild)
        children.stop(child)
    wait_for(lambda: not children.is_running(grandchild))


def test_any_text_can_be_printed_under_a_legacy_code_page():
    script = "from dshwatch.platform import terminal; terminal.prepare(); print('\\u4f1a\\u8bdd \\ud800')"
    with python(script, env=os.environ | {"PYTHONIOENCODING": "cp1252"}) as child:
        printed = child.stdout.read().decode().strip()
    assert printed == ("会话 \\ud800" if sys.platform == "win32" else "\\u4f1a\\u8bdd \\ud800")


@pytest.mark.skipif(sys.platform == "win32", reason="there is no sudo")
def test_what_root_made_in_a_users_state_is_given_back_but_no_link_is_followed(tmp_path, monkeypatch):
    state = files.private_folder(tmp_path / ".local/state/dshwatch/home")
    for path in (state / "jobs.db", tmp_path / "other", tmp_path / "hard"):
        path.touch()
    (state / "link").symlink_to(tmp_path)
    os.link(tmp_path / "hard", state / "hard")
    real_stat, given = os.stat, set()

    def as_after_sudo(path, **options):
        found = list(real_stat(path, **options))
        return os.stat_result([*found[:4], 1000 * (found[1] == real_stat(tmp_path).st_ino), *found[5:]])

    def chown(path, user, group, **options):
        given.add((real_stat(path, **options).st_ino, user))

    monkeypatch.setenv("HOME", str(tmp_path))
    for name, stand_in in (("stat", as_after_sudo), ("chown", chown), ("geteuid", lambda: 0)):
        monkeypatch.setattr(os, name, stand_in)
    platform.current.give_back(state.parent)
    assert given == {(path.stat().st_ino, 1000) for path in (state / "jobs.db", state, *state.parents[:3])}
