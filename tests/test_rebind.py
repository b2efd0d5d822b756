"""Following a moved project folder, changing a preset, and regrouping the sidebar."""

import json

import pytest

from dshwatch.repair.edits.rebind import Relocation
from tests.support import files, harness, records
from tests.support.inside import Inside
from tests.support.stores import BASE, WEB, key_of, profile, put, review, session


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


@pytest.fixture
def new(user):
    (folder := user.root / "账单 2-b").mkdir()
    return folder


def cwds(user):
    """By id and format, what each log's header names, if the log lies where that says."""
    logs = user.home.glob("sessions/*/*/*.jsonl*")
    headers = {path: json.loads(files.text_of(path).partition(b"\n")[0]) for path in logs}
    assert all(path.parents[1].name == key_of(header.get("cwd")) for path, header in headers.items())
    return {(header["id"], header["version"]): header.get("cwd") for header in headers.values()}


@pytest.mark.parametrize(
    ("old", "new", "path", "moved"),
    [
        ("/a/b", "/c", "/a/b", "/c"),
        ("/a/b", "/c", "/a/b/d/", "/c/d"),
        ("/a/b", "/c", "/a/bb", None),
        ("/a/b", "/c", "/A/b", None),
        ("/a", "/a/b", "/a/x", "/a/b/x"),
        ("/a", "/a/b", "/a/b", None),
        ("/a/b", "/a", "/a/b/b", "/a/b"),
        ("C:\\Work\\", "/home/me", "c:/work/App\\src", "/home/me/App/src"),
        ("C:\\Work", "/home/me", "D:\\Work", None),
        ("\\\\server\\share", "/mnt", "\\\\server\\share\\x", "/mnt/x"),
        ("/Users/me", "D:\\me", "/Users/me/a/b", "D:\\me\\a\\b"),
        ("C:\\work", "C:\\Work", "C:\\work", "C:\\Work"),
        ("/", "/c", "C:\\x", None),
        ("", "/c", None, "/c"),
        ("", "/c", "/a", None),
        ("/a", "/c", None, None),
    ],
)
def test_what_lies_at_or_below_the_old_folder_moves(old, new, path, moved):
    assert Relocation(old, new)(path) == moved


@pytest.mark.harness
def test_the_harness_goes_on_in_a_renamed_folder(user):
    (old := user.root / "billing").mkdir()
    with harness.running(user.home, cwd=str(old)) as say:
        say("one", "KEEP-ask")
    records.write_workspaces(user.home, records.workspaces(["billing"], billing=(str(old), ["one"])))
    new, before = old.rename(user.root / "账单 2"), user.files()
    user.run("rebind", "folder", old, new, "--now", expect=0)
    assert list(cwds(user).values()) == [str(new)]
    assert {one["severity"] for one in user.sessions().values()} == {"healthy"}
    listing, judged = harness.judge(user.home, ["one"], plugins=["@deepseek-ai/dsh-workspace"])
    assert judged["one"].get("marks") == ["KEEP-ask"] and listing["workspaces"] == [["one"]]
    record = json.loads((user.home / "storages/session_projcache/sessions/one.json").read_bytes())["record"]
    assert record["identity"]["cwd"] == str(new) and record["rows"]["title"]["val"]
    assert '"title": "账单 2"' in (user.home / "storages/workspace.json").read_text(encoding="utf-8")
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_every_format_file_and_change_of_directory_follows(user, new):
    put(user.home, session("migrated", "/old", version=0))
    put(user.home, session("migrated", "/old")).with_name("notes.txt").write_text("mine")
    put(user.home, session("below", "/old/src", version=3))
    put(user.home, session("child", "/old", origin="subagent", parentSession="migrated"))
    put(user.home, session("beside", "/older"))
    put(user.home, session("there", new))
    visitor = session("visitor")
    for cwd in ("/old/src", "/tmp", "/old"):
        visitor.add("working-directory/change", {"cwd": cwd})
    visited = put(user.home, visitor)
    torn = put(user.home, session("torn", "/old"))
    files.append(torn, tail := files.frame([{"type": "turn/start"}])[:-9])
    table = {"w": ("/old", ["migrated", "torn"]), "x": (str(new), ["there"]), "y": ("/old/src", ["below"])}
    records.write_workspaces(user.home, records.workspaces(["w", "x", "y"], **table))
    before = user.files()
    assert "5 sessions" in user.run("rebind", "folder", "/old/", new, "--dry-run", expect=0).stdout
    assert user.files() == before
    user.run("rebind", "folder", "/old/", new, "--now", expect=0)
    assert cwds(user) == {
        **dict.fromkeys(
            [("migrated", 0), ("migrated", 4), ("child", 4), ("torn", 4), ("there", 4)], str(new)
        ),
        ("below", 3): str(new / "src"),
        ("beside", 4): "/older",
        ("visitor", 4): "/tmp",
    }
    project = user.home / "sessions" / key_of(new)
    assert (project / "migrated/notes.txt").exists() and (project / "torn" / torn.name).read_bytes().endswith(
        tail
    )
    assert [row["data"]["cwd"] for row in files.rows_of(visited)[-3:]] == [str(new / "src"), "/tmp", str(new)]
    assert records.sidebar(user.home) == {
        str(new): ["migrated", "torn", "there"],
        str(new / "src"): ["below"],
        "/tmp": ["visitor"],
    }
    assert not (user.home / "sessions/--old--").exists()
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_a_home_from_windows_and_a_session_without_a_folder_find_one(user, new):
    put(user.home, session("carried", "C:\\Users\\me\\App"))
    put(user.home, session("homeless", None))
    user.run("rebind", "folder", "c:\\users\\me\\app", new, "--now", expect=0)
    user.run("rebind", "folder", "", new, "--now", expect=0)
    assert cwds(user) == {("carried", 4): str(new), ("homeless", 4): str(new)}


