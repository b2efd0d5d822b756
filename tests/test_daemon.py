"""The daemon, run as systemd would run it."""

import contextlib
import fcntl
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from dshwatch.platform import locks
from tests.support import faults, files, records
from tests.support.conversation import Conversation
from tests.support.mirrored import cut, flip, talk
from tests.support.stores import put
from tests.support.user import wait_for

MIRROR = "mirror.min_free_bytes = 0"


def await_mirror(user, session_id, path):
    def mirrored():
        pieces = user.state.glob(f"mirror/logs/{session_id}-????????+*")
        return sum(piece.stat().st_size for piece in pieces) == path.stat().st_size

    wait_for(mirrored)


def told(daemon, event):
    return [sorted(session["id"] for session in note["sessions"]) for note in daemon.events(event)]


def append_turn(conversation, path, call_ids=("fine",)):
    count = len(conversation.rows)
    files.append(path, files.frame(conversation.turn(call_ids).rows[count:]))


def refuse(conversation):
    error = {"message": "Content Exists Risk", "code": "INVALID_REQUEST", "status": 400}
    return conversation.open_turn().close_turn({"kind": "error", "error": error})


def settle(user, daemon):
    """Wait until the daemon has dealt with all that came before, by adding a session that is stuck."""
    name = f"marker-{time.monotonic_ns()}"
    user.write(refuse(refuse(talk(name, 1))))
    wait_for(lambda: any(name in ids for ids in told(daemon, "stuck")))
    return daemon.poisoned()


def test_a_poisoned_session_is_announced_and_queued_once_without_its_text(user):
    conversation = Conversation("victim", 4).turn()
    path = user.write(conversation)
    with user.daemon() as daemon:
        assert (
            "dshwatch: 1 session: 1 healthy, 0 warning, 0 repairable, 0 blocked; 0 jobs pending\n"
            in daemon.log
        )
        assert user.json("status")["daemon"]["pid"] == daemon.process.pid
        assert "already watches" in user.run("daemon", expect=2).stderr
        append_turn(conversation, path, [""])
        wait_for(daemon.poisoned)
        daemon.wait_for_systemd(b"1 repairable, 0 blocked; 1 job pending")
        append_turn(conversation, path, [""])
        assert settle(user, daemon) == ["victim"]
        assert not any(word in daemon.log + daemon.notes.read_text() for word in ("KEEP", "A title"))
    with user.daemon() as daemon:
        assert settle(user, daemon) == ["victim"]
    assert [job["session"] for job in user.json("jobs")["jobs"]] == ["victim"]
    assert not list(user.home.rglob("*.lock"))


def test_a_first_scan_past_the_budget_is_marked_partial_and_is_one_summary(user):
    for number in range(30):
        user.write(faults.poisoned(f"s{number}"))
    with user.daemon("daemon.startup_budget_ms = 0") as daemon:
        assert "(partial scan: 0 of 30)" in daemon.log
        wait_for(lambda: "30 repairable, 0 blocked; 30 jobs pending\n" in daemon.log and daemon.poisoned())
        assert [len(note["sessions"]) for note in daemon.events("poisoned")] == [30]


def test_a_burst_of_appends_is_one_summary(user):
    talks = [talk(f"s{number}", 1) for number in range(20)]
    paths = [user.write(one) for one in talks]
    with user.daemon("daemon.startup_budget_ms = 9000") as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        for conversation, path in zip(talks, paths, strict=True):
            append_turn(conversation, path, [""])
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: len(daemon.poisoned()) == 20)
        assert len(daemon.events("poisoned")) == 1


def test_a_long_log_is_told_by_its_codes_and_planned_afterwards(user):
    conversation = Conversation("long", 4).turn()
    conversation.say(os.urandom(200_000).hex())
    path = user.write(conversation)
    with user.daemon("daemon.startup_budget_ms = 9000") as daemon:
        append_turn(conversation, path, [""])
        assert wait_for(daemon.poisoned) == ["long"]
        with contextlib.closing(sqlite3.connect(user.state / "index.db")) as index:
            planned = "SELECT 1 FROM facts WHERE instr(value, 'steps') AND NOT instr(value, 'guessed')"
            wait_for(lambda: index.execute(planned).fetchall())
        assert settle(user, daemon) == ["long"]


