"""Damage is filled from any copy that provably belongs there, and from no other."""

import copy
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshwatch.logs.damage import with_damage
from dshwatch.repair.fill import Damage, Donor, fill, is_whole
from tests.support import files, harness
from tests.support.conversation import Conversation
from tests.support.mirrored import mirror_now


def conversation(name, version=4, turns=3):
    made = Conversation(name, version)
    for _ in range(turns):
        made.turn()
    return made


def flipped(frame):
    return frame[:20] + bytes([frame[20] ^ 16]) + frame[21:]


def garbled(frames, at):
    text = files.zstandard.ZstdDecompressor().stream_reader(frames[at]).read()
    return files.frame([text[:40] + b"\0" + text[41:]])


UNDECODABLE = {
    "middle": lambda frames: [*frames[:5], flipped(frames[5]), *frames[6:]],
    "header": lambda frames: [flipped(frames[0]), *frames[1:]],
    "both": lambda frames: [flipped(frames[0]), *frames[1:5], flipped(frames[5]), *frames[6:]],
    "end": lambda frames: [*frames[:-1], flipped(frames[-1])],
    "zeros": lambda frames: [*frames[:4], bytes(sum(map(len, frames[4:])))],
    "line": lambda frames: [*frames[:3], garbled(frames, 3), *frames[4:]],
}
MISSING = {
    "frame": lambda frames: frames[:5] + frames[6:],
    "first": lambda frames: frames[1:],
    "all": lambda frames: [],
}


def test_a_checkpoint_fills_every_kind_of_damage_and_only_clean_gaps_need_consent(user):
    made = {
        f"{name}-v{version}": (conversation(f"{name}-v{version}", version), damage)
        for name, damage in (UNDECODABLE | MISSING).items()
        for version in (0, 4)
    }
    paths = {name: user.write(one) for name, (one, _) in made.items()}
    user.run("checkpoint", "--all", expect=0)
    for one, damage in made.values():
        user.write(one, b"".join(damage(files.frames(one.rows))))
    found = user.sessions()
    assert {name: (one["severity"], one["needsConsent"]) for name, one in found.items()} == {
        name: ("repairable", name.partition("-")[0] in MISSING) for name in made
    }
    assert "checkpoint" in found["middle-v4"]["repairPlans"][0]["action"]
    user.run("repair", "--all", "--now", expect=0)
    assert {name: files.rows_of(path) for name, path in paths.items()} == {
        name: one.rows for name, (one, _) in made.items()
    }
    assert {one["severity"] for one in user.sessions().values()} == {"healthy"}


def test_a_copy_is_joined_with_later_rows_and_a_later_fault_is_mended_too(user):
    one = conversation("s")
    path = user.write(one)
    user.run("checkpoint", "s", expect=0)
    user.write(one.turn([""]).turn(), b"".join(UNDECODABLE["both"](files.frames(one.rows))))
    user.run("repair", "s", "--now", expect=0)
    assert files.marks(files.rows_of(path)) == files.marks(one.rows)
    user.run("scan", expect=0)


def test_copies_that_went_another_way_or_end_too_soon_prove_nothing(user):
    other, short = conversation("other"), conversation("short", turns=2)
    user.write(other)
    user.write(short)
    user.run("checkpoint", "--all", expect=0)
    rewritten = conversation("other", turns=1).open_turn("Something else").finish().turn()
    hole = rewritten.rows.index(rewritten.find("user/message", 1))
    rewritten.find("assistant/message", 2)["data"]["message"]["content"][1]["text"] = "Another answer"
    del rewritten.rows[hole]
    user.write(rewritten)
    frames = files.frames(short.turn().rows)
    path = user.write(short, b"".join(frames[:6]) + b"".join(map(flipped, frames[6:])))
    assert {one["severity"] for one in user.sessions().values()} == {"blocked"}
    said = user.run("salvage", "short", "--now", expect=0).stdout
    assert "checkpoint" in said and "nothing is gone" not in said
    assert files.marks(files.rows_of(path)) == files.marks(conversation("short", turns=2).rows)


