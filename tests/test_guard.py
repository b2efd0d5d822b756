"""What counts as a harness on a home, and the locks that keep one out while we write."""

import contextlib
import errno
import fcntl
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dshwatch import platform
from dshwatch.errors import HarnessRunningError, RefusedError, UsageError
from dshwatch.home import processes
from dshwatch.home.activity import Activity
from dshwatch.home.guard import Guard
from dshwatch.home.layout import walk
from dshwatch.home.presence import Presence
from dshwatch.home.roots import find_roots
from dshwatch.platform import files, linux, locks
from dshwatch.settings import load_settings
from tests.support import faults, harness
from tests.support.isolation import sitecustomize
from tests.support.standins import RUNTIME, Machine, lookalike
from tests.support.user import wait_for

NODE = "/usr/bin/node"
APP = "/opt/DeepSeek Harness/DeepSeek Harness"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


@pytest.fixture
def home(user):
    return find_roots(user.home)


@pytest.fixture
def machine(user, monkeypatch):
    """No real process is seen, and the harness is installed from npm and as a checkout."""
    for package, name in (
        ("lib/@deepseek-ai/dsh", "@deepseek-ai/dsh"),
        ("src/apps/cli", "@deepseek-ai/dsh"),
        ("unrelated/apps/cli", "my-tool"),
    ):
        for script in ("lib/bin.js", "src/bin.ts"):
            (user.root / package / script).parent.mkdir(parents=True)
            (user.root / package / script).write_text("setTimeout(() => {}, 60000)")
        (user.root / package / "package.json").write_text(json.dumps({"name": name}))
    (user.root / "bin/dsh").symlink_to(user.root / "lib/@deepseek-ai/dsh/lib/bin.js")
    (user.root / "unrelated/dsh").write_text("a distributed shell")
    return Machine(user, monkeypatch)


def sessions(user, count):
    folders = [user.home / f"sessions/--tmp--/s{number}" for number in range(count)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "session.v4.jsonl.zstd").touch()
    return folders


def is_locked(folder):
    with (folder / "session.lock").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


HARNESSES = {
    "PyPI": ([RUNTIME, "web"], {}),
    "PyPI under another name": (["agent"], {"program": RUNTIME}),
    "npm": (["node", "{}/bin/dsh", "web"], {}),
    "npm, with flags for Node": (["node", "--conditions", "x", "--trace-gc", "{}/bin/dsh"], {}),
    "npm, removed by an upgrade": (["node", "/gone/bin/dsh", "web"], {}),
    "a built checkout": (["node", "src/apps/cli/lib/bin.js"], {}),
    "a checkout through tsx": (["node", "--import", "tsx/esm", "src/apps/cli/src/bin.ts"], {}),
    "a checkout through tsx's command": (["node", "/x/tsx/dist/cli.mjs", "src/apps/cli/src/bin.ts"], {}),
    "bun": (["bun", "run", "src/apps/cli/src/bin.ts"], {}),
    "pm2's title": (["node {}/bin/dsh"], {"program": NODE, "DSH_HOME": "home"}),
    "pm2's title, cut short": (["node /tm"], {"program": NODE, "pm_exec_path": "{}/bin/dsh"}),
    "pm2 before it sets one": (["node", "/x/ProcessContainerFork.js"], {"pm_exec_path": "{}/bin/dsh"}),
    "pm2's cluster": (
        ["node /tm"],
        {"program": NODE, "DSH_HOME": "", "pm2_env": '{"pm_exec_path": "{}/bin/dsh", "DSH_HOME": "home"}'},
    ),
    "a title, started by a shell": (["agent"], {"program": NODE, "_": "{}/bin/dsh"}),
    "a title that hides all": (["agent"], {"program": NODE}),
    "a relative home": ([RUNTIME], {"DSH_HOME": "bin/../home"}),
    "a home under ~": ([RUNTIME], {"DSH_HOME": "~/home"}),
    "a secret environment": ([RUNTIME], {"secret": True}),
    "an app with no known home": ([APP], {"DSH_HOME": ""}),
}
OTHERS = {
    "another home": ([RUNTIME], {"DSH_HOME": "/elsewhere"}),
    "the default home": ([RUNTIME], {"DSH_HOME": " "}),
    "another user": ([RUNTIME], {"mine": False}),
    "its search tool": ([RUNTIME + "-rg"], {}),
    "its command runner": ([RUNTIME], {"DSH_SUBPROCESS_RUNNER": "1"}),
    "the distributed shell": (["dsh", "-a"], {"program": "/bin/sh"}),
    "a Python script named dsh": (["python3", "unrelated/dsh"], {}),
    "a Node script named dsh": (["node", "unrelated/dsh"], {}),
    "another project's checkout": (["node", "unrelated/apps/cli/lib/bin.js"], {}),
    "Wine": (["C:\\deepseek_harness_runtime\\dsh.exe"], {"program": "/usr/lib/wine/wine64"}),
    "an editor": (["vim", "{}/lib/@deepseek-ai/dsh/lib/bin.js"], {}),
    "a linter": (["node", "eslint.js", "src/apps/cli/src/bin.ts"], {}),
    "npm itself": (["npm run dev"], {"program": NODE}),
    "another app under pm2": (["node /sr"], {"program": NODE, "pm_exec_path": "/srv/app.js"}),
    "another app with a title": (["next-server"], {"program": NODE, "_": "/srv/next.js"}),
}