def test_an_append_costs_only_its_frames_and_a_restart_reads_no_unchanged_log(user):
    conversation = Conversation("big", 4).turn()
    conversation.say(os.urandom(3_000_000).hex())
    path = user.write(conversation)

    def bytes_read(daemon):
        return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])

    with user.daemon(f"{MIRROR}\ndaemon.startup_budget_ms = 9000") as daemon:
        append_turn(conversation, path)
        settle(user, daemon)
        await_mirror(user, "big", path)
        before = bytes_read(daemon)
        append_turn(conversation, path)
        settle(user, daemon)
        assert bytes_read(daemon) - before < path.stat().st_size / 4
    with user.daemon("daemon.startup_budget_ms = 0") as daemon:
        assert "3 sessions" in daemon.log and "partial" not in daemon.log


def test_a_log_that_is_not_merely_longer_is_read_afresh(user):
    talks = {name: talk(name) for name in ("rewritten", "replaced", "flipped")}
    paths = {name: user.write(one) for name, one in talks.items()}
    with user.daemon(MIRROR) as daemon:
        for name, path in paths.items():
            append_turn(talks[name], path)
        settle(user, daemon)
        await_mirror(user, "flipped", paths["flipped"])
        for name, path in (("rewritten", paths["rewritten"]), ("replaced", user.root / "new")):
            path.write_bytes(b"".join(files.frames(talk(name, 6).turn([""]).rows)))
        (user.root / "new").rename(paths["replaced"])
        daemon.process.send_signal(signal.SIGSTOP)
        flip(paths["flipped"], 900)
        append_turn(talks["flipped"], paths["flipped"])
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: set(paths) <= set(daemon.poisoned()))
        assert "flipped" in [job["session"] for job in user.json("jobs")["jobs"]]


def test_a_home_may_be_missing_deleted_and_replaced(user):
    shutil.rmtree(user.home)
    with user.daemon() as daemon:
        assert settle(user, daemon) == []
        shutil.rmtree(user.home)
        assert settle(user, daemon) == []
        user.home.rename(user.root / "old")
        assert settle(user, daemon) == []


def test_lost_events_are_made_up_for(user):
    path = user.write(conversation := Conversation("victim", 4).turn())
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with user.daemon() as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        for number in range(min(limit, 100_000) + 10):
            files.append(path.with_name(f"noise-{number % 2}"), b"x")
        append_turn(conversation, path, [""])
        daemon.process.send_signal(signal.SIGCONT)
        assert wait_for(daemon.poisoned) == ["victim"]


def test_without_watches_it_sweeps(user):
    (user.root / "sitecustomize.py").write_text(
        "from watchdog.observers import Observer\n"
        "def schedule(*args, **options): raise OSError(28, 'inotify watch limit reached')\n"
        "Observer.schedule = schedule\n"
    )
    with user.daemon(PYTHONPATH=str(user.root)) as daemon:
        assert settle(user, daemon) == []
        assert "watch limit reached" in daemon.log


def test_a_hanging_notifier_does_not_stall_watching(user):
    with user.daemon("", ["sleep", "60"]) as daemon:
        for count in (1, 2):
            user.write(faults.poisoned(f"s{count}"))
            assert daemon.wait_for_systemd(f"{count} repairable".encode())


def test_watchdog_pings_stop_while_the_loop_hangs(user):
    user.write(Conversation("s", 4).turn())
    with user.daemon(WATCHDOG_USEC="300000") as daemon:
        daemon.wait_for_systemd(b"WATCHDOG=1")
        database = sqlite3.connect(user.state / "jobs.db", isolation_level=None)
        database.execute("BEGIN EXCLUSIVE")
        user.write(faults.poisoned())
        daemon.systemd.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(200):
                daemon.systemd.recv(4096)
        database.close()
        daemon.systemd.settimeout(30)
        daemon.wait_for_systemd(b"WATCHDOG=1")
        daemon.process.terminate()
        daemon.wait_for_systemd(b"STOPPING=1")


@pytest.mark.parametrize("auto_run", [False, True])
def test_when_the_harness_stops_it_says_so_and_runs_the_queue_only_if_told_to(user, auto_run):
    path = user.write(conversation := Conversation("victim", 4).turn())
    with contextlib.ExitStack() as lock:
        lock.enter_context(locks.as_harness(path.parent))
        with user.daemon(f"jobs.auto_run = {str(auto_run).lower()}") as daemon:
            append_turn(conversation, path, [""])
            wait_for(daemon.poisoned)
            assert not daemon.events("ready")
            lock.close()
            (ready,) = wait_for(lambda: daemon.events("ready"))
            assert ready["jobs"][0]["session"] == "victim"
            if auto_run:
                assert wait_for(lambda: daemon.events("done"))[0]["jobs"][0]["state"] == "done"
            assert len(user.json("jobs")["jobs"]) == (not auto_run)
    user.run("scan", expect=int(not auto_run))


