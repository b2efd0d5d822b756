"""Restore and undo."""

import json
import shutil
from pathlib import Path

import pytest

from dshwatch.errors import Terminated
from dshwatch.history import backups
from tests.support import faults, files, records
from tests.support.conversation import Conversation, text
from tests.support.inside import Inside, before_each_write, grow
from tests.support.mirrored import flip, mirror_now


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


def _repair_each(user, *names):
    """One run each. Returns the home's files before each."""
    for name in names:
        user.write(faults.poisoned(name))
    stages = []
    for name in names:
        stages.append(user.files())
        user.run("repair", name, "--now", expect=0)
    return stages


def _sidebar(user):
    tables = json.loads((user.home / "storages/workspace.json").read_text())["tables"]
    return tables["workspaces"]["w"]["sessionIds"]


@pytest.mark.parametrize("words", [("restore", "victim"), ("undo",)])
@pytest.mark.parametrize("since", ["a turn", "a waiting prompt", "a migration and turns"])
def test_going_back_refuses_to_discard_newer_work_unless_forced(user, words, since):
    conversation = faults.poisoned(version=3)
    path = user.write(conversation)
    original = path.read_bytes()
    user.run("repair", "--all", "--now", expect=0)
    if since == "a turn":
        grow(conversation, path)
    elif since == "a waiting prompt":
        prompt = conversation.message("user", text("later"), {"kind": "user"})
        row = conversation.add(
            "agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [prompt]}
        )
        files.append(path, files.frame([row]))
    else:
        user.write(Conversation("victim", 4).turn().turn().turn())
    before = user.files()
    assert "newer turns" in user.run(*words, "--now", expect=4).stdout
    assert user.files() == before
    (job,) = user.json(*words, "--force", "--now", expect=0)["jobs"]
    assert user.files() == {path: original}
    user.run("undo", job["id"], "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize("words", [("restore", "victim"), ("undo",)])
def test_force_covers_the_work_that_was_there_and_no_more(user, words):
    conversation = faults.poisoned()
    path = user.write(conversation)
    original = path.read_bytes()
    user.run("repair", "victim", "--now", expect=0)
    grow(conversation, path)
    user.run(*words, "--force", expect=0)
    grow(conversation, path)
    before = user.files()
    assert "since --force" in user.run("run-pending", expect=4).stdout and user.files() == before
    user.run(*words, "--force", expect=0)
    files.append(path, files.frame([conversation.add("plan/mode", {"active": True})]))  # nothing was said
    user.run("run-pending", expect=0)
    assert path.read_bytes() == original


def test_each_undo_steps_further_back_whatever_the_clock_did(user, monkeypatch):
    times = iter(f"20{year}-01-01T00:00:00.000000+00:00" for year in (40, 30, 20, 10, 10, 10, 10, 10, 10, 10))
    real = backups.Backup
    monkeypatch.setattr(backups, "Backup", lambda *args, **more: real(*args, **more, time=next(times)))
    stages = _repair_each(user, "a", "b", "c")
    for stage in reversed(stages):
        (job,) = user.json("undo", "--now", expect=0)["jobs"]
        assert user.files() == stage
    user.run("undo", "--now", expect=2)
    user.run("undo", job["id"], "--now", expect=0)
    assert user.files() == stages[1]
    user.run("undo", "--now", expect=0)
    assert user.files() == stages[0]


def test_an_interrupted_undo_is_finished_by_the_next(user):
    paths = [user.write(faults.poisoned(name)) for name in "abcd"]
    before = user.files()
    user.run("repair", "a", "--now", expect=0)
    after_first = user.files()
    user.run("repair", "--all", "--now", expect=0)

    def stop(target):
        if str(target) == str(paths[2].with_name(".dshwatch.tmp")) and not stopped:
            stopped.append(target)
            raise Terminated

    stopped = []
    with before_each_write(stop):
        user.run("undo", "--now", expect=143)
    for stage in (after_first, before):
        user.run("undo", "--now", expect=0)
        assert user.files() == stage


@pytest.mark.parametrize("audit_too", [False, True])
@pytest.mark.parametrize("harm", ["manifest", "cleared"])
def test_undo_never_falls_back_on_an_earlier_run(user, harm, audit_too):
    _repair_each(user, "a", "b")
    last = max(user.state.glob("backups/*"))
    if harm == "manifest":
        (last / "manifest.json").write_text("{")
        if audit_too:
            (user.state / "audit.jsonl").unlink()
    else:
        user.run(*(("forget", "b") if audit_too else ("backups", "clear", "b")), "--yes", expect=0)
    before = user.files()
    user.run("undo", "--now", expect=4)
    assert user.files() == before
    user.run("undo", 1, "--now", expect=0)
    assert user.files() != before


def test_a_deleted_session_comes_back_from_its_newest_copy_and_into_the_sidebar(user):
    conversation = faults.poisoned()
    path = user.write(conversation)
    user.run("repair", "victim", "--now", expect=0)
    grow(conversation, path)
    user.run("checkpoint", "victim", expect=0)
    newest = path.read_bytes()
    user.run("restore", "victim", "--force", expect=0)
    user.run("restore", "victim", expect=0)
    shutil.rmtree(path.parent)
    records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", [])))
    for words in (["run-pending"], ["undo", "--now"]):  # asked for before, or not about, the deletion
        assert [job["state"] for job in user.json(*words, expect=4)["jobs"]] == ["dropped"]
    user.run("restore", "vic", "--now", expect=0)
    assert path.read_bytes() == newest and _sidebar(user) == ["victim"]


def test_a_copy_of_a_spoilt_log_does_not_outrank_a_checkpoint(user):
    path = user.write(Conversation("a", 4).turn())
    sound = path.read_bytes()
    user.run("checkpoint", "a", expect=0)
    path.write_bytes(b"rubbish")
    user.run("restore", "a", "--now", expect=0)
    shutil.rmtree(path.parent)
    user.run("restore", "a", "--now", expect=0)
    assert path.read_bytes() == sound


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_cut_session_comes_back_in_place_or_beside_the_newer_work(user, goes_on):
    whole, cut = Conversation("a", 4).turn().turn().turn(), Conversation("a", 4).turn()
    path = user.write(whole)
    records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", ["a"])))
    original = path.read_bytes()
    user.run("checkpoint", "a", expect=0)
    user.write(cut)
    assert "events-lost" in user.run("show", "a", "--json").stdout
    if goes_on:
        cut.time += 10**6
        grow(cut, path)
        current = path.read_bytes()
        assert "--as-new" in user.run("restore", "--all", "--now", expect=4).stdout
        (job,) = user.json("restore", "a", "--as-new", "--now", expect=0)["jobs"]
        new = user.sessions()[job["newId"]]
        assert path.read_bytes() == current and new["severity"] == "healthy" and new["id"] in _sidebar(user)
        assert files.marks(files.rows_of(new["path"])) == files.marks(whole.rows)
    else:
        user.run("restore", "--all", "--now", expect=0)
        user.run("restore", "a", "--now")  # asking twice must not cut it again
        assert path.read_bytes() == original
    assert user.sessions()["a"]["severity"] == "healthy"
    user.run("undo", "--now", expect=0)
    assert [check["code"] for check in user.sessions()["a"]["checks"]] == ["events-lost"]


def test_a_loss_without_a_copy_is_not_restored_and_can_be_dismissed(user):
    user.write(Conversation("a", 4).turn().turn().turn())
    user.run("dismiss", "a", expect=2)
    user.write(Conversation("a", 4).turn())
    mirror_now(user)
    for words in (["a"], ["a", "--as-new"], ["--all"]):
        user.run("restore", *words, "--now", expect=4)
    assert user.json("dismiss", "--all", expect=0)["dismissed"] == ["a"]
    assert user.sessions()["a"]["severity"] == "healthy"


def test_the_older_file_beside_a_damaged_log_becomes_a_session_of_its_own(user):
    old = Conversation("a", 3).turn().turn()
    user.write(old).with_name("session.v4.jsonl.zstd").write_bytes(
        files.frames(Conversation("a", 4).rows)[0] + b"x" * 99
    )
    before = user.files()
    (job,) = user.json("restore", "a", "--as-new", "--now", expect=0)["jobs"]
    assert files.marks(files.rows_of(user.sessions()[job["newId"]]["path"])) == files.marks(old.rows)
    user.run("undo", "--now", expect=0)
    assert user.files() == before
    assert job["newId"] not in user.run("restore", "--all", "--json").stdout


def test_restore_all_says_what_it_could_not_bring_back_and_leaves_out_the_dismissed(user):
    paths = [user.write(Conversation(name, 4).turn([])) for name in "abc"]
    before = user.files()
    user.run("checkpoint", "--all", expect=0)
    shutil.rmtree(user.home)
    next(path for path in user.state.glob("backups/*/0/*") if path.read_bytes() == before[paths[0]]).unlink()
    user.run("dismiss", "b", expect=0)
    (job,) = user.json("restore", "--all", "--now", expect=4)["jobs"]
    assert job["state"] == "incomplete" and "cannot bring back a" in job["message"]
    assert user.files() == {paths[2]: before[paths[2]]}


def test_a_copy_comes_back_in_the_encoding_of_the_store(user):
    conversation = Conversation("a", 4).turn()
    path = user.write(conversation)
    user.run("checkpoint", "a", expect=0)
    shutil.rmtree(path.parent)
    other = user.write(Conversation("b", 4).turn([]))
    other.with_suffix("").write_bytes(files.text_of(other))
    other.unlink()
    user.run("restore", "a", "--now", expect=0)
    assert files.rows_of(path.with_suffix("")) == conversation.rows and not path.exists()


@pytest.mark.parametrize("how", ["restore", "undo", "restore once deleted"])
def test_history_follows_a_rebound_folder(user, how):
    conversation, project = faults.poisoned(), user.root / "project"
    project.mkdir()
    user.write(conversation)
    user.run("repair", "victim", "--now", expect=0)
    user.run("rebind", "folder", "/tmp", project, "--now", expect=0)
    (moved,) = user.files()
    if how == "restore once deleted":
        shutil.rmtree(moved.parent)
    user.run(*(("undo", 1) if how == "undo" else ("restore", "victim")), "--now", expect=0)
    assert list(user.files()) == [moved]
    header, *rows = files.rows_of(moved)
    assert header == conversation.header | {"cwd": str(project)}
    assert (rows == conversation.rows[1:]) == (how != "restore once deleted")


def test_a_rebind_is_undone_only_if_nothing_was_said_since(user):
    conversation, project = Conversation("a", 4).turn(), user.root / "project"
    project.mkdir()
    user.write(conversation)
    before = user.files()
    user.run("rebind", "folder", "/tmp", project, "--now", expect=0)
    (moved,) = user.files()
    grow(conversation, moved)
    user.run("undo", "--now", expect=4)
    user.run("undo", "--force", "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize("what", ["a", "--all"])
def test_a_deleted_session_that_comes_back_shorter_is_not_called_healthy(user, what):
    conversation = Conversation("a", 4).turn()
    path = user.write(conversation)
    user.run("checkpoint", "a", expect=0)
    record = records.record()
    for row in record["record"]["rows"].values():
        row["seq"] = conversation.turn().seq - 1
    records.write_record(user.home, "a", record)
    shutil.rmtree(path.parent)
    user.run("restore", what, "--now", expect=0)
    assert [check["code"] for check in user.sessions()["a"]["checks"]] == ["events-lost"]


def test_a_symlink_that_a_job_removed_comes_back(user):
    path = user.write(Conversation("a", 4).turn([]))
    (link := user.home / "sessions/--elsewhere--/a").parent.mkdir()
    link.symlink_to(path.parent)
    user.run("repair", "--all", "--now", expect=0)
    assert not link.is_symlink() and path.exists()
    user.run("undo", "--now", expect=0)
    assert link.readlink() == path.parent


def test_a_deleted_session_comes_back_from_the_mirror_with_its_subagent_after_the_home_moved(user):
    child, fork = Conversation("child", 4).turn([]), Conversation("fork", 4).turn([])
    child.header |= {"origin": "subagent", "parentSession": "a", "delegationDepth": 1}
    fork.header |= {"parentSession": "a"}
    user.write(Conversation("stays", 4).turn([]))
    paths = [user.write(one) for one in (Conversation("a", 3).turn(), Conversation("a", 4).turn(), child)]
    wanted = {path.relative_to(user.home): data for path, data in user.files().items()}
    paths.append(user.write(fork))
    mirror_now(user)
    for path in paths:
        shutil.rmtree(path.parent, ignore_errors=True)
    user.home = user.home.rename(user.root / "elsewhere")
    user.run("--home", user.home, "restore", "a", "--now", expect=0)
    assert {path.relative_to(user.home): data for path, data in user.files().items()} == wanted


@pytest.mark.parametrize("deletion_is_seen", [False, True])
def test_a_session_that_was_spoilt_and_then_deleted_comes_back_whole(user, deletion_is_seen):
    cut, emptied, flipped = (user.write(Conversation(name, 4).turn().turn()) for name in "abc")
    user.write(Conversation("stays", 4).turn([]))
    whole = user.files()
    mirror_now(user)
    cut.write_bytes(files.frames(files.rows_of(cut))[0])
    emptied.write_bytes(b"")
    flip(flipped, len(whole[flipped]) // 2)
    user.run("scan")
    mirror_now(user)
    for path in (cut, emptied, flipped):
        shutil.rmtree(path.parent)
    if deletion_is_seen:
        mirror_now(user)
    user.run("restore", "--all", "--now", expect=0)
    assert user.files() == whole
    assert {one["severity"] for one in user.sessions().values()} == {"healthy"}
    for words in (["undo"], ["restore", "--all"]):
        mirror_now(user)
        user.run(*words, "--now", expect=0)
    assert user.files() == whole


def test_a_session_that_was_moved_by_a_job_and_then_deleted_counts_as_missing(user):
    user.write(Conversation("a", 4).turn())
    user.run("rebind", "folder", "/tmp", user.root, "--now", expect=0)
    (moved,) = user.files()
    shutil.rmtree(moved.parent)
    user.run("restore", "--all", "--now", expect=0)
    assert list(user.files()) == [moved]


@pytest.mark.parametrize("first", ["restore", "restore --all", "repair"])
def test_a_restore_of_what_is_back_already_does_not_spoil_it_again(user, first):
    path = user.write(faults.poisoned())
    user.run("repair", "victim", "--now", expect=0)
    user.run("checkpoint", "victim", expect=0)
    rows = files.rows_of(path)
    path.write_bytes(b"") if first == "repair" else shutil.rmtree(path.parent)
    user.run(*first.split(), *["victim"] * ("--all" not in first), "--now", expect=0)
    user.run("restore", "victim", "--now")
    assert files.rows_of(path) == rows


def test_undoing_a_conversion_of_an_older_file_leaves_the_log_beside_it_alone(user):
    older = user.write(Conversation("a", 3).turn())
    older.with_suffix("").write_bytes(files.text_of(older))
    older.unlink()
    user.write(Conversation("a", 4).turn().turn())
    before = user.files()
    user.run("repair", "--all", "--now", expect=0)
    assert user.files() != before
    user.run("undo", "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize("said", [False, True])
def test_undoing_a_move_of_two_formats_takes_force_only_for_what_was_said_since(user, said):
    conversation = Conversation("a", 4).turn().turn()
    user.write(Conversation("a", 3).turn())
    path = user.write(conversation)
    path.parent.rename(path.parent.with_name("misnamed"))
    before = user.files()
    user.run("repair", "--all", "--now", expect=0)
    files.append(path, files.frame([conversation.add("plan/mode", {"active": True})]))
    if said:
        grow(conversation, path)
    user.run("undo", "--now", expect=4 if said else 0)
    assert (user.files() == before) != said


def test_a_migrated_log_that_was_cut_to_its_header_is_restored_from_the_older_file(user):
    user.write(Conversation("a", 3).turn())
    before, migrated = user.files(), Conversation("a", 4).turn()
    user.write(migrated, files.frames(migrated.rows)[0])
    assert "restore a --now" in user.run("show", "a").stdout
    assert "later turns are gone" in user.run("restore", "--all", "--now", expect=0).stdout
    assert user.files() == before and user.sessions()["a"]["severity"] == "healthy"


def test_what_was_lost_beyond_the_copy_stays_lost(user):
    conversation, back = Conversation("a", 4).turn().turn(), Conversation("a", 4).turn().turn()
    path = user.write(conversation)
    mirror_now(user)
    grow(conversation, path)
    user.run("scan", expect=0)
    user.write(Conversation("a", 4).turn())
    assert "this copy lacks" in user.run("restore", "a", "--now", expect=0).stdout
    back.time += 10**6
    for _ in range(3):
        assert [check["code"] for check in user.sessions()["a"]["checks"]] == ["events-lost"]
        grow(back, path)


@pytest.mark.parametrize(("cut_is_seen", "scans"), [(False, True), (True, True), (False, False)])
def test_each_of_two_losses_ends_only_when_its_own_turns_are_back(user, cut_is_seen, scans):
    path, other = user.write(Conversation("a", 4).turn().turn().turn()), Conversation("a", 4).turn()
    mirror_now(user)
    other.time += 0 if cut_is_seen else 10**6
    other.open_turn().say(text("another way"))
    cut = Conversation("a", 4).turn()
    for conversation in (*[cut] * cut_is_seen, other.finish(), cut):
        user.write(conversation)
        if scans:
            user.run("scan", expect=0)
        mirror_now(user)
    user.run("restore", "a", "--now", expect=0)
    assert b"another way" not in files.text_of(path) and user.sessions()["a"]["severity"] == "warning"
    (job,) = user.json("restore", "a", "--as-new", "--now", expect=0)["jobs"]
    sessions = user.sessions()
    assert b"another way" in files.text_of(Path(sessions[job["newId"]]["path"]))
    assert sessions["a"]["severity"] == "healthy"


def test_a_log_that_is_cut_and_outgrows_its_old_length_at_once_is_no_failed_append(user):
    user.write(Conversation("a", 4).turn().turn())
    mirror_now(user)
    after = Conversation("a", 4).turn()
    after.time += 10**6
    user.write(after.turn().turn())
    assert "restore a --as-new" in user.run("show", "a").stdout


def test_a_log_that_is_cut_again_before_any_scan_has_lost_again(user):
    user.write(Conversation("a", 4).turn().turn())
    mirror_now(user)
    for _ in range(2):
        user.write(Conversation("a", 4).turn())
        assert "restore a --now" in user.run("show", "a").stdout
        user.run("restore", "a", "--now", expect=0)
    after = Conversation("a", 4).turn()
    after.time += 10**6
    user.write(after.turn())
    assert "restore a --as-new" in user.run("show", "a").stdout


def test_a_copy_without_a_header_does_not_outrank_an_earlier_one(user):
    conversation = Conversation("a", 4).turn()
    user.write(Conversation("stays", 4).turn([]))
    sound = (path := user.write(conversation)).read_bytes()
    mirror_now(user)
    path.write_bytes(b"".join(files.frames([b"not a header\n", *conversation.rows[1:]])))
    mirror_now(user)
    user.run("scan", expect=1)
    shutil.rmtree(path.parent)
    user.run("restore", "a", "--now", expect=0)
    assert path.read_bytes() == sound


@pytest.mark.parametrize("what", ["a", "--all"])
@pytest.mark.parametrize("since", ["cut", "cut and restored", "cut and went on"])
def test_a_cut_that_no_scan_saw_does_not_pass_for_the_whole_of_a_deleted_session(user, what, since):
    user.write(Conversation("stays", 4).turn([]))
    path, later = user.write(Conversation("a", 4).turn().turn().turn()), Conversation("a", 4).turn()
    whole = path.read_bytes()
    mirror_now(user)
    if since == "cut and went on":
        later.time += 10**6
        later.open_turn().say(text("another way"))
        later.finish()
    user.write(later)
    mirror_now(user)
    if since == "cut and restored":
        user.run("restore", "a", "--now", expect=0)
    shutil.rmtree(path.parent)
    user.run("restore", what, "--now", expect=0)
    if since == "cut and went on":
        assert b"another way" in files.text_of(path)
        assert [check["code"] for check in user.sessions()["a"]["checks"]] == ["events-lost"]
        (job,) = user.json("restore", "a", "--as-new", "--now", expect=0)["jobs"]
        assert files.text_of(Path(user.sessions()[job["newId"]]["path"])).count(b'"turn/end"') == 3
    else:
        assert path.read_bytes() == whole
    assert user.sessions()["a"]["severity"] == "healthy"


def test_a_cut_that_was_accepted_stays_cut_when_the_session_comes_back(user):
    path = user.write(Conversation("a", 4).turn().turn())
    mirror_now(user)
    meant = user.write(Conversation("a", 4).turn()).read_bytes()
    mirror_now(user)
    user.run("dismiss", "a", expect=0)
    shutil.rmtree(path.parent)
    user.run("restore", "a", "--now", expect=0)
    assert path.read_bytes() == meant


@pytest.mark.parametrize("daemon_sees_it", [False, True])
def test_restored_sessions_get_their_workspace_names_and_marks_back_in_a_new_sidebar(user, daemon_sees_it):
    folders = {name: str(user.root / name) for name in ("renamed", "made-anew", "gone-too")}
    for name, folder in folders.items():
        Path(folder).mkdir()
        (conversation := Conversation(name, 4).turn([])).header["cwd"] = folder
        user.write(conversation)
    table = {f"My {name}": (folder, [name]) for name, folder in folders.items()}
    document = json.loads(records.workspaces(list(table), **table))
    document["global"] |= {"pinnedSessionIds": ["made-anew"], "archivedSessionIds": ["gone-too"]}
    records.write_workspaces(user.home, records.pretty(document))
    mirror_now(user)
    shutil.rmtree(user.home)
    user.write(Conversation("fresh", 4).turn([]))
    table = {"New name": (folders["renamed"], []), "made-anew": (folders["made-anew"], [])}
    path = records.write_workspaces(user.home, records.workspaces(list(table), **table))
    if daemon_sees_it:
        mirror_now(user)
    user.run("restore", "--all", "--now", expect=0)
    document = json.loads(path.read_bytes())
    shown = {one["title"]: one["sessionIds"] for one in document["tables"]["workspaces"].values()}
    assert shown == {"New name": ["renamed"], "My made-anew": ["made-anew"], "My gone-too": ["gone-too"]}
    assert document["global"]["pinnedSessionIds"] == ["made-anew"]
    assert document["global"]["archivedSessionIds"] == ["gone-too"]


def test_a_restore_says_when_a_damaged_catalog_hides_the_session(user):
    user.write(Conversation("stays", 4).turn([]))
    path = user.write(Conversation("gone", 4).turn([]))
    mirror_now(user)
    shutil.rmtree(path.parent)
    next(user.root.glob("state/dshwatch/*/mirror/catalog.db")).write_bytes(b"rubbish" * 999)
    assert "daemon makes it anew" in user.run("restore", "gone", "--now", expect=2).stderr
    assert "daemon makes it anew" in user.run("restore", "--all", "--now", expect=4).stderr
    mirror_now(user)
    user.run("restore", "gone", "--now", expect=0)
    assert path.exists()
