"""Forgetting a session, and bringing one back from the mirror."""

import json
import shutil

import pytest
import zstandard

from tests.support import faults, records
from tests.support.conversation import Conversation
from tests.support.inside import Inside
from tests.support.user import wait_for


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


def _holders(user, word):
    def text(data):
        packed = data.startswith(b"\x28\xb5\x2f\xfd")
        return (
            zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
            if packed
            else data
        )

    found = (path for path in (user.root / "state").rglob("*") if path.is_file())
    return [path for path in found if word in text(path.read_bytes())]


def _private(session_id, word):
    conversation = Conversation(session_id, 0).turn([""])
    conversation.add("acme/note", {"text": word})
    conversation.find("session/title")["data"]["title"] = word
    return conversation.turn()


def test_forget_leaves_no_text_anywhere_and_spares_other_sessions(user):
    words, project = {"a": "PRIVATE", "b": "OTHER"}, user.root / "project"
    project.mkdir()
    for name, word in words.items():
        path = user.write(_private(name, word))
        records.write_record(user.home, name, records.record(f"{word} " * 2000))
        shutil.copy(path, path.parent.with_name(f"stray-{len(word)}.jsonl.zstd"))
    single = {"tables": {"sessions": {name: records.record(word)["record"] for name, word in words.items()}}}
    (user.home / "storages/session_projcache.json").write_bytes(records.pretty(single))
    user.run("repair", "--all", "--for-upgrade", "--now", expect=0)
    user.run("checkpoint", "--all", expect=0)
    user.run("cache", "reclaim", "--now", expect=0)
    user.run("rebind", "folder", "/tmp", project, "--now", expect=0)
    user.run("restore", "a", expect=0)
    (user.state / "exports").mkdir()
    (user.state / "exports/a-job-9.md").write_text("PRIVATE")
    user.run("scan")
    home, others = user.files(), user.json("backups", "diff", "b")
    user.run("forget", "a", expect=2)
    assert len(_holders(user, b"PRIVATE")) > 7

    user.run("forget", "a", input="y\n", expect=0)
    assert _holders(user, b"PRIVATE") == [] and user.files() == home
    assert user.json("backups", "diff", "b") == others and user.state / "audit.jsonl" in _holders(
        user, b"OTHER"
    )
    assert user.json("jobs")["jobs"] == user.json("backups", "list", "a")["backups"] == []
    assert "unreadable" not in user.run("audit").stdout
    for _ in range(3):
        user.run("undo", "--now", expect=0)
    sessions = user.sessions()
    assert (sessions["a"]["cwd"], sessions["b"]["cwd"]) == (str(project), "/tmp")
    assert list(
        json.loads((user.home / "storages/session_projcache.json").read_text())["tables"]["sessions"]
    ) == ["b"]


def test_forget_reaches_into_a_backup_whose_manifest_is_damaged(user):
    user.write(_private("a", "PRIVATE"))
    user.run("repair", "a", "--now", expect=0)
    user.run("checkpoint", "a", expect=0)
    for manifest in user.state.glob("backups/*/manifest.json"):
        manifest.write_text("{")
    user.run("forget", "a", "--yes", expect=0)
    assert _holders(user, b"PRIVATE") == []


def test_a_deleted_home_comes_back_from_the_mirror_but_for_what_was_forgotten(user):
    user.write(Conversation("migrated", 3).turn())
    user.write(Conversation("migrated", 4).turn().turn())
    user.write(faults.poisoned("broken"))
    records.write_workspaces(user.home, records.workspaces(["w"], w=("/tmp", ["migrated"])))
    before = user.files()
    secret = user.write(_private("secret", "PRIVATE"))
    with user.daemon("[mirror]\nmin_free_bytes = 0"):
        wait_for(lambda: user.json("status")["mirror"]["protected"] == 3 and _holders(user, b"workspaceIds"))
        shutil.rmtree(secret.parent)
        assert [one["kind"] for one in user.json("backups", "list", "secret")["backups"]] == ["mirror"]
        user.run("forget", "secret", "--yes", expect=0)
    assert _holders(user, b"PRIVATE") == []
    shutil.rmtree(user.home)
    user.run("restore", "secret", "--now", expect=2)
    user.run("restore", "--all", "--now", expect=0)
    assert user.files() == before
    assert user.json("restore", "--all", expect=0)["jobs"] == []
