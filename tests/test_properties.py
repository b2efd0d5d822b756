"""Seeded properties of the reader, the checker, the renumbering and the planner."""

import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshwatch import jsontext
from dshwatch.cache.titles import fallback_title, keeps_title, utf8_prefix
from dshwatch.check.checker import Checker
from dshwatch.formats.lines import Line
from dshwatch.logs.follow import Follower, check_file
from dshwatch.logs.read import source_of
from dshwatch.repair.engine.case import Case
from dshwatch.repair.engine.draft import Draft
from dshwatch.repair.engine.planner import check_in_memory, plan
from tests.support import faults, features, files, mutants
from tests.support.conversation import Conversation

versions, seeds = st.sampled_from(faults.ALL), st.integers(0, 10**6)


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _spoilt(seed):
    """A mutant's frames, perhaps with bytes flipped, cut out or zeroed."""
    rng = random.Random(seed)
    rows, _ = mutants.mutant(seed, 0)
    data = bytearray(b"".join(files.frames(rows, rng.choice([1, 4, 1000]))))
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(40)] = rng.choice(
            [b"", rng.randbytes(8), bytes(30), b"\x28\xb5\x2f\xfd"]
        )
    return rows, bytes(data)


@settings(max_examples=150)
@given(seeds, st.lists(st.floats(0, 1), max_size=6), st.booleans())
def test_any_split_into_appends_gives_the_verdict_of_one_scan(folder, seed, cuts, plain):
    rows, data = _spoilt(seed)
    path = files.write_log(folder, rows, b"")
    if plain:
        path, data = path.with_suffix(""), b"".join(map(files.line, rows))
        path.write_bytes(b"")
    follower, done = Follower(str(path)), 0
    for end in sorted([*(int(cut * len(data)) for cut in cuts), len(data)]):
        files.append(path, data[done:end])
        done = end
        while not follower.advance(deadline=1):
            pass
        follower.outcome()
    assert follower.outcome() == check_file(str(path))


@settings(max_examples=200)
@given(
    st.binary(max_size=200),
    st.sampled_from([b"", b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\xfd\x04\x58", b'{"type":']),
)
def test_no_bytes_crash_the_reader_or_pass_for_a_log(folder, noise, start):
    path = folder / "session.v4.jsonl.zstd"
    path.write_bytes(start + noise)
    assert check_file(str(path)).faults


@settings(max_examples=200)
@given(seeds, st.integers(2, 12))
def test_no_rows_crash_the_checker(seed, changes):
    rng = random.Random(seed)
    rows = features.rich("s", rng.choice(faults.ALL), seed, 8).rows
    for _ in range(changes):
        mutants.change_member(rng.choice([row for row in rows if row]), rng)
    checker = Checker(0)
    checker.feed(map(files.line, rows))
    assert all(finding.count for finding in checker.outcome().findings)


@settings(max_examples=60)
@given(versions, seeds)
def test_renumbering_a_healthy_log_keeps_it_healthy_and_can_be_reversed(folder, version, seed):
    rows = features.rich("s", version, seed, 10).rows
    path = str(files.write_log(folder, rows))
    filler = {"agentPreset": "filler"}

    def insert(lines, case):
        rng = random.Random(seed)
        for line in lines:
            yield line
            if line.type in ("step/start", "tool/call", "turn/start", "session") and rng.random() < 0.5:
                yield Line.new("agent-preset/selected", filler, "test")

    def remove(lines, case):
        return (line.mark("remove", "test") if line.data == filler else line for line in lines)

    longer = Draft(source_of(path), insert, Case(version, "s", source_of(path), {}), moves=True)
    assert check_in_memory(longer, version).findings == []
    assert [line.row for line in Draft(longer, remove, Case(version, "s", longer, {}), moves=True)()] == rows


@settings(max_examples=70)
@given(
    versions,
    st.lists(st.sampled_from(sorted(faults.REPAIRABLE | faults.BLOCKED)), min_size=1, max_size=5),
    seeds,
)
def test_any_mix_of_faults_is_repaired_with_every_message_kept_unless_one_is_blocked(
    folder, version, names, seed
):
    conversation, injected = features.rich("s", version, seed, 2), set()
    for name in names:
        inject, formats, _ = (faults.REPAIRABLE | faults.BLOCKED)[name]
        if version in formats and name != "image-gone":
            inject(conversation.turn())
            injected.add(name)
    path = str(files.write_log(folder, conversation.turn().rows))
    result = plan(source_of(path), check_file(path), "s")
    assert bool(result.obstacle) == bool(injected & faults.BLOCKED.keys())
    if result.obstacle:
        assert result.draft is None
        result = plan(source_of(path), check_file(path), "s", salvage=True)
    if injected:
        assert check_in_memory(result.draft, version).faults == []
        assert files.marks([line.row for line in result.draft()]) == files.marks(conversation.rows)


def test_identical_logs_are_repaired_to_identical_bytes(folder):
    path = str(files.write_log(folder, Conversation("s", 3).turn(["", ""]).rows))
    first, second = (
        [line.raw for line in plan(source_of(path), check_file(path), "s").draft()] for _ in range(2)
    )
    assert first == second != [line.raw for line in source_of(path)()]


_text = st.text(st.characters() | st.sampled_from("\ud83d\x1b\x7f\u2028/ ]["), max_size=30)
_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**25), 10**25)
    | st.floats(allow_nan=False, allow_infinity=False)
    | _text,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(_text | st.integers(0, 2**33).map(str), inner, max_size=4)
    ),
)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@settings(max_examples=4)
@given(st.lists(_json, min_size=60, max_size=60))
def test_documents_are_written_as_node_writes_them(values):
    texts = [
        json.dumps(value) for value in [*values, 1e20, 1e21, 1e-6, 1e-7, 1.0, -0.0, {"b": 1, "2": 2, "01": 3}]
    ]
    script = (
        "for (const t of JSON.parse(fs.readFileSync(0))) console.log(JSON.stringify(JSON.parse(t), null, 2))"
    )
    theirs = subprocess.run(
        ["node", "-e", script], input=json.dumps(texts).encode(), capture_output=True, check=True
    )
    assert b"".join(jsontext.stringify(jsontext.loads(text.encode())) for text in texts) == theirs.stdout


@given(st.lists(_text, max_size=12).map("".join), st.integers(1, 150))
def test_a_clamp_splits_no_character_and_the_shortcut_never_changes_a_title(text, size):
    prefix = utf8_prefix(text, size)
    assert text.startswith(prefix) and len(prefix.encode(errors="surrogatepass")) <= size
    assert prefix == text or len(text[: len(prefix) + 1].encode(errors="surrogatepass")) > size
    assert keeps_title(text, prefix, 5, 40) == (fallback_title(text, 5, 40) == fallback_title(prefix, 5, 40))
