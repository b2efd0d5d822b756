"""The macOS module as far as it runs on Linux, with stand-ins for launchctl and the notifiers."""

import errno
import fcntl
import json
import os
import plistlib
import queue
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dshwatch import platform
from dshwatch.cli.main import main
from dshwatch.errors import HarnessRunningError
from dshwatch.home.activity import Activity
from dshwatch.home.guard import Guard
from dshwatch.home.layout import walk
from dshwatch.platform import children, files, folders, locks
from dshwatch.platform.darwin import F_FULLFSYNC, Darwin
from dshwatch.settings import load_settings
from tests.support import faults
from tests.support.standins import RUNTIME
from tests.support.user import wait_for

TEXT = '-e "] & (do shell script "x") <b>会话\\'


@pytest.fixture(autouse=True)
def on_a_mac(user, monkeypatch):
    monkeypatch.setattr(platform, "current", Darwin())
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)


def recorder(user, name):
    """A stand-in program. Returns a function that gives the arguments and input of its last call."""
    record = user.root / f"{name}.json"
    script = f"import json, sys; json.dump([sys.argv[1:], sys.stdin.read()], open({str(record)!r}, 'w'))"
    user.fake(name, f'exec {sys.executable} -c "{script}" "$@"')
    return lambda: json.loads(record.read_text())


def test_a_flush_reaches_past_the_drives_cache_where_the_volume_can(tmp_path, monkeypatch):
    calls, answer = [], None

    def full_sync(descriptor, command):
        calls.append(command)
        if answer:
            raise OSError(answer, "refused")

    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    files.replace(tmp_path / "log", b"new")
    answer = errno.ENOTSUP
    files.sync_folder(tmp_path)
    assert calls == [F_FULLFSYNC] * 3 + ["fsync"]
    answer = errno.EIO
    with pytest.raises(OSError, match="refused"):
        files.sync_folder(tmp_path)


def test_a_live_session_is_told_from_the_files_that_a_harness_has_open(user, monkeypatch):
    paths = [user.write(faults.poisoned(name)) for name in ("open", "closed")]
    home = load_settings().home
    with paths[0].with_name("session.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        options = {"executable": "cat", "stdin": subprocess.PIPE, "pass_fds": [lock.fileno()]}
        harness = subprocess.Popen([RUNTIME], **options)

    def live():
        return {one.id: Activity(home).is_live(one, None) for one in walk(home.sessions).folders.values()}

    def secret(process):
        raise psutil.AccessDenied

    with harness:
        assert live() == {"open": True, "closed": False}
        monkeypatch.setattr(psutil.Process, "open_files", secret)
        assert live() == {"open": None, "closed": None}
    with locks.as_harness(paths[1].parent), pytest.raises(HarnessRunningError):
        Guard(home).check()
    assert main(["repair", "--all", "--now"]) == 0 and main(["scan"]) == 0


def test_folders_are_those_of_macos_unless_ours_exist_elsewhere(user, monkeypatch):
    for name in ("DSH_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name)
    support = user.root / "Library/Application Support"
    (support / "dsh-desktop/harness/sessions").mkdir(parents=True)
    assert load_settings().home.root == support / "dsh-desktop/harness"
    assert (folders.config_file(), folders.state()) == (
        support / "dshwatch/config.toml",
        support / "dshwatch/state",
    )
    (user.root / ".local/state/dshwatch").mkdir(parents=True)
    assert folders.state() == user.root / ".local/state/dshwatch"


def test_the_launch_agent_runs_the_daemon_and_brings_it_back_after_a_crash(user, monkeypatch, capsys):
    # What it starts runs as a Linux program, so that is how its locks have to be read.
    monkeypatch.setattr(Darwin, "lock_holder", lambda _, path: platform.linux.Linux().lock_holder(path))
    group = user.root / "group"
    launchctl = f"""
import os, plistlib, signal, subprocess, sys
if sys.argv[1] == "bootstrap":
    words = plistlib.load(open(sys.argv[3], "rb"))["ProgramArguments"]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    open("{group}", "w").write(str(subprocess.Popen(words, start_new_session=True, **quiet).pid))
elif sys.argv[1] == "bootout":
    os.killpg(int(open("{group}").read()), signal.SIGTERM)
"""
    user.fake("launchctl", f"exec {sys.executable} -c '{launchctl}' \"$@\"")
    settings = load_settings()
    service, lock = settings.service(), settings.state / "daemon.lock"
    try:
        assert main(["service", "install"]) == 0 and service.log in capsys.readouterr().out
        agent = plistlib.loads(Path(service.entry).read_bytes())
        assert agent["RunAtLoad"] and Path(service.entry).name == f"{agent['Label']}.plist"
        wait_for(lambda: os.path.exists(service.log) and "healthy" in Path(service.log).read_text())
        os.kill(first := locks.holder(lock), 9)
        second = wait_for(lambda: (pid := locks.holder(lock)) != first and pid)
    finally:
        assert main(["service", "uninstall"]) == 0
    wait_for(lambda: not children.is_running(second))
    assert not service.installed


def test_text_reaches_osascript_as_arguments_only(user):
    last_call = recorder(user, "osascript")
    platform.current.desktop().show(TEXT, TEXT, True, None, 20)
    arguments, _ = last_call()
    assert arguments[-4:] == ["--", "dshwatch", TEXT, TEXT] and "shell" not in "".join(arguments[:-4])


def test_terminal_notifier_reports_a_click_and_withdraws(user):
    last_call, desktop, clicks = (
        recorder(user, "terminal-notifier"),
        platform.current.desktop(),
        queue.Queue(),
    )
    handle = desktop.show(TEXT, TEXT, False, lambda: clicks.put("click"), 20)
    arguments, body = last_call()
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    assert (options["-title"], body) == (f"dshwatch: {TEXT}", TEXT)
    subprocess.run(options["-execute"], shell=True, check=True)
    assert clicks.get(timeout=20)
    desktop.withdraw(handle)
    assert last_call()[0] == ["-remove", options["-group"]]
