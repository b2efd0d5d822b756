"""The mirror and the detection of losses."""

import contextlib
import hashlib
import os
import shutil
import sqlite3
import time

import pytest

from dshwatch.errors import RefusedError
from dshwatch.history.losses import Losses
from tests.support import faults, files, records
from tests.support.conversation import Conversation
from tests.support.mirrored import World, cut, flip, talk
from tests.support.stores import put


@pytest.fixture
def world(user, monkeypatch):
    return World(user, monkeypatch)


def test_a_cut_keeps_the_earlier_version_shares_its_beginning_and_expires(world):
    path = world.write(conversation := talk())
    whole = path.read_bytes()
    world.settle()
    cut(path, conversation, 8)
    files.append(world.age(path), more := files.frame([{"type": "note"}]))
    world.settle(path)
    assert world.copies("a") == [path.read_bytes(), whole]
    assert world.stored_bytes() == len(whole) + len(more)
    world.days_later(15)
    world.keeper.tick()
    world.settle()
    assert world.copies("a") == [path.read_bytes()] and world.stored_bytes() == path.stat().st_size


def test_its_files_can_be_read_as_the_manual_says(world):
    path = world.write(conversation := talk())
    world.settle()
    world.settle(world.grow(conversation, path))
    with contextlib.closing(sqlite3.connect(world.mirror.catalog.path)) as db:
        columns = "json_extract(value, '$[0]'), json_extract(value, '$[1]')"
        ((name, length),) = db.execute(f"SELECT {columns} FROM versions, json_each(body, '$.pieces')")
    assert name.startswith("a-") and name.endswith(".session.v4.jsonl.zstd")
    assert (world.mirror.pieces.folder / name).read_bytes()[:length] == path.read_bytes()
    assert not [one for one in world.settings.state.rglob("*") if one.stat().st_mode & 0o077]


@pytest.mark.parametrize("plain", [False, True])
def test_what_the_harness_takes_back_is_no_loss_and_no_version(world, plain):
    conversation = talk()
    path = world.write(conversation)
    if plain:
        path = path.rename(path.with_suffix(""))
        path.write_bytes(b"".join(map(files.line, conversation.rows)))
    world.settle(world.age(path))
    count, size = len(conversation.rows), path.stat().st_size
    row = conversation.turn().rows[count]
    failed = files.line(row) if plain else files.frame(conversation.rows[count:])
    for tail, seconds in ((failed, 1), (failed[:-9], 1), (failed[:-9], 9000)):
        files.append(path, tail)
        world.settle(world.age(path))
        assert not world.lost()
        os.truncate(path, size)
        world.settle(world.age(path, seconds))
        assert not world.lost() and world.copies("a") == [path.read_bytes()]
    assert world.stored_bytes() == size
    files.append(path, failed)
    world.settle(world.age(path))
    os.truncate(path, size)
    world.settle(world.age(path, 6))
    assert world.lost()["a"].copy == world.mirror.copies("a")[1].id


def test_reframing_migrating_and_moving_are_no_loss(world):
    path, old = world.write(conversation := talk()), world.write(talk("old", version=0))
    moved = world.write(talk("moved"))
    world.settle()
    world.lost()
    world.write(conversation, b"".join(files.frames(conversation.rows, 11)))
    migrated = world.write(talk("old", 4))
    target = moved.parents[2] / "--elsewhere--/moved"
    os.renames(moved.parent, target)
    world.settle(path, migrated, moved, target / moved.name)
    assert not world.lost() and not world.mirror.deleted()
    assert world.copies("old") == [migrated.read_bytes(), old.read_bytes()]
    path.parent.rename(world.user.root / "away")
    world.settle(path, seconds=2)
    (world.user.root / "away").rename(path.parent)
    world.settle()
    assert not world.mirror.deleted_briefly()


@pytest.mark.parametrize("witness", ["index", "mirror"])
def test_a_loss_outlasts_more_turns_and_ends_when_the_events_are_back(world, witness):
    path = world.write(talk(turns=5))
    whole = path.read_bytes()
    world.settle() if witness == "mirror" else world.lost()
    world.write(shorter := talk(turns=1))
    shorter.time += 10**7
    for _ in range(8):
        world.grow(shorter, path)
    assert world.lost()["a"].left > world.lost()["a"].events
    for index in world.settings.state.glob("index.db*"):
        index.unlink()
    world.grow(shorter, path)
    assert bool(world.lost()["a"].copy) == (witness == "mirror")
    path.write_bytes(whole)
    assert not world.lost()


def test_a_dismissed_loss_stays_dismissed_and_the_next_is_news(world):
    path = world.write(conversation := talk(turns=6))
    world.settle()
    cut(path, conversation, 12)
    assert world.lost()
    Losses(world.settings.state).dismiss(["a"])
    world.settle(path)
    os.utime(path)
    assert not world.lost()
    cut(path, conversation, 4)
    assert world.lost()["a"].left == 12


