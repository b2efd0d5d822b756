"""Logs that load, and whose owners still cannot go on."""

import hashlib
import subprocess
import sys

import pytest

from tests.support import faults, files, harness
from tests.support.conversation import Conversation, text
from tests.support.mirrored import mirror_now


def codes(session):
    return [check["code"] for check in session["checks"]]


def refused(conversation, count=2, code="INVALID_REQUEST"):
    for _ in range(count):
        error = {"message": "Content Exists Risk", "code": code, "status": 400}
        conversation.open_turn().close_turn({"kind": "error", "error": error})
    return conversation


def with_image(user, name, content=b"a picture"):
    digest = hashlib.sha256(content).hexdigest()
    image = {
        "attachmentId": f"sha256:{digest}",
        "mediaType": "image/png",
        "bytes": 9,
        "width": 1,
        "height": 1,
    }
    conversation = Conversation(name, 4).open_turn()
    conversation.say([*text("Look"), {"type": "image", "attachment": image}])
    user.write(conversation.finish())
    path = user.home / "attachments/v1/objects" / digest[:2] / digest
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_stuck_session_quotes_the_error_and_previews_its_suspects(user):
    conversation = refused(Conversation("stuck", 4).turn())
    user.write(conversation)
    user.write(refused(Conversation("once", 4).turn(), 1))
    user.write(refused(Conversation("busy", 4).turn(), 3, "RATE_LIMIT"))
    found = user.sessions()
    assert {name: codes(one) for name, one in found.items()} == {
        "stuck": ["session-stuck"],
        "once": [],
        "busy": [],
    }
    (check,) = found["stuck"]["checks"]
    assert "Content Exists Risk" in check["harnessError"] and "Content Exists Risk" not in check["message"]
    shown = user.run("show", "stuck", expect=0).stdout
    assert "KEEP-ask-2" in shown and f"dshwatch hide stuck {check['seqs'][0]} --dry-run" in shown
    assert "KEEP-ask-2" in user.run("hide", "stuck", check["seqs"][0], "--dry-run", expect=0).stdout
    assert "hide" in user.run("repair", "stuck", expect=4).stderr


def test_refusals_count_neither_while_a_log_is_broken_nor_from_before_its_repair(user):
    conversation = refused(faults.poisoned())
    path = user.write(conversation)
    assert "session-stuck" not in codes(user.sessions()["victim"])
    user.run("repair", "victim", "--now", expect=0)
    assert codes(user.sessions()["victim"]) == []
    count = len(conversation.rows)
    files.append(path, files.frame(refused(conversation).rows[count:]))
    assert codes(user.sessions()["victim"]) == ["session-stuck"]


def test_sessions_of_a_missing_folder_are_grouped_and_well_again_once_it_is_back(user):
    for name, cwd in (("a", user.root / "gone"), ("b", user.root / "gone"), ("c", "C:\\work"), ("d", None)):
        conversation = Conversation(name, 4).turn()
        conversation.header["cwd"] = str(cwd)
        if not cwd:
            del conversation.header["cwd"]
        user.write(conversation)
    assert {name: codes(one) for name, one in user.sessions().items()} == {
        **dict.fromkeys("abc", ["project-folder-missing"]),  # noqa: RUF024 (it is only compared)
        "d": ["no-project-folder"],
    }
    shown = user.run("scan", expect=0).stdout
    assert "2 sessions: project-folder-missing" in shown and shown.count(str(user.root / "gone")) >= 1
    assert f"rebind folder {user.root / 'gone'} NEW" in user.run("show", "a").stdout
    (user.root / "gone").mkdir()
    assert user.sessions()["a"]["severity"] == "healthy"


def test_an_image_must_be_whole_and_comes_back_from_the_mirror_unasked_only_if_it_rotted(user):
    paths = {name: with_image(user, name, name.encode()) for name in ("gone", "empty", "rotten")}
    with_image(user, "gone-too", b"gone")
    mirror_now(user)
    never_seen = with_image(user, "unseen", b"unseen")
    paths["gone"].unlink()
    paths["empty"].write_bytes(b"")
    paths["rotten"].write_bytes(b"rotton")
    never_seen.write_bytes(b"unseem")
    assert {name: (one["severity"], one["needsConsent"]) for name, one in user.sessions().items()} == {
        "gone": ("repairable", True),
        "gone-too": ("repairable", True),
        "empty": ("repairable", True),
        "rotten": ("repairable", False),
        "unseen": ("blocked", False),
    }
    user.run("repair", "--all", "--now", expect=0)
    assert all(path.read_bytes() == name.encode() for name, path in paths.items())
    user.run("salvage", "unseen", "--now", expect=0)
    user.run("scan", expect=0)


def test_a_store_that_opens_nothing_is_said_to_by_show_status_and_the_health_line(user):
    user.write(Conversation("a", 4).turn())
    other = user.write(Conversation("b", 4).turn())
    other.with_suffix("").write_bytes(files.text_of(other))
    shown = user.run("show", "a", expect=1).stdout
    assert "wrong-encoding" in shown and "repair --all --now" in shown
    for words in ("scan", "status"):
        assert "the harness can open none of them: wrong-encoding" in user.run(words).stdout


def test_repair_does_not_call_a_log_sound_that_it_never_checked(user):
    user.write(Conversation("s", 4).turn()).with_name("session.v9.jsonl.zstd").write_bytes(b"?")
    assert "needs no repair" not in user.run("repair", "s", expect=4).stderr


@pytest.mark.parametrize("place", ["logs.follow.Follower.advance", "repair.engine.planner.plan"])
def test_a_bug_of_ours_is_said_to_be_one_and_is_not_remembered(user, place):
    user.write(faults.poisoned())
    script = f"""
from unittest import mock
from dshwatch.cli.main import main
with mock.patch("dshwatch.{place}", side_effect=KeyError("PRIVATE")):
    raise SystemExit(main(["scan"]))"""
    done = subprocess.run([sys.executable, "-c", script], env=user.env, capture_output=True, text=True)
    assert (
        done.returncode == 4
        and "dshwatch-failed" in done.stdout
        and "dshwatch failed: KeyError" in done.stdout
    )
    assert "salvage" not in done.stdout and "PRIVATE" not in done.stdout + done.stderr
    assert user.sessions()["victim"]["severity"] == "repairable"


def test_a_harness_that_cannot_be_asked_is_unavailable_in_its_own_words_and_stops_no_repair(user):
    user.fake(
        "dsh", '[ "$1" = --version ] && echo 0.1.0-rc.8 && exit\necho "Error: no profile sdk" >&2; exit 1'
    )
    user.write(faults.poisoned())
    validator = user.json("scan")["validator"]
    assert validator.startswith("UNAVAILABLE") and "no profile sdk" in validator
    user.run("repair", "victim", "--now", expect=0)


@pytest.mark.harness
def test_a_later_releases_log_is_a_warning_only_if_the_installed_one_refuses_it(user):
    conversation = Conversation("later", 4).turn()
    conversation.add("workspace-root/change", {"cwd": "/var/tmp"})
    user.write(conversation.turn())
    windows = faults.poisoned("windows")
    windows.header["cwd"] = "C:\\work"
    user.write(windows)
    assert [(one["code"], one["severity"]) for one in user.sessions()["later"]["checks"]] == [
        ("newer-harness", "info")
    ]
    user.install(harness.LATEST)
    assert user.sessions()["later"]["severity"] == "warning"
    assert [job["state"] for job in user.json("repair", "--all", "--now", expect=0)["jobs"]] == ["done"]