@pytest.mark.parametrize("version", [0, 4])
def test_a_fork_is_filled_from_its_parent_only_in_what_it_inherited(user, version):
    parent = conversation("parent", version, 2)
    forks = {name: copy.deepcopy(parent) for name in ("inherited", "own")}
    user.write(parent.turn())
    for name, fork in forks.items():
        fork.header |= {"id": name, "parentSession": "parent"}
        fork.header |= {"isSeeded": True} if version else {"seedLength": fork.seq}
        fork.add("session/end-seed", {"inherited": True} if version else {})
        whole = list(fork.turn().rows)
        fork.rows.remove(fork.find("tool/result", 0 if name == "inherited" else -1))
        path = user.write(fork)
        user.run("repair", name, "--now", expect=0 if name == "inherited" else 4)
        assert (files.rows_of(path) == whole) == (name == "inherited")


def test_rows_from_a_large_frame_that_fails_its_checksum_are_not_trusted(user):
    one = conversation("s", turns=1)
    for _ in range(8):
        one.say(os.urandom(400_000).hex())
    frames = [files.frame(one.rows[:1]), files.frame(one.rows[1:])]
    path = user.write(one, b"".join(frames))
    user.run("checkpoint", "s", expect=0)
    at = len(frames[1]) // 8
    user.write(one, frames[0] + frames[1][:at] + bytes([frames[1][at] ^ 1]) + frames[1][at + 1 :])
    user.run("repair", "s", "--now", expect=0)
    assert files.rows_of(path) == one.rows


def test_an_empty_log_beside_an_older_generation_is_set_aside_only_when_asked(user):
    older = user.write(conversation("s", 3))
    (empty := older.with_name("session.v4.jsonl.zstd")).touch()
    found = user.sessions()["s"]
    assert (found["severity"], found["needsConsent"]) == ("repairable", True)
    assert "turns from after that migration are gone" in user.run("repair", "s", "--now", expect=0).stdout
    assert list(user.files()) == [older]
    user.run("undo", "--now", expect=0)
    assert empty.exists()


@pytest.mark.harness
def test_a_flipped_bit_in_a_migrated_log_is_filled_by_migrating_the_old_one_again(user, monkeypatch):
    from dshwatch.harness.probe import Sample, ask

    one = conversation("s", 3)
    older = user.write(one)
    log = older.with_name("session.v4.jsonl.zstd")
    ask(str(harness.dsh()), user.root / "elsewhere", [Sample(str(older), "s", "/tmp", 3, str(log))])
    rows = files.rows_of(log)
    later = Conversation("s", 4)
    later.rows, later.seq, later.turns, later.serial = [], rows[-1]["seq"] + 1, 3, 100
    log.write_bytes(files.frame(rows[:1]) + flipped(files.frame(rows[1:])) + files.frame(later.turn().rows))
    assert "--as-new" in user.run("show", "s", expect=1).stdout
    user.install(harness.LATEST)
    user.run("repair", "s", "--now", expect=0)
    assert files.rows_of(log) == rows + later.rows


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0, 3, 4]))
def test_whatever_is_damaged_in_a_log_and_its_copies_no_row_is_invented_or_dropped(
    tmp_path_factory, seed, version
):
    rng, folder = random.Random(seed), tmp_path_factory.mktemp("copies")
    rows = conversation("s", version).rows
    frames = files.frames(rows)
    intact, sources = [], []
    for number in range(3):
        spoilt = set(rng.sample(range(len(frames) - 1), 2))
        path = folder / f"{number}.jsonl.zstd"
        path.write_bytes(
            b"".join(
                rng.choice([b"", flipped(one)]) if at in spoilt else one for at, one in enumerate(frames)
            )
        )
        intact.append(set(range(len(frames))) - spoilt)
        sources.append(with_damage(str(path), own=False))
    filled = sources[0]
    for donor in sources[1:]:
        filled = fill(filled, Donor(donor)) or filled
    got = [line.row for line in filled() if not isinstance(line, Damage)]
    assert got == [row for row in rows if row in got]
    assert all(line.row in got for line in sources[0]() if not isinstance(line, Damage))
    if intact[0] | intact[1] == set(range(len(frames))) and 0 in intact[1]:
        assert got == rows
    assert not is_whole(filled) or got == rows


def test_any_flipped_bits_are_mended_to_the_very_rows_that_were_written(user):
    rng = random.Random(5)
    made = [conversation(f"s{number}", (0, 3, 4)[number % 3], 2) for number in range(60)]
    paths = list(map(user.write, made))
    mirror_now(user)
    for one, path in zip(made, paths, strict=True):
        data, count = bytearray(path.read_bytes()), len(one.rows)
        for _ in range(5):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        path.write_bytes(data + files.frame(one.turn().rows[count:]))
    user.run("repair", "--all", "--now", expect=0)
    assert list(map(files.rows_of, paths)) == [one.rows for one in made]
