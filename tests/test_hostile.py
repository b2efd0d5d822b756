"""Files that are not what their names say, and input past the limits."""

import os
import resource

import pytest
import zstandard

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.cache.survey import survey_home
from dshwatch.logs.follow import check_file
from dshwatch.settings import load_settings
from tests.support import faults, files, records
from tests.support.conversation import Conversation


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (700 << 20, 700 << 20))


def test_odd_files_stop_neither_a_scan_nor_the_daemon_nor_a_repair(user):
    project = user.write(faults.poisoned()).parents[1]
    for name in ("fifo", "folder", "empty", "foreign", "dangling", os.fsdecode(b"caf\xe9")):
        (project / name).mkdir()
    log = "session.v4.jsonl.zstd"
    os.mkfifo(project / "fifo" / log)
    os.mkfifo(project / "fifo/session.lock")
    (project / "folder" / log).mkdir()
    (project / "empty" / log).touch()
    (project / "foreign" / log).write_bytes(b"\x89PNG" * 100)
    (project / "dangling" / log).symlink_to("nowhere")
    (project / os.fsdecode(b"caf\xe9") / log).write_bytes(b"?")
    os.mkfifo(records.write_record(user.home, "victim", records.record()).with_name("pipe.json"))
    unchecked, blocked = ("fifo", "folder", "dangling"), ("empty", "foreign", "caf\udce9")
    expected = (
        dict.fromkeys(unchecked, "warning") | dict.fromkeys(blocked, "blocked") | {"victim": "repairable"}
    )
    assert {one: session["severity"] for one, session in user.sessions().items()} == expected
    assert "caf\\udce9" in user.run("scan", expect=1).stdout
    assert user.json("cache", "survey")["unreadable"] == ["pipe"]
    with user.daemon() as daemon:
        daemon.wait_for_systemd(b"1 repairable, 3 blocked")
    user.run("run-pending", expect=0)
    assert user.json("show", "victim")["severity"] == "healthy"


@pytest.mark.parametrize(
    ("filler", "limit"),
    [(b"x", "a row is longer than 64 MiB"), (b"\n", "rows are unreadable or out of sequence")],
)
def test_a_decompression_bomb_is_refused_under_a_cap_on_memory(user, filler, limit):
    conversation = Conversation("bomb", 4)
    stream = zstandard.ZstdCompressor().compressobj()
    bomb = b"".join(stream.compress(filler * (1 << 24)) for _ in range(64)) + stream.flush()
    user.write(conversation, files.frame(conversation.rows[:1]) + bomb * 16)
    session = user.json("show", "bomb", preexec_fn=capped, timeout=60)
    assert session["severity"] in ("warning", "blocked")
    assert any(limit in check["message"] for check in session["checks"])


def test_deep_nesting_is_said_to_be_unchecked_and_not_called_corrupt(user):
    conversation = Conversation("deep", 4).turn()
    nested = b"[" * 100_000 + b"]" * 100_000
    conversation.rows.append(
        b'{"type":"todo/write","seq":%d,"time":1,"data":{"todos":%s}}\n' % (conversation.seq, nested)
    )
    conversation.seq += 1
    user.write(conversation.turn())
    session = user.json("show", "deep", expect=0)
    assert [check["code"] for check in session["checks"]] == ["not-checked"]


@pytest.mark.parametrize("version", [0, 3, 4])
@pytest.mark.parametrize("level", [(b"[", b"]"), (b'{"a":', b"}"), (b'{"a":["x",', b'],"b":"some text"}')])
def test_deep_nesting_is_noticed_in_every_object_of_a_log(tmp_path, version, level):
    """A migration gives up at 3,000 levels, also in a member that no rule reads."""

    def codes(depth):
        lines = [
            files.line(row).replace(b'"HERE"', level[0] * depth + b"1" + level[1] * depth) for row in rows
        ]
        path = files.write_log(tmp_path, [rows[0], *lines[1:]])
        return {finding.code for finding in check_file(str(path)).findings}

    rows = Conversation("deep", version).turn().rows
    for one in files.objects(rows[1:]):
        one["further"] = "HERE"
        assert "not-checked" in codes(1500)
        assert "not-checked" not in codes(100)
        del one["further"]


def test_a_symlinked_home_shares_the_state_of_the_real_one(user):
    user.write(faults.poisoned())
    (user.root / "link").symlink_to(user.home)
    user.run("--home", user.root / "link", "repair", "--all", expect=0)
    user.run("run-pending", expect=0)
    user.run("scan", expect=0)


@pytest.fixture
def settings(user, monkeypatch):
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    return load_settings()


def test_a_folder_that_cannot_be_read_is_reported_and_stops_a_reclaim(user, settings, monkeypatch):
    locked = user.write(Conversation("locked", 4).turn()).parent
    user.write(Conversation("open", 4).turn())
    records.write_record(user.home, "locked", records.record())
    scandir = os.scandir

    def refuse(path):  # modes would not stop root
        if path == str(locked):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    report = Diagnosis(settings).report()
    assert [(check.code, check.path) for check in report.store.checks] == [("folder-unreadable", str(locked))]
    survey = survey_home(settings, settings.config.cache)
    assert survey.orphans == [] and not survey.guards[0].passes


def test_a_log_that_vanishes_during_a_scan_is_left_out(user, settings):
    path = user.write(Conversation("gone", 4).turn())
    diagnosis = Diagnosis(settings)
    path.unlink()
    assert diagnosis.report().sessions == []