def test_a_deleted_newest_generation_is_a_loss_and_an_old_one_is_not(world):
    olds = [world.write(talk(name, 1, version=3)) for name in "ab"]
    news = [world.write(talk(name, 3)) for name in "ab"]
    world.settle()
    news[0].unlink()
    olds[1].unlink()
    assert list(world.lost()) == ["a"]


@pytest.mark.parametrize(
    ("identity", "lost"),
    [
        ({}, True),
        ({"formatVersion": 3}, False),
        ({"createdAt": 5}, False),
        ({"cwd": "/other"}, False),
        ({"formatVersion": None}, False),
    ],
)
def test_a_cache_record_ahead_of_its_own_log_tells_of_a_loss(world, identity, lost):
    conversation, record = talk(), records.record()
    record["record"]["identity"] |= {"createdAt": conversation.rows[0]["createdAt"]} | identity
    for row in record["record"]["rows"].values():
        row["seq"] = conversation.seq + 3
    records.write_record(world.user.home, "a", record)
    path = world.write(conversation)
    assert bool(world.lost()) == lost
    world.grow(conversation, path)
    assert bool(world.lost()) == lost


def test_a_record_that_only_came_before_its_append_is_no_loss(world):
    conversation, record = talk(), records.record()
    path, count = world.write(conversation), len(conversation.rows)
    conversation.time = int(time.time() * 1000) - 5000
    record["record"]["identity"]["createdAt"] = conversation.turn().rows[0]["createdAt"]
    record["record"]["rows"]["title"]["seq"] = conversation.seq - 1
    records.write_record(world.user.home, "a", record)
    assert world.lost()
    files.append(path, files.frame(conversation.rows[count:]))
    assert not world.lost()


def test_attachments_are_kept_mended_and_let_go_with_their_last_session(world):
    digest = hashlib.sha256(b"bytes").hexdigest()
    root = world.user.home / "attachments/v1"
    places = [root / "file-objects" / digest[:2] / digest, root / "files" / digest[:2] / digest / "notes.txt"]
    for place in places:
        place.parent.mkdir(parents=True)
        place.write_bytes(b"bytes")
    for name in "ab":
        world.write(talk(name))
        world.keeper.uses(name, [digest, "0" * 64])
    world.settle()
    assert world.mirror.attachments("a") == dict.fromkeys(places, digest)
    world.mirror.attachment(digest).write_bytes(b"rot")
    assert world.mirror.attachment(digest) is None
    world.days_later(8)
    world.keeper.scrub()
    world.settle()
    world.mirror.forget("a")
    assert world.damage and world.mirror.attachment(digest).read_bytes() == b"bytes"
    world.mirror.forget("b")
    assert world.mirror.attachment(digest) is None


def test_a_deleted_session_waits_for_a_missing_root_and_then_expires(world):
    path = world.write(talk())
    world.settle()
    shutil.rmtree(world.user.home)
    (gone,) = world.mirror.deleted()
    assert (gone.id, gone.cwd, gone.title, gone.format) == ("a", "/tmp", "A title", 4)
    world.settle(path)
    world.days_later(15)
    world.restart()
    world.settle()
    assert world.mirror.deleted()
    (world.user.home / "sessions").mkdir(parents=True)
    world.restart()
    world.settle()
    assert not world.mirror.deleted() and not world.stored_bytes()


def test_the_scrub_finds_rot_on_either_side_and_the_good_copy_outlasts_it(world):
    rotten, sound = world.write(talk("rotten")), world.write(talk("sound"))
    good = rotten.read_bytes()
    world.settle()
    flip(rotten, 900)
    flip(next(world.mirror.pieces.folder.glob("sound-*")), 900)
    world.days_later(8)
    world.keeper.scrub()
    world.settle()
    assert world.changed_silently == [str(rotten)] and world.damage and world.mirror.status().damaged
    assert world.copies("sound") == [sound.read_bytes()]
    world.damaged_logs.add(str(rotten))
    world.days_later(100)
    world.restart()
    world.settle()
    assert world.copies("rotten") == [rotten.read_bytes(), good]


@pytest.mark.parametrize("mirror_sees_it", [False, True])
def test_a_flipped_letter_in_a_plain_log_is_told_and_a_mere_touch_is_not(world, mirror_sees_it):
    conversation = talk()
    good = (path := put(world.user.home, conversation, plain=True)).read_bytes()
    world.settle(world.age(path))
    world.age(path)
    assert not world.lost()
    flip(path, good.index(b"KEEP") + 1)
    if mirror_sees_it:
        world.settle(path)
    assert world.lost()["a"].altered
    files.append(path, b"".join(map(files.line, talk(turns=5).rows[len(conversation.rows) :])))
    world.settle(path)
    assert world.lost()["a"].altered
    assert world.command("restore", "a", "--as-new", "--now") == 0
    assert not world.lost() and [files.text_of(log).count(b"KUEP") for log in sorted(world.logs())] == [1, 0]