@pytest.mark.parametrize("name", HARNESSES)
def test_a_harness_is_recognised(machine, home, name):
    pid = machine.add(HARNESSES[name][0], **HARNESSES[name][1])
    with pytest.raises(HarnessRunningError, match=f"pid {pid}"):
        Guard(home).check()


@pytest.mark.parametrize("name", OTHERS)
def test_what_is_no_harness_on_this_home_does_not_count(machine, home, name):
    machine.add(OTHERS[name][0], **OTHERS[name][1])
    assert processes.harnesses(home) == []


def test_a_harness_that_another_has_started_uses_the_default_home(user, machine, home):
    (user.root / ".dsh").symlink_to(user.home)
    parent = machine.add([RUNTIME, "web"], DSH_HOME="/elsewhere")
    child = machine.add([RUNTIME, "--profile", "sdk"], parent=parent, DSH_HOME="")
    assert [process.pid for process in processes.harnesses(home)] == [child]


@pytest.mark.parametrize("how", ["a link", "cordis.patch.yml", "profiles/work/cordis.patch.yml", "--patch"])
def test_a_harness_on_another_home_counts_if_it_shares_our_sessions(user, machine, home, how):
    other, patch = user.root / "other", user.root / ("extra.yml" if how == "--patch" else f"other/{how}")
    other.mkdir()
    machine.add([RUNTIME, "web", "--patch", "extra.yml"], DSH_HOME=str(other))
    assert not processes.harnesses(home)
    if how == "a link":
        (other / "sessions").symlink_to(home.sessions)
    else:
        patch.parent.mkdir(parents=True, exist_ok=True)
        patch.write_text(f"- id: session-persistence-jsonl\n  config:\n    root: {home.sessions}\n")
    assert processes.harnesses(home)


def test_an_app_counts_once_and_only_for_the_home_of_its_harness(user, machine, home):
    app = machine.add([APP], DSH_HOME="")
    machine.add([APP, "--type=renderer"], parent=app, DSH_HOME="")
    entry = "/opt/DeepSeek Harness/resources/app.asar/@deepseek-ai/dsh/lib/bin.js"
    machine.add([APP, entry], parent=app, DSH_HOME="its-own")
    assert processes.harnesses(home) == []
    with pytest.raises(HarnessRunningError, match=f"pid {app}.*tray"):
        Guard(find_roots(user.root / "its-own")).check()


def test_a_bundled_harness_that_names_its_home_counts_for_no_known_folder(user, machine):
    (known := user.root / "config/dsh-desktop/harness").mkdir(parents=True)
    app = machine.add(["/opt/dsh-desktop/dsh-desktop"], DSH_HOME="its-own")
    assert processes.harnesses(find_roots(known))
    machine.add(
        ["node", "/opt/dsh-desktop/resources/app/@deepseek-ai/dsh/lib/bin.js"], parent=app, DSH_HOME="its-own"
    )
    assert not processes.harnesses(find_roots(known))


