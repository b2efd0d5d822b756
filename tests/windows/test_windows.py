"""dshwatch as a Windows program, beside the real Windows harness."""

import contextlib
import ctypes
import json
import os
import queue
import shutil
import subprocess
import sys
import time
import urllib.request
import winreg
from pathlib import Path

import psutil
import pytest

from dshwatch.errors import HarnessRunningError, RefusedError
from dshwatch.home.guard import Guard
from dshwatch.home.layout import Home
from dshwatch.platform import children, files, locks, notices, shell
from dshwatch.platform.windows import api, console, desktop
from dshwatch.settings import load_settings
from tests.support import faults, harness
from tests.support.conversation import Conversation
from tests.support.files import marks, rows_of
from tests.support.user import COMMAND, User, assert_no_failure, wait_for

ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
AWKWARD = [
    "C:\\Users\\张 三\\",
    "a&b|c",
    "(x);y,z",
    "50%PATH%",
    "$HOME",
    "O'Brien",
    'say "hi" & go',
    "-a.b",
    "",
]


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path, home=tmp_path / "Home & 会话")
    user.env |= {name: str(tmp_path / name) for name in ("APPDATA", "LOCALAPPDATA", "USERPROFILE")}
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        del user.env[name]
    user.config = tmp_path / "APPDATA/dshwatch/config.toml"
    user.config.parent.mkdir(parents=True)
    Path(user.env["USERPROFILE"]).mkdir()
    return user


def run(user, *words, expect=0):
    return user.run(*words, expect=expect, encoding="utf-8").stdout


def record_notifications(user):
    notes = user.root / "notes"
    notes.touch()
    append = "import sys; open(sys.argv[1], 'ab').write(sys.stdin.buffer.read())"
    command = json.dumps([sys.executable, "-c", append, str(notes)])
    user.config.write_text(f"[notify]\ndesktop = false\ncommand = {command}\n")
    return lambda event: wait_for(lambda: f'"{event}"'.encode() in notes.read_bytes(), 60)


def test_a_poisoned_session_is_announced_queued_repaired_and_continued(user):
    (user.root / "bin/dsh.cmd").write_text(f'@"{harness.dsh()}" %*\n')
    told, log = record_notifications(user), user.root / "daemon.log"
    with log.open("wb") as output, contextlib.ExitStack() as stack:
        daemon = children.start([*COMMAND, "daemon"], env=user.env, stdout=output, stderr=output)
        stack.callback(children.stop, daemon)
        wait_for(lambda: b" healthy" in log.read_bytes(), 60)
        with harness.running(user.home, cwd=str(user.root)) as say:
            say("victim", "KEEP-ask CALL a,a")
            told("poisoned")
            assert json.loads(run(user, "show", "victim", "--json", expect=1))["live"]
            before = user.files()
            run(user, "run-pending", expect=3)
            assert user.files().items() >= {k: v for k, v in before.items() if k.suffix == ".zstd"}.items()
        told("ready")
        run(user, "run-pending")
        assert json.loads(run(user, "scan", "--json"))["validator"] == "0.2.1-rc.2"
        assert "error" not in harness.judge(user.home, ["victim"])[1]["victim"]
        (path,) = user.home.glob("sessions/*/victim/*.zstd")
        repaired = path.read_bytes()
        assert "KEEP-ask" in marks(rows_of(path))
        # Under Wine a folder cannot go while a deleted file in it is still being read.
        wait_for(lambda: shutil.rmtree(path.parent, ignore_errors=True) or not path.parent.exists())
        told("lost")
        run(user, "restore", "victim", "--now")
        assert path.read_bytes() == repaired
    assert_no_failure(log.read_text("utf-8"))


def test_a_project_folder_without_a_drive_is_on_the_current_one(user):
    """As in a home that was brought from Linux."""
    conversation = Conversation("carried", 4).turn()
    conversation.header["cwd"] = user.root.as_posix().removeprefix(user.root.drive)
    user.write(conversation)
    assert user.json("show", "carried", cwd=user.root)["checks"] == []
    assert "error" not in harness.judge(user.home, ["carried"])[1]["carried"]


