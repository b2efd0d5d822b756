"""Stray files, twins, permissions, and subagents that disagree with their parents."""

import os
import random
import shutil
import subprocess

import pytest

from dshwatch.store import access
from dshwatch.store.review import review_store
from tests.support import faults, files, harness, records
from tests.support.conversation import Conversation
from tests.support.inside import Inside
from tests.support.stores import put, review, scanner_of, session, verdicts


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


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


def test_copies_that_diverge_are_blocked_until_one_is_chosen(user, log):
    other = copied_to_another_project(log)
    other.write_bytes(
        chosen := b"".join(files.frames(Conversation("one", 4).open_turn("Other").finish().rows))
    )
    record = records.write_record(user.home, "one", records.record())
    before, checks = user.files(), review(user).checks
    assert {(check.severity, check.fix[-2]) for check in checks} == {
        ("blocked", str(log)),
        ("blocked", str(other)),
    }
    user.run("repair", "--all", "--now")
    assert user.run("repair", "one", "--keep", log.parent.with_name("two"), "--now").returncode
    assert user.files() == before
    assert "Other" in user.run("export", other, expect=0).stdout
    user.run("repair", "one", "--keep", other, "--now", expect=0)
    assert log.read_bytes() == chosen and verdicts(user) == [] and b"titleInput" not in record.read_bytes()
    user.run("undo", "--now", expect=0)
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


@pytest.mark.parametrize("seed", range(int(os.environ.get("DSHWATCH_STORE_SEEDS", 25))))
def test_however_logs_are_scattered_no_message_leaves_the_home_and_undo_restores_it(user, seed):
    rng = random.Random(seed)
    put(user.home, session("anchor"))
    for _ in range(rng.randint(2, 6)):
        conversation = session(name := rng.choice("ab"), version=rng.choice([3, 4, 4]))
        for turn in range(rng.randint(0, 2)):
            conversation.open_turn(f"KEEP-{name}-{turn}" + rng.choice(["", "", "", "-other"])).finish()
        scratch = put(user.root / "scratch", conversation, plain=rng.random() < 0.3)
        project = user.home / "sessions" / rng.choice(["--tmp--", "--tmp--", "--elsewhere--"])
        place = project / rng.choice([name, name, name, "a", "b", "old", ""]) / scratch.name
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(b"" if rng.random() < 0.1 else scratch.read_bytes())

    def said(logs):
        """Of a session's logs in one folder and encoding, the harness reads only the newest."""
        newest = {}
        for log in sorted(logs):
            if rows := files.rows_of(log):
                newest[
                    rows[0]["id"], log.parent if log.parents[2].name == "sessions" else log, log.suffix
                ] = rows
        return {(rows[0]["id"], mark) for rows in newest.values() for mark in files.marks(rows)}

    before = user.files()
    messages, found = said(before), review(user)
    user.run("repair", "--all", "--now")
    assert said(user.files()) >= messages
    left = verdicts(user)
    uncovered = any(check.code == "session-hidden" for check in found.checks)  # an older format beneath it
    assert uncovered or all(severity == "blocked" for _, severity in left), left
    assert bool(left) <= (found.store().severity == "blocked")
    if user.files() != before:
        user.run("undo", "--now", expect=0)
        assert user.files() == before


def crashed_fork(conversation):
    conversation.add("session/end-seed", {"inherited": True})
    conversation.header.update(isSeeded=True, parentSession="one", createdAt=conversation.time)
    return conversation


@pytest.mark.parametrize("project", ["--elsewhere--", "--a--"])
def test_a_crashed_forks_copy_never_replaces_its_original(user, project):
    original = put(user.home, session("one"))
    copy = put(user.home, crashed_fork(session("one")), project)
    for turns in (session("one"), session("one").turn()):
        put(user.home, turns)
        plan = review(user).rearrangement
        assert (plan.moves, plan.leaving) == ({}, {str(copy)})
    put(user.home, session("one"))
    put(user.home, crashed_fork(session("one")).turn(), project)
    found = review(user)
    assert found.rearrangement.leaving == set() and found.by_log[str(original)][0].severity == "blocked"


def empty_twin(log, twin):
    twin.mkdir()
    (twin / log.name).touch()


def linked_twin(log, twin):
    twin.symlink_to(log.parent)


def linked_to_a_copy(log, twin):
    twin.symlink_to(shutil.copytree(log.parent, log.parents[4] / "outside"))


def linked_log(log, twin):
    twin.mkdir()
    (twin / log.name).symlink_to(log)


@pytest.mark.parametrize("make", [empty_twin, linked_twin, linked_to_a_copy, linked_log])
def test_a_twin_counts_by_its_name_whatever_it_holds(user, log, make):
    healthy = user.files()
    (twin := log.parents[2] / "--elsewhere--/one").parent.mkdir()
    make(log, twin)
    assert verdicts(user) == [("duplicate-session", "repairable")]
    user.run("show", "one", expect=1)
    user.run("repair", "--all", "--now", expect=0)
    assert user.files() == healthy and not os.path.lexists(twin)
    assert make is not linked_to_a_copy or (user.root / "outside" / log.name).exists()
    user.run("undo", "--now", expect=0)
    assert verdicts(user) == [("duplicate-session", "repairable")]