def test_an_app_without_a_harness_yet_counts_for_its_known_folder(user, machine, home):
    known = user.root / "config/dsh-desktop/harness"
    known.mkdir(parents=True)
    machine.add(["/opt/dsh-desktop/dsh-desktop"], DSH_HOME="")
    assert not processes.harnesses(home) and processes.harnesses(find_roots(known))


def test_with_no_home_named_the_one_that_can_be_found_is_used(user, machine, monkeypatch):
    monkeypatch.setattr(os, "environ", {name: user.env[name] for name in user.env.keys() - {"DSH_HOME"}})
    with pytest.raises(UsageError, match="dshwatch demo"):
        load_settings().require_home()
    machine.add([APP])
    assert load_settings().home.root == user.home
    machine.processes.clear()
    assert load_settings().home.root == user.home, "it is still found once the app is quit for a repair"
    (known := user.root / "config/DeepSeekGUI/dsh/sessions").mkdir(parents=True)
    with pytest.raises(UsageError, match=f"--home {known.parent} .*\n.*--home {user.home} "):
        load_settings()
    (user.root / ".dsh/sessions").mkdir(parents=True)
    assert load_settings().home.root == user.root / ".dsh"


def test_nothing_is_written_beside_a_harness_but_a_zombie_does_not_count(user):
    user.write(faults.poisoned())
    before = sorted(user.home.rglob("*")), user.files()
    with lookalike([RUNTIME], DSH_HOME=str(user.home)) as process:
        assert f"pid {process.pid}" in user.run("repair", "--all", "--now", expect=3).stderr
        assert user.json("status")["harness"]["running"]
        assert (sorted(user.home.rglob("*")), user.files()) == before
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        user.run("run-pending", expect=0)
    assert user.files() != before[1]