def test_a_folder_that_the_user_renamed_to_match_is_not_moved_back(user, new):
    log = put(user.home, session("one", "/old"), key_of(new))
    before, (check,) = user.files(), review(user).checks
    assert check.fix == ["dshwatch", "rebind", "folder", "/old", str(new), "--now"]
    assert user.run("repair", "--all", "--now").returncode and user.files() == before
    user.run(*check.fix[1:], expect=0)
    assert list(user.files()) == [log] and review(user).checks == []


def test_what_cannot_be_rebound_is_named_and_left_whole(user, new):
    put(user.home, session("sound", "/old"))
    left = [
        put(user.home, session(name, "/old", version)) for name, version in (("future", 9), ("emptied", 4))
    ]
    left[1].write_bytes(b"")
    left += [put(user.home, session("twin", "/old"), project) for project in ("--old--", "--copy--")]
    before = user.files()
    user.run("rebind", "folder", "/old", user.root / "mistyped", "--now", expect=2)
    assert "no session is in" in user.run("rebind", "folder", "/mistyped", new, "--now", expect=4).stdout
    said = user.run("rebind", "folder", "/old", new, "--now", "--verbose", expect=4).stdout
    assert all(name in said for name in ("future", "emptied", "twin"))
    assert all(path.read_bytes() == before[path] for path in left) and list(
        user.home.glob(f"*/{key_of(new)}/sound")
    )


def test_sessions_get_another_preset(user):
    profile(user.home, "web", [BASE, WEB])
    selected, moved_on = session("selected", agentPreset="minimal"), session("moved-on", agentPreset="gone")
    selected.add("agent-preset/selected", {"agentPreset": "gone"})
    moved_on.add("agent-preset/selected", {"agentPreset": "ptc"})
    logs = [
        put(user.home, one) for one in (session("born", version=3, agentPreset="gone"), selected, moved_on)
    ]
    before = user.files()
    warned = {
        name
        for name, one in user.sessions().items()
        if [check["code"] for check in one["checks"]] == ["preset-missing"]
    }
    assert warned == {"born", "selected"}
    assert "standard, ptc" in user.run("rebind", "preset", "gone", "mistyped", expect=2).stderr
    user.run("rebind", "preset", "gone", "standard", "--now", expect=0)
    assert [files.text_of(log).count(b'"agentPreset":"standard"') for log in logs] == [1, 1, 0]
    assert {one["severity"] for one in user.sessions().values()} == {"healthy"}
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_a_header_that_spells_the_old_folder_through_a_symlink_moves_too(user, new):
    (real := user.root / "disk").mkdir()
    (user.root / "link").symlink_to(real)
    for name, cwd in (
        ("direct", real / "app"),
        ("linked", user.root / "link/app"),
        ("other", user.root / "link"),
    ):
        put(user.home, session(name, cwd))
    user.run("rebind", "folder", real / "app", new, "--now", expect=0)
    assert cwds(user) == {
        ("direct", 4): str(new),
        ("linked", 4): str(new),
        ("other", 4): str(user.root / "link"),
    }


def test_sessions_that_fell_out_are_regrouped_newest_first(user, new):
    (user.root / "link").symlink_to(new)
    for at, (name, cwd) in enumerate(
        [("a", "/tmp"), ("b", "/tmp"), ("c", "/tmp"), ("linked", user.root / "link"), ("lost", "/gone")]
    ):
        put(user.home, session(name, cwd, createdAt=at))
    put(user.home, session("child", origin="subagent", parentSession="a"))
    records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", ["c", "linked"])))
    assert "rebind folder" in user.run("rebind", "workspaces", "--now", expect=0).stdout
    assert records.sidebar(user.home) == {"/tmp": ["b", "a", "c"], str(new): ["linked"]}
