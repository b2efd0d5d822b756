"""Stray files, misplaced folders and workspace.json."""

import json
import shutil

import pytest

from tests.support import faults, files, records
from tests.support.conversation import Conversation

BOM = b"\xef\xbb\xbf"


def decompressed_beside(log):
    log.with_suffix("").write_bytes(files.text_of(log))
    return log.with_suffix("")


def decompressed_instead(log):
    plain = decompressed_beside(log)
    log.unlink()
    return plain


def copied_to_the_project_folder(log):
    return shutil.copy(log, log.parent.parent / "backup.jsonl.zstd")


def moved_to_the_project_folder(log):
    return log.rename(log.parent.parent / "one.jsonl.zstd")


def copied_to_another_project(log):
    return shutil.copytree(log.parent, log.parents[2] / "--elsewhere--/one") / log.name


def folder_renamed(log):
    return log.parent.rename(log.parent.with_name("one-old")) / log.name


def file_renamed(log):
    return log.rename(log.with_name("session.v3.jsonl.zstd"))


@pytest.fixture
def log(user):
    user.write(Conversation("two", 4).turn())
    return user.write(Conversation("one", 4).turn())


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (decompressed_beside, "wrong-encoding"),
        (decompressed_instead, "wrong-encoding"),
        (copied_to_the_project_folder, "log-in-project-folder"),
        (moved_to_the_project_folder, "log-in-project-folder"),
        (copied_to_another_project, "duplicate-session"),
        (folder_renamed, "session-id-mismatch"),
        (file_renamed, "session-id-mismatch"),
    ],
)
def test_a_stray_is_named_put_right_and_can_be_put_back(user, log, damage, code):
    healthy = {path: files.rows_of(path) for path in user.files()}
    stray = damage(log)
    damaged = user.files()
    checks = user.json("scan", expect=1)["store"]["checks"]
    assert [(one["code"], one["severity"], one["path"]) for one in checks] == [
        (code, "repairable", str(stray))
    ]
    user.run("repair", "--all", "--now", expect=0)
    assert {path: files.rows_of(path) for path in user.files()} == healthy
    assert damaged[stray] in [path.read_bytes() for path in user.state.glob("quarantine/*/*/*")]
    user.run("backups", "clear", "--yes", expect=0)
    user.run("undo", "--now", expect=0)
    assert user.files() == damaged


def test_of_two_copies_the_one_that_contains_the_other_stays(user, log):
    stray = copied_to_another_project(log)
    stray.write_bytes(longer := b"".join(files.frames(Conversation("one", 4).turn().turn().rows)))
    user.run("repair", "--all", "--now", expect=0)
    assert log.read_bytes() == longer and not stray.parents[1].exists()


def test_copies_that_diverge_are_blocked(user, log):
    copied_to_another_project(log).write_bytes(
        b"".join(files.frames(Conversation("one", 4).open_turn("Other").rows))
    )
    before = user.files()
    assert user.json("scan")["store"]["severity"] == "blocked"
    user.run("repair", "--all", "--now")
    assert user.files() == before


def test_a_longer_log_with_a_damaged_header_is_not_replaced_by_a_stray(user, log):
    decompressed_beside(log)
    log.write_bytes(b"junk" * 9 + b"".join(files.frames(Conversation("one", 4).turn().turn().rows)[1:]))
    before = user.files()
    user.run("repair", "--all", "--now")
    assert user.files() == before


def test_two_folders_with_each_others_names_are_swapped(user, log):
    before, one, two = user.files(), log.parent, log.parent.with_name("two")
    one.rename(user.root / "aside")
    two.rename(one)
    (user.root / "aside").rename(two)
    user.run("repair", "--all", "--now", expect=0)
    assert user.files() == before


def test_a_misplaced_and_poisoned_log_is_moved_with_its_other_files_and_then_repaired(user):
    log = user.write(faults.poisoned("one"))
    log.with_name("notes.txt").write_text("mine")
    folder_renamed(log)
    user.run("repair", "one", "--now", expect=0)
    user.run("scan", expect=0)
    assert user.files().keys() == {log, log.with_name("notes.txt")}


def test_a_hidden_session_returns_to_its_workspace(user, log):
    log.write_bytes(files.frame(files.rows_of(log)))
    path = records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", ["two"])))
    before = user.files()
    assert [check["code"] for check in user.json("scan")["store"]["checks"]] == ["session-hidden"]
    user.run("repair", "--all", "--now", expect=0)
    assert path.read_bytes() == records.workspaces(["w"], w=("/tmp", ["one", "two"]))
    user.run("undo", "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize(
    "data",
    [
        BOM + records.workspaces(["w"], w=("/tmp", ["one", "two"])),
        records.workspaces(["gone", "w", "w"], w=("/tmp", ["one", "two"])),
        records.workspaces([], w=("/tmp", ["one", "two", "one"])),
        records.workspaces(["w", "x"], w=("/tmp", ["one"]), x=("/tmp", ["one", "two"])),
    ],
)
def test_a_workspace_file_that_the_harness_refuses_is_mended(user, log, data):
    path = records.write_workspaces(user.home, data)
    assert user.json("scan")["store"]["checks"][0]["path"] == str(path)
    user.run("repair", "--all", "--now", expect=0)
    assert json.loads(path.read_bytes()) == json.loads(records.workspaces(["w"], w=("/tmp", ["one", "two"])))