@pytest.mark.parametrize(
    "words", [("jobs", "cancel", "--all"), ("undo", "--now"), ("restore", "victim", "--now")]
)
def test_what_the_user_took_back_is_not_queued_again_until_the_log_changes(user, words):
    path = user.write(conversation := faults.poisoned())
    with user.daemon("daemon.sweep_seconds = 0.3") as daemon:
        wait_for(lambda: user.json("jobs")["jobs"])
        if words[0] != "jobs":
            user.run("run-pending", expect=0)
        user.run(*words, expect=0)
        time.sleep(3)
        settle(user, daemon)
        assert user.json("jobs")["jobs"] == []
        append_turn(conversation, path)
        assert wait_for(lambda: user.json("jobs")["jobs"])


def test_an_upgrade_and_the_store_have_events_of_their_own(user):
    conversation = Conversation("old", 0).turn()
    faults.stale_descriptor(conversation)
    with user.daemon() as daemon:
        path = user.write(conversation)
        assert wait_for(lambda: daemon.events("upgrade"))[0]["sessions"][0]["id"] == "old"
        stray = shutil.copy(path, path.parent.parent / "copy.jsonl.zstd")
        assert wait_for(lambda: daemon.events("store"))[0]["checks"][0]["path"] == str(stray)
        assert [job["kind"] for job in wait_for(lambda: user.json("jobs")["jobs"])] == ["store"]
        assert not daemon.poisoned()


def test_a_bloated_cache_is_reported_and_queued_again_but_a_new_orphan_stays(user):
    for name in ("a", "b"):
        user.write(Conversation(name, 4).turn())
    bloated = records.record("word " * 400_000)
    path, orphan = (
        records.write_record(user.home, "a", bloated),
        records.write_record(user.home, "away", records.record()),
    )
    line = "projection cache: 2.0 MB reclaimable in 2 of 2 records; "
    line += "stop the harness and run `dshwatch run-pending`\n"
    with user.daemon("daemon.startup_budget_ms = 5000") as daemon:
        assert line in daemon.log
        for _ in range(2):
            wait_for(lambda: user.json("jobs")["jobs"])
            user.run("run-pending", expect=0)
            assert path.stat().st_size < 6000 and orphan.exists()
            records.write_record(user.home, "a", bloated)
        wait_for(lambda: user.json("jobs")["jobs"])
    with sqlite3.connect(user.state / "index.db") as index:
        index.execute(
            "UPDATE facts SET value = ? WHERE shelf = 'orphans'", (b"%d" % (time.time() - 8 * 86400),)
        )
    user.run("run-pending", expect=0)
    assert not orphan.exists()


def test_cuts_and_deletions_are_told_once_and_forget_holds_while_it_runs(user):
    talks = {name: talk(name) for name in ("cut", "cut-later", "gone-1", "gone-2", "gone-later")}
    talks["gone-1"].find("session/title")["data"]["title"] = "PRIVATE"
    paths = {name: user.write(one) for name, one in talks.items()}
    with user.daemon(MIRROR) as daemon:
        for name, path in paths.items():
            await_mirror(user, name, path)
        cut(paths["cut"], talks["cut"], 4)
        for name in ("gone-1", "gone-2"):
            shutil.rmtree(paths[name].parent)
        wait_for(lambda: len(daemon.events("lost")) == 2)
        assert told(daemon, "lost") == [["cut"], ["gone-1", "gone-2"]]
        assert "restore cut --now" in daemon.events("lost")[0]["body"]
        assert "PRIVATE" in user.run("list").stdout
        user.run("forget", "gone-1", "--yes", expect=0)
    assert not [one for one in user.state.rglob("*") if one.is_file() and b"PRIVATE" in one.read_bytes()]
    cut(paths["cut-later"], talks["cut-later"], 4)
    shutil.rmtree(paths["gone-later"].parent)
    with user.daemon(MIRROR) as daemon:
        wait_for(lambda: len(daemon.events("lost")) == 4)
    assert told(daemon, "lost")[2:] == [["cut-later"], ["gone-later"]]
    assert not user.json("jobs")["jobs"] and not daemon.poisoned()