def test_the_daemon_mirrors_the_sidebar_without_making_a_burst_of_saves_fail(user):
    user.write(Conversation("a", 4).turn())
    user.config.write_text("[notify]\ndesktop = false\n[mirror]\nmin_free_bytes = 0\n")
    path = files.private_folder(user.home / "storages") / "workspace.json"

    def save(title):
        state = {"initialized": True, "workspaceIds": [], "archivedSessionIds": [title]}
        document = {
            "unit": {"name": "workspace", "version": 2},
            "global": state,
            "tables": {"workspaces": {}},
        }
        path.with_name("next.tmp").write_text(json.dumps(document))
        path.with_name("next.tmp").replace(path)

    def is_mirrored():
        with contextlib.suppress(OSError):
            copies = user.root.glob("LOCALAPPDATA/dshwatch/*/mirror/workspace.*.json")
            return any(copy.read_bytes() == saved for copy in copies)

    with children.start([*COMMAND, "daemon"], env=user.env, stderr=subprocess.DEVNULL) as daemon:
        try:
            for saves in (1, 1500):
                time.sleep(3 if saves > 1 else 0)  # nothing shows when the sweep after a change has ended
                for _ in range(saves):
                    save(os.urandom(4).hex())
                saved = path.read_bytes()
                wait_for(is_mirrored, 60)
        finally:
            children.stop(daemon)


def test_a_repair_is_undone_and_a_chinese_title_survives_a_pipe(user):
    conversation = faults.poisoned()
    conversation.find("session/title")["data"]["title"] = "很长的标题"
    user.write(conversation)
    before = user.files()
    assert "很长的标题" in run(user, "list")
    run(user, "repair", "--all", "--now")
    assert user.files() != before
    run(user, "undo", "--now")
    assert user.files() == before


def test_the_other_commands_work_on_a_path_of_over_260_characters(user):
    old, new = user.root / ("旧" * 20), files.private_folder(user.root / ("新" * 20))
    for conversation in (faults.holed("holed"), Conversation("chat:群*", 4).turn().turn()):
        conversation.rows[0]["cwd"] = str(old)
        assert len(str(user.write(conversation))) > 260
    run(user, "checkpoint", "chat")
    run(user, "salvage", "holed", "--now")
    run(user, "rebind", "folder", old, new, "--now")
    run(user, "hide", "chat", "--from-turn", "2", "--now")
    run(user, "export", "chat", "--format", "html", "--output", user.root / "chat.html")
    run(user, "report", "holed")
    assert {one["cwd"] for one in json.loads(run(user, "list", "--json"))["sessions"]} == {str(new)}
    run(user, "forget", "chat", "--yes")
    run(user, "backups", "clear", "--older-than", "0d", "--yes")
    assert not list(user.root.glob("LOCALAPPDATA/dshwatch/*/scratch/*"))


def test_the_demo_and_the_panel_run(user):
    assert "dshwatch restore" in run(user, "demo")
    user.write(faults.poisoned())
    with children.start([*COMMAND, "panel", "--no-browser"], env=user.env, stdout=subprocess.PIPE) as panel:
        try:
            browser = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            )
            with browser.open(panel.stdout.readline().decode().strip()) as page:
                assert b"dshwatch" in page.read()
        finally:
            children.stop(panel)


def test_a_session_is_locked_under_every_spelling_of_its_home(tmp_path):
    folder = files.private_folder(tmp_path / "A long home name/sessions/--work--/id")
    (folder / "session.v4.jsonl.zstd").touch()
    short = ctypes.create_unicode_buffer(300)
    assert api.function("kernel32", "GetShortPathNameW", "spd>d")(str(folder.parents[2]), short, 300)
    home, typed = load_settings(home=short.value.upper()).home, Path(short.value, "sessions/--work--/id")
    assert home.sessions == folder.parents[1] != typed.parents[1]
    for spelt in (folder, typed):
        with locks.as_harness(spelt), pytest.raises(HarnessRunningError):
            Guard(home).check()
        with Guard(home).holding([folder]), pytest.raises(BlockingIOError), locks.as_harness(spelt):
            pass


def test_a_home_inside_wsl_is_not_written():
    root = Path("\\\\wsl.localhost\\Debian\\home\\me\\.dsh")
    with pytest.raises(RefusedError, match="inside WSL"):
        Guard(Home(root, root / "sessions", root / "storages")).check()


def test_a_private_folder_admits_only_this_user_and_the_system(tmp_path):
    from dshwatch.platform.windows.files import user_sid

    descriptor, size, text = ctypes.create_string_buffer(4096), ctypes.c_uint32(), ctypes.c_wchar_p()
    read = api.function("advapi32", "GetFileSecurityW", "sdpdp>b")
    spell = api.function("advapi32", "ConvertSecurityDescriptorToStringSecurityDescriptorW", "pddpp>b")
    assert read(str(files.private_folder(tmp_path / "state")), 4, descriptor, 4096, ctypes.byref(size))
    assert spell(descriptor, 1, 4, ctypes.byref(text), None)
    assert {rule.rpartition(";")[2] for rule in text.value.split(")")[:-1]} == {user_sid(), "SY"}