def test_an_emptied_log_gives_way_to_a_stray_copy(user, log):
    stray = copied_to_the_project_folder(log)
    log.write_bytes(b"")
    assert review(user).rearrangement.moves == {str(log): str(stray)}


def test_a_log_does_not_move_onto_one_that_stays(user, log):
    two = log.parent.with_name("two") / log.name
    put(user.home, Conversation("one", 4).open_turn("Other")).replace(two)
    put(user.home, session("one"))
    put(user.home, session("two"), "--elsewhere--")
    found = review(user)
    assert found.rearrangement.leaving == set() and {check.severity for check in found.checks} == {"blocked"}


def test_a_folder_that_the_harness_takes_for_the_right_one_is_no_mismatch(user):
    """A symlink stands in for a file system that ignores case."""
    put(user.home, session("windows", "C:\\Work\\App"), "--c-work-app--")
    log = put(user.home, session("aliased", "/Tmp"), "--tmp--")
    (user.home / "sessions/--Tmp--").symlink_to("--tmp--")
    assert verdicts(user) == []
    stray = decompressed_beside(log)
    plan = review(user).rearrangement
    assert (plan.moves, plan.leaving) == ({}, {str(stray)})


def test_sessions_behind_a_symlink_are_said_to_be_unchecked(user, log):
    (user.home / "sessions/--other--").symlink_to(put(user.root / "disk", session("x", "/other")).parents[1])
    assert verdicts(user) == [("not-checked", "warning")]


def test_what_stops_the_store_shows_without_reading_any_log(user, log):
    stray = decompressed_beside(log)
    assert [check.path for check in review_store(scanner_of(user)).checks] == [str(stray)]


def test_what_the_user_may_not_use_is_broken_and_one_command_gets_it_all_back(user, log, monkeypatch):
    """Modes do not bind root, so the system's answers are given here."""
    logs = [put(user.home, session(name)) for name in "abcd"]
    (lock := log.with_name("session.lock")).touch()
    denied = {str(lock)}
    monkeypatch.setattr(access, "can_access", lambda path, write=False, folder=None: path not in denied)
    found = review(user)
    assert list(found.by_log) == [str(log)] and verdicts(user) == [("access-denied", "blocked")]
    assert f"chmod -R u+rwX {lock}" in found.checks[0].message
    denied |= set(map(str, logs))
    found = review(user)
    assert len(found.by_log) == found.checks[0].count == 5 and len(found.checks) == 1
    assert found.checks[0].message.endswith(f"chmod -R u+rwX {user.home}")


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs a user whom modes bind")
def test_a_folder_that_cannot_be_read_stops_the_store_until_the_command_is_run(user, log):
    log.parent.chmod(0)
    (check,) = user.json("scan", expect=1)["store"]["checks"]
    assert (check["code"], check["severity"]) == ("folder-unreadable", "blocked")
    user.run("show", "two", expect=1)
    subprocess.run(check["message"].partition("run: ")[2], shell=True, check=True)
    user.run("scan", expect=0)


def test_a_folder_that_fails_to_be_listed_is_broken_too(user, log):
    scanner = scanner_of(user)
    scanner.listing.unreadable[str(log.parent)] = "Input/output error"
    (check,) = review_store(scanner).checks
    assert check.code == "folder-unreadable" and check.problem.stops_store


def family(name, created_at=7, label="l"):
    parent = session(name, version=3)
    entry = {"version": 0, "childId": f"{name}-child", "childCreatedAt": 7, "mode": "one-shot", "label": "l"}
    parent.add("subagent/catalog", entry)
    child = session(f"{name}-child", version=3, origin="subagent", parentSession=name, createdAt=created_at)
    child.add("subagent/descriptor", {"version": 3, "mode": "one-shot", "provider": "spawn", "label": label})
    return parent, child


@pytest.mark.harness
def test_parents_and_subagents_are_made_to_agree_as_the_migration_demands(user):
    for one in (*family("sound"), *family("time", created_at=5), *family("label", label="other")):
        put(user.home, one)
    names = ["sound", "time", "label"]
    ours = {name: one["checks"] for name, one in user.sessions().items() if one["checks"]}
    errors = {name: one.get("error") for name, one in harness.judge(user.home, names, mode="read")[1].items()}
    assert ours.keys() == {"time", "label"} and not errors["sound"]
    assert all(
        check["code"] == "catalog-mismatch" and check["harnessError"] in errors[name]
        for name, (check,) in ours.items()
    )
    user.run("repair", "time", "--now", expect=0)
    assert not any("error" in one for one in harness.judge(user.home, names)[1].values())
    assert verdicts(user) == []