def test_text_that_changes_inside_a_plain_log_is_told_as_a_loss(user):
    good = (path := put(user.home, talk("victim"), plain=True)).read_bytes()
    with user.daemon(MIRROR) as daemon:
        await_mirror(user, "victim", path)
        flip(path, good.index(b"KEEP") + 1)
        assert wait_for(lambda: told(daemon, "lost")) == [["victim"]]
    assert "text in it was overwritten" in user.run("show", "victim").stdout


def test_a_stuck_session_is_told_once_without_the_providers_words(user):
    path = user.write(conversation := talk("stuck", 1))
    with user.daemon() as daemon:
        for _ in range(4):
            count = len(conversation.rows)
            files.append(path, files.frame(refuse(conversation).rows[count:]))
            settle(user, daemon)
        assert sum("stuck" in ids for ids in told(daemon, "stuck")) == 1
        assert "Risk" not in daemon.log + daemon.notes.read_text()


def test_an_undelivered_notice_outlives_the_daemon_unless_it_is_out_of_date(user):
    user.write(faults.poisoned("mended"))
    user.write(faults.poisoned("broken"))
    with user.daemon("", ["false"]) as daemon:
        wait_for(lambda: "notification failed" in daemon.log)
    user.write(Conversation("mended", 4).turn().turn().turn().turn())
    with user.daemon() as daemon:
        assert wait_for(daemon.poisoned) == ["broken"]


def test_it_follows_a_moved_root_and_outlives_its_state_folder(user):
    left = user.write(talk("left-behind"))
    files.write_log(user.root / "disk", faults.poisoned("moved").rows)
    with user.daemon(MIRROR) as daemon:
        await_mirror(user, "left-behind", left)
        patch = f"- id: session-persistence-jsonl\n  config:\n    root: {user.root}/disk/sessions\n"
        (user.home / "cordis.patch.yml").write_text(patch)
        assert wait_for(daemon.poisoned) == ["moved"]
        state = user.state
        state.rename(user.root / "trash")
        path = files.write_log(user.root / "disk", faults.poisoned("later").rows)
        wait_for(lambda: "later" in daemon.poisoned() and (state / "daemon.lock").exists())
        await_mirror(user, "later", path)
        assert user.json("status")["daemon"]["pid"] == daemon.process.pid
    assert daemon.poisoned() == ["moved", "later"] and not daemon.events("lost")


def test_it_watches_without_a_state_folder_and_with_late_file_events(user):
    (user.root / "state").write_text("a file, so that no folder can be made here")
    (user.root / "sitecustomize.py").write_text(
        "from dshwatch import platform\n"
        "from watchdog.observers import Observer\n"
        "platform.current.has_prompt_file_events = False\n"
        "Observer.schedule = lambda *args, **options: None\n"
    )
    path = user.write(conversation := talk("victim", 1))
    with user.daemon("daemon.startup_budget_ms = 9000", PYTHONPATH=str(user.root)) as daemon:
        append_turn(conversation, path, [""])
        assert wait_for(daemon.poisoned) == ["victim"]
    assert user.json("status", expect=0)["counts"]["repairable"] == 1


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_poisoned_session_is_said_to_be_live_only_if_it_is_open(user, is_open, in_parts):
    conversation = talk("victim", 1)
    (folder := files.log_path(user.home, conversation.header).parent).mkdir(parents=True)
    with user.daemon() as daemon, open(folder / "session.lock", "w") as lock:
        if is_open:
            fcntl.flock(lock, fcntl.LOCK_EX)
        if in_parts:
            path = user.write(conversation)
            settle(user, daemon)
            append_turn(conversation, path, [""])
        else:
            user.write(conversation.turn([""]))
        (note,) = wait_for(lambda: daemon.events("poisoned"))
    assert [session["live"] for session in note["sessions"]] == [is_open]


@pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="needs D-Bus")
def test_a_desktop_notification_arrives_with_markup_escaped(user):
    from jeepney import new_method_return
    from jeepney.bus_messages import message_bus
    from jeepney.io.blocking import open_dbus_connection

    address = f"unix:path={user.root}/bus"
    command = ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address={address}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bus:
        try:
            bus.stdout.readline()
            with open_dbus_connection(address) as desktop, user.daemon(DBUS_SESSION_BUS_ADDRESS=address):
                desktop.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
                user.write(faults.poisoned("<b>会话\x1b"))
                while len((call := desktop.receive(timeout=20)).body) != 8:
                    pass
                desktop.send(new_method_return(call, "u", (1,)))
        finally:
            bus.terminate()
    assert call.body[3] == "A session in tmp cannot go on" and "(&lt;b&gt;会话\\x1b)" in call.body[4]