def test_a_suggested_command_pastes_into_cmd(monkeypatch):
    monkeypatch.setattr(console, "_shell", lambda: "cmd.exe")
    line = shell.join([sys.executable, "-c", ECHO, *AWKWARD])
    assert json.loads(subprocess.run(line, shell=True, stdout=subprocess.PIPE).stdout) == AWKWARD


def test_a_suggested_command_is_quoted_for_powershell_too(monkeypatch):
    monkeypatch.setattr(console, "_shell", lambda: "powershell.exe")
    words = ["C:\\My tools\\dshwatch.exe", "--home", "C:\\张三\\.dsh", "a b", "O'Brien's $HOME"]
    assert shell.join(["dshwatch", ""]) == "dshwatch '\"\"'"
    assert (
        shell.join(words)
        == "& \"C:\\My tools\\dshwatch.exe\" --home C:\\张三\\.dsh \"a b\" 'O''Brien''s $HOME'"
    )


def test_npms_batch_file_is_found_and_gets_its_arguments_as_they_are(tmp_path, monkeypatch):
    (tmp_path / "dsh").write_text("#!/bin/sh")
    (tmp_path / "echo.py").write_text(ECHO)
    (tmp_path / "dsh.cmd").write_text(f'@"{sys.executable}" "{tmp_path}\\echo.py" %*\n')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert children.find_program("dsh") == str(tmp_path / "dsh.cmd")
    with children.start(["dsh", "C:\\R&D\\a.yml", "a b"], stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.read()) == ["C:\\R&D\\a.yml", "a b"]


def test_the_service_starts_now_and_at_logon_survives_a_crash_and_is_removed(user, monkeypatch):
    record_notifications(user)
    monkeypatch.setattr(os, "environ", user.env)
    settings = load_settings()
    service, lock = settings.service(), settings.state / "daemon.lock"
    try:
        assert service.log in run(user, "service", "install")
        key, _, value = service.entry.removeprefix("HKEY_CURRENT_USER\\").rpartition("\\")
        assert "pythonw.exe" in winreg.QueryValueEx(winreg.OpenKey(winreg.HKEY_CURRENT_USER, key), value)[0]
        wait_for(lambda: os.path.exists(service.log) and b" healthy" in Path(service.log).read_bytes(), 60)
        assert service.log in run(user, "status")
        psutil.Process(first := locks.holder(lock)).kill()
        second = wait_for(lambda: (pid := locks.holder(lock)) != first and pid, 60)
        assert "It is running" in run(user, "service", "install") and not children.is_running(second)
    finally:
        run(user, "service", "uninstall")
    assert not service.installed and locks.holder(lock) is None


def test_the_stores_python_keeps_its_state_and_its_run_value_where_others_see_them(user, monkeypatch):
    assert not api.is_packaged()
    monkeypatch.setattr(api, "is_packaged", lambda: True)
    monkeypatch.setattr(os, "environ", user.env)
    settings = load_settings()
    assert settings.state.parent == Path(user.env["USERPROFILE"], ".local/state/dshwatch")
    service, command = settings.service(), '"C:\\张 三\\pythonw.exe" -m x "C:\\a b"'
    service._set(command)
    key, _, value = service.entry.removeprefix("HKEY_CURRENT_USER\\").rpartition("\\")
    assert winreg.QueryValueEx(winreg.OpenKey(winreg.HKEY_CURRENT_USER, key), value)[0] == command
    service.uninstall()
    assert not service.installed


def test_a_pipe_in_a_chinese_shell_gets_its_code_page_and_other_readers_get_utf8(user):
    conversation = faults.poisoned()
    conversation.find("session/title")["data"]["title"] = "很长的标题"
    user.write(conversation)
    through_python = [sys.executable, "-c", f"import subprocess; subprocess.run({[*COMMAND, 'list']!r})"]
    for words, encoding in (([*COMMAND, "list"], "gbk"), (through_python, "utf-8")):
        line = f"chcp 936 >nul & {subprocess.list2cmdline(words)}"
        options = {"env": user.env, "stdout": subprocess.PIPE, "creationflags": subprocess.CREATE_NO_WINDOW}
        assert "很长的标题" in subprocess.run(line, shell=True, **options).stdout.decode(encoding)


def test_a_notification_reports_its_click_and_then_goes():
    area, clicks = desktop.NotificationArea(), queue.Queue()
    try:
        handle = area.show("会话" * 50, "<b>😀" * 200, True, lambda: clicks.put("click"), 10)
    except notices.NoDesktop:
        pytest.skip("needs a display")
    clicked = 0x405
    api.function("user32", "SendMessageW", "pdpn>n")(area._window.result(), 0x8001, handle, clicked)
    assert clicks.get(timeout=20)
    assert not desktop._NotifyIcon(desktop._DELETE, ctypes.byref(area._icon(handle)))