@pytest.mark.parametrize("harm", ["flip", "remove", "catalog", "folder"])
def test_a_damaged_mirror_is_never_handed_out_and_is_rebuilt(world, harm):
    path = world.write(talk())
    world.settle()
    world.keeper.finish()
    (piece,) = world.mirror.pieces.folder.iterdir()
    if harm == "flip":
        flip(piece, 500)
    elif harm == "remove":
        piece.unlink()
    elif harm == "catalog":
        world.mirror.catalog.path.write_bytes(b"rubbish" * 999)
    else:
        shutil.rmtree(world.mirror.folder)
    with contextlib.suppress(RefusedError):
        assert world.copies("a") == []
    assert harm == "folder" or world.mirror.status().damaged
    world.restart()
    world.settle()
    world.keeper.reconcile(world.logs)
    world.settle()
    assert world.copies("a") == [path.read_bytes()] and world.stored_bytes() == path.stat().st_size
    assert harm == "folder" or world.damage


@pytest.mark.parametrize("harm", ["damaged", "deleted"])
def test_a_lost_catalog_costs_no_deleted_session_and_no_earlier_version(world, harm):
    paths, earlier = {}, {}
    for name in ("stays", "grown", "branched"):
        paths[name] = world.write(talk(name))
        world.settle(paths[name])
        earlier[name] = [] if name == "grown" else [paths[name].read_bytes()]
    for name in ("stays", "branched"):
        cut(paths[name], talk(name), 3)
        files.append(paths[name], files.frame(talk(name).rows[9:11]))
        world.settle(world.age(paths[name]))
    last = {name: path.read_bytes() for name, path in paths.items()}
    for name in ("grown", "branched"):
        shutil.rmtree(paths[name].parent)
    world.keeper.finish()
    world.mirror.catalog.path.unlink()
    if harm == "damaged":
        world.mirror.catalog.path.write_bytes(b"rubbish" * 999)
    world.days_later(30)
    world.restart()
    world.keeper.scrub()
    world.settle()
    assert {name: world.copies(name) for name in paths} == {one: [last[one], *earlier[one]] for one in paths}
    assert world.command("restore", "--all", "--now") == 0
    assert {name: path.read_bytes() for name, path in paths.items()} == last


def test_an_earlier_sidebar_is_kept_only_if_it_lists_more_and_until_it_expires(world):
    versions = [records.workspaces(["w"], w=("/tmp", ids)) for ids in (["a"], ["a", "b"], ["b"])]
    for data in versions:
        world.keeper.set_workspaces(data)
        world.settle()
    assert list(world.mirror.earlier_workspaces()) == [versions[2], versions[1]]
    world.days_later(15)
    world.restart()
    world.settle()
    assert list(world.mirror.earlier_workspaces()) == [versions[2]]


def test_a_power_cut_costs_only_what_had_not_reached_the_disk(world):
    path = world.write(conversation := talk())
    world.settle()
    synced = path.read_bytes()
    world.settle(world.grow(conversation, path), seconds=1)
    (piece,) = world.mirror.pieces.folder.iterdir()
    piece.write_bytes(synced.ljust(path.stat().st_size, b"\0"))
    assert world.copies("a") == [synced]


def test_it_pauses_before_the_disk_is_full_and_runs_out_once_turned_off(world):
    path = world.write(talk())
    world.configure(f"min_free_bytes = {2**62}")
    world.settle()
    assert "free" in world.pauses[0] and world.mirror.status().paused and not world.stored_bytes()
    world.configure()
    world.settle()
    assert world.copies("a") == [path.read_bytes()] and not world.mirror.status().paused
    world.configure("enabled = false\nkeep_days = 0")
    world.settle(path)
    assert not world.stored_bytes() and not world.mirror.deleted()


def test_forget_leaves_nothing_and_a_session_that_exists_is_copied_afresh(world):
    path, gone = world.write(conversation := talk()), world.write(talk("gone"))
    world.settle()
    cut(path, conversation, 3)
    shutil.rmtree(gone.parent)
    world.settle(world.age(path), gone)
    assert world.mirror.deleted()[0].title == "A title"
    for session_id in ("a", "gone"):
        world.mirror.forget(session_id)
        Losses(world.settings.state).forget(session_id)
    assert not [one for one in world.mirror.folder.rglob("*.*") if b"A title" in one.read_bytes()]
    world.keeper.tick()
    world.settle()
    assert world.copies("a") == [path.read_bytes()] and world.stored_bytes() == path.stat().st_size
    assert not world.lost() and not world.mirror.deleted()


def test_our_own_repair_and_its_undo_are_no_loss(world):
    conversation = Conversation("old", 0).turn()
    faults.stale_descriptor(conversation)
    conversation.add("acme/note", {"text": "x"})
    path = world.write(conversation)
    world.settle()
    before = path.read_bytes()
    for words in (("repair", "old"), ("undo",), ("repair", "old")):
        assert world.command(*words, "--now") == 0
        world.settle(path)
        assert not world.lost()
    assert len(files.rows_of(path)) < len(conversation.rows) and before in world.copies("old")