@needs_node
def test_a_real_node_that_rewrites_its_title_is_seen(user, home):
    script = "process.title = 'node /usr/lib/node_modules/@deepseek-ai/dsh/lib/bin.js'; console.log();"
    command = ["node", "-e", script + "process.stdin.resume()"]
    with subprocess.Popen(command, env=user.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        node.stdout.readline()
        assert [process.pid for process in processes.harnesses(home)] == [node.pid]


def test_another_users_process_is_secret_but_no_obstacle(user):
    """The first process is root's wherever the tests run as an ordinary user."""
    (first,) = platform.processes.inspect([1])
    if os.stat("/proc/1").st_uid != os.getuid():
        assert (first.environment, first.cwd, first.absolute("app.py")) == (None, None, None)
        assert not first.runs_as_user(user.home)
    del user.env[sitecustomize.RUNNER]
    user.write(faults.poisoned())
    assert user.sessions()["victim"]["severity"] == "repairable"


@pytest.mark.parametrize(("users", "counts"), [([0, 0, 1000], True), ([0, 0], False), ([1001, 1000], False)])
def test_roots_harness_counts_if_this_user_started_it_as_with_sudo(monkeypatch, users, counts):
    own, *parents = (SimpleNamespace(uids=lambda uid=uid: SimpleNamespace(real=uid)) for uid in users)
    own.parents = lambda: parents
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    assert platform.current.runs_as_user(own, None) == counts


def test_a_test_sees_only_its_own_processes(user):
    script = "from dshwatch.platform import processes; print(*processes.pids())"
    printed = subprocess.run([sys.executable, "-c", script], env=user.env, capture_output=True).stdout
    for seen in (set(map(int, printed.split())), platform.processes.pids()):
        assert os.getpid() in seen and os.getppid() not in seen


@pytest.mark.harness
def test_the_real_harness_is_seen_with_its_session_and_is_kept_out_of_one_that_we_hold(user, home):
    with harness.running(user.home) as say:
        say("open", "hello")
        (folder,) = walk(home.sessions).folders.values()
        assert Activity(home).is_live(folder, None) and len(Activity(home).processes) == 1
        with pytest.raises(HarnessRunningError), Guard(home).holding([folder.path]):
            pass
    wait_for(lambda: not Activity(home).users(walk(home.sessions)))
    with Guard(home).holding([folder.path]):
        assert is_locked(Path(folder.path))


def test_a_lock_on_any_session_counts_until_it_is_released(user, home):
    first, second = sessions(user, 2)
    guard, presence = Guard(home), Presence(home, lambda: walk(home.sessions))
    with locks.as_harness(second):
        with pytest.raises(
            HarnessRunningError, match=f"pid {os.getpid()}., which has the session {second.name} open"
        ):
            guard.check()
        live = {path: presence.look().is_live(one, None) for path, one in walk(home.sessions).folders.items()}
        assert live == {str(first): False, str(second): True} and not presence.has_stopped(False)
    guard.check()
    assert presence.has_stopped(False) and not presence.has_stopped(False)


def test_a_lock_that_no_table_shows_is_found_by_trying_it(user, home, monkeypatch):
    monkeypatch.setattr(linux.Linux, "_flocks", lambda *_: [])
    with locks.as_harness(sessions(user, 3)[1]), pytest.raises(HarnessRunningError, match="a process, "):
        Guard(home).check()


def test_our_own_locks_are_no_harness_and_their_end_is_no_stop(user, home):
    folders, guard, presence = sessions(user, 2), Guard(home), Presence(home, lambda: walk(home.sessions))
    with guard.holding(folders[:1]), guard.holding(folders):
        guard.check()
        assert all(map(is_locked, folders)) and not presence.look().users(walk(home.sessions))
    assert not any(map(is_locked, folders)) and not presence.has_stopped(True)


def test_more_sessions_are_held_than_files_may_be_open(user, home):
    limit, limits = 2 * len(os.listdir("/dev/fd")) + 64, resource.getrlimit(resource.RLIMIT_NOFILE)
    folders = sessions(user, 2 * limit)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
    try:
        with Guard(home).holding(folders):
            assert all(map(is_locked, folders)) and not Activity(home).users(walk(home.sessions))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not any(map(is_locked, folders))


def test_locks_are_taken_on_files_that_are_open_for_writing_as_nfs_demands(user, home, monkeypatch):
    def as_on_nfs(descriptor, operation, flock=fcntl.flock):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(descriptor, operation)

    folders = sessions(user, 1)
    with monkeypatch.context() as patch, contextlib.ExitStack() as held:
        patch.setattr(fcntl, "flock", as_on_nfs)
        held.enter_context(locks.exclusive(user.root / "run.lock"))
        held.enter_context(Guard(home).holding(folders))
        with pytest.raises(HarnessRunningError):
            Guard(home).check()


def test_a_lock_file_that_cannot_be_opened_stops_only_its_own_session(user, home):
    theirs, other = sessions(user, 2)
    guard = Guard(home)
    with locks.as_harness(theirs):
        (theirs / "session.lock").chmod(0)
        if files.can_access(theirs / "session.lock"):
            pytest.skip("this user may open any file")
        with pytest.raises(HarnessRunningError):
            guard.check()
    guard.check()
    with guard.holding([other]), pytest.raises(RefusedError) as refusal, guard.holding([theirs]):
        pass
    subprocess.run(str(refusal.value).partition("back: ")[2], shell=True, check=True)
    with guard.holding([theirs]):
        assert is_locked(theirs)


def test_in_wsl_a_home_on_a_windows_drive_is_not_written(user, monkeypatch):
    drive = user.root / "mnt/my disk"
    mounts = (
        f"/dev/sdc / ext4 rw 0 0\nD:\\134 {str(drive).replace(' ', chr(92) + '040')} 9p rw,aname=drvfs 0 0\n"
    )
    read = linux._read
    monkeypatch.setattr(linux, "_read", lambda path: mounts if path == "/proc/mounts" else read(path))
    monkeypatch.setenv("WSL_DISTRO_NAME", "Debian")
    sessions(user, 1)
    Guard(find_roots(user.home)).check()
    on_windows = find_roots(Path(shutil.copytree(user.home, drive / ".dsh")))
    with pytest.raises(RefusedError, match="dshwatch for Windows"):
        Guard(on_windows).check()
    (folder,) = walk(on_windows.sessions).folders.values()
    assert Activity(on_windows).unknown and Activity(on_windows).is_live(folder, None) is None


def test_a_look_at_a_machine_without_a_harness_does_not_import_psutil(user):
    script = (
        "import sys, pathlib; from dshwatch.home import activity, roots\n"
        "activity.Activity(roots.find_roots(pathlib.Path(sys.argv[1]))); sys.exit('psutil' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, user.home], env=user.env).returncode == 0
