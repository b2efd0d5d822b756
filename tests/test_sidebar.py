"""workspace.json, and a session's place in the sidebar."""

import json

import pytest

from dshwatch.cache import seqs
from dshwatch.history.mirror import Mirror
from dshwatch.jobs.companions import mend_workspaces, reset_record
from dshwatch.jobs.intents import StoreRepair
from dshwatch.jobs.kinds import store
from dshwatch.problems.findings import Outcome
from dshwatch.store.sidebar import lists_more
from dshwatch.store.workspaces import archived_ids, is_sound, judge
from tests.support import files, harness, records
from tests.support.inside import Inside
from tests.support.stores import put, scanner_of, session, verdicts

WORKSPACE_PLUGIN = ["@deepseek-ai/dsh-workspace"]
SOUND = records.workspaces(["w"], w=("/tmp", ["one", "two"]))
KEPT_ROWS = {
    name: records.record()["record"]["rows"][name] | {"seq": -1} for name in ("title", "sessionListMetadata")
}


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


def changed(state=None, workspace=None):
    document = json.loads(SOUND)
    document["global"] |= state or {}
    document["tables"]["workspaces"]["w"] |= workspace or {}
    return records.pretty(document)


EVIDENT = [
    b"\xef\xbb\xbf" + SOUND,
    SOUND.decode().encode("utf-16"),
    SOUND + b"\0" * 40,
    records.workspaces(["gone", "w", "w"], w=("/tmp", ["one", "two"])),
    records.workspaces([], w=("/tmp", ["one", "two", "one"])),
    records.workspaces(["w", "x"], w=("/tmp", ["one"]), x=("/tmp", ["one", "two"])),
    changed({"defaultWorkspaceId": None}),
    changed({"pendingMutation": None}),
    changed({"pendingMutation": {"operation": "create", "workspaceId": "w"}}),
    changed({"pendingMutation": {"operation": "delete", "workspaceId": "w"}}),
    changed(workspace={"updatedAt": 1_767_225_600_000}),
    changed(workspace={"createdAt": None}),
]


@pytest.fixture
def log(user):
    put(user.home, session("two"))
    return put(user.home, session("one"))


def test_what_is_evident_is_mended_and_what_the_harness_accepts_is_left():
    for data in EVIDENT:
        verdict = judge(data)
        assert verdict.complaints and verdict.mended == json.loads(SOUND), data
    unfinished = json.loads(records.workspaces(["w"], w=("/tmp", ["one"]), x=("/tmp", ["one"])))
    unfinished["global"]["pendingMutation"] = {"operation": "create", "workspaceId": "x"}
    later = {"unit": {"name": "workspace", "version": 3}, "global": 5}
    assert all(is_sound(records.pretty(one)) for one in (unfinished, later)) and is_sound(
        changed({"defaultWorkspaceId": "gone"})
    )


@pytest.mark.harness
def test_the_harness_refuses_the_file_and_accepts_it_once_mended(user, log):
    state = {"defaultWorkspaceId": None, "pendingMutation": {"operation": "create", "workspaceId": "w"}}
    path = records.write_workspaces(user.home, changed(state | {"archivedSessionIds": ["two"]}))
    assert "workspaces" not in harness.judge(user.home, [], plugins=WORKSPACE_PLUGIN)[0]
    (check,) = user.json("scan", expect=1)["store"]["checks"]
    assert check["path"] == str(path) and "workspaceController" in check["harnessError"]
    user.run("repair", "--all", "--now", expect=0)
    assert harness.judge(user.home, [], plugins=WORKSPACE_PLUGIN)[0]["workspaces"] == [["one", "two"]]
    assert archived_ids(scanner_of(user).home) == {"two"}


def test_a_cut_file_is_set_aside_and_the_user_is_told_what_that_forgets(user, log):
    for data in (b"", b"\0" * 300, b"{}", b"null", SOUND[:150]):
        path = records.write_workspaces(user.home, data)
        assert verdicts(user) == [("workspace-invalid", "repairable")]
    assert "pinned or archived" in user.run("repair", "--all", "--now", expect=0).stdout and not path.exists()
    user.run("undo", "--now", expect=0)
    assert path.read_bytes() == SOUND[:150]


def test_a_cut_file_comes_back_from_the_mirror(user, log):
    path, scanner = records.write_workspaces(user.home, b""), scanner_of(user)
    Mirror(scanner.settings).objects.set_workspaces(SOUND, lists_more)
    work = store.prepare(StoreRepair(), scanner, user.root / "scratch")
    assert [(change.path, change.content) for change in work.changes] == [(path, SOUND)]


def test_a_hidden_session_returns_to_its_workspace_and_keeps_its_place(user, log):
    log.write_bytes(files.frame(files.rows_of(log)))
    records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", ["two"])))
    before = user.files()
    assert verdicts(user) == [("session-hidden", "repairable")]
    user.run("repair", "--all", "--now", expect=0)
    assert records.sidebar(user.home) == {"/tmp": ["one", "two"]}
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_a_session_that_comes_back_gets_a_workspace_if_its_folder_has_none(user):
    path = records.write_workspaces(user.home, SOUND)
    returning = [
        Outcome(4, "back", str(user.root)),
        Outcome(4, "child", "/tmp", subagent=True),
        Outcome(4, "x", "/gone"),
    ]
    (change,) = mend_workspaces(scanner_of(user).home, returning)
    path.write_bytes(change.content)
    assert is_sound(change.content)
    assert records.sidebar(user.home) == {"/tmp": ["one", "two"], str(user.root): ["back"]}


def test_a_reset_keeps_what_names_and_sorts_a_session_in_both_caches(user, monkeypatch):
    record, home = records.record()["record"], scanner_of(user).home
    path = records.write_record(user.home, "one", records.record())
    single = {
        "unit": {"name": "session_projcache", "version": 3},
        "tables": {"sessions": {"one": record, "two": record}},
    }
    home.single_file_cache.write_bytes(records.pretty(single))
    reset = record | {"rows": KEPT_ROWS}

    def resets():
        return {change.path: change.content for change in reset_record(home, "one")}

    single["tables"]["sessions"]["one"] = reset
    own = {path: records.pretty({"version": 7, "record": reset})}
    assert resets() == own | {home.single_file_cache: records.pretty(single)}
    monkeypatch.setattr(seqs, "_SMALL", 0)
    assert resets() == own
    path.unlink()
    single["tables"]["sessions"]["two"] = reset
    assert resets() == {home.single_file_cache: records.pretty(single)}
