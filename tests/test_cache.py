"""The survey and reclaim of the projection cache, and each of its guards."""

import json
import shutil

import pytest

from tests.support.conversation import Conversation
from tests.support.inside import Inside
from tests.support.mirrored import mirror_now
from tests.support.records import pretty, record, write_record
from tests.support.stores import logs_patch, profile, put, session

LONG = "Start 很长 😀\n" * 3000


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


@pytest.fixture
def cache(user):
    """By id, the records of three sessions and of one that is gone."""
    for name in ("long", "a", "b"):
        user.write(Conversation(name, 4).turn())
    texts = {"long": LONG, "a": "hi", "b": "hi", "gone": "hi"}
    return {name: write_record(user.home, name, record(text)) for name, text in texts.items()}


def refused(user, *flags):
    before = user.files()
    said = user.run("cache", "reclaim", "--now", *flags, expect=4).stdout
    assert user.files() == before
    return said, [
        guard["name"] for guard in user.json("cache", "survey", *flags)["guards"] if not guard["passes"]
    ]


def test_the_survey_foretells_exactly_what_the_reclaim_does_and_undo_reverses_it(user, cache):
    before = user.files()
    survey = user.json("cache", "survey")
    assert user.files() == before
    assert (survey["records"], survey["orphans"], survey["oversized"]) == (4, ["gone"], ["long"])
    assert next(iter(survey["largestRows"])) == "titleInput"
    user.run("cache", "reclaim", "--now", expect=0)
    after = user.files()
    expected = before | {cache["long"]: pretty(record(LONG.encode()[:4096].decode(errors="ignore")))}
    del expected[cache["gone"]]
    assert after == expected
    assert survey["reclaimableBytes"] == sum(map(len, before.values())) - sum(map(len, after.values()))
    assert len(list(user.state.glob("backups/*/*.zst"))) == 2
    user.run("undo", "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize("trouble", ["is missing", "holds no log", "cannot be read"])
def test_force_does_not_lift_the_guard_on_the_sessions_root(user, cache, trouble):
    if trouble == "cannot be read":
        (user.home / "sessions/--unmounted--").symlink_to(user.root / "nowhere")
    else:
        shutil.rmtree(user.home / ("sessions" if trouble == "is missing" else "sessions/--tmp--"))
    said, guards = refused(user, "--force")
    assert trouble in said and guards == ["sessions-root"]


def test_too_many_orphans_need_force(user, cache):
    assert refused(user, "--max-orphan-fraction", "0.2")[1] == ["orphan-fraction"]
    user.run("cache", "reclaim", "--max-orphan-fraction", "0.2", "--force", "--now", expect=0)
    assert not cache["gone"].exists()


def test_guards_are_evaluated_when_the_job_runs(user, cache):
    user.run("cache", "reclaim", expect=0)
    (user.home / "sessions").rename(user.root / "away")
    user.run("run-pending", expect=4)
    assert cache["gone"].exists()


@pytest.mark.parametrize("spelling", [{"indent": 4, "ensure_ascii": False}, {"indent": 2}])
def test_a_document_that_would_not_be_reproduced_stops_the_reclaim(user, cache, spelling):
    cache["long"].write_text(json.dumps(record(LONG), **spelling) + "\n")
    assert refused(user, "--force")[1] == ["exact-bytes"]


def test_another_backend_is_refused(user, cache):
    (user.home / "cordis.patch.yml").write_text("- id: storage-domain\n  config:\n    backend: sqlite\n")
    assert refused(user, "--force")[1] == ["json-backend"]


def test_records_that_are_not_ours_to_change_are_skipped(user, cache):
    cache["long"].write_bytes(pretty(record(" " * 5000 + "The title comes late")))
    cache["gone"].write_bytes(pretty(record(version=8)))
    cache["a"].write_bytes(b"{")
    cache["b"].write_bytes(pretty(record(LONG + "END")).replace(b"END", b"\\qq"))
    cache["a"].with_name("old.json.bak.1").write_bytes(pretty(record(LONG)))
    survey = user.json("cache", "survey")
    assert [survey[key] for key in ("oversized", "clampable", "unknownVersion", "unreadable")] == [
        ["long"],
        [],
        ["gone"],
        ["a", "b"],
    ]
    before = user.files()
    user.run("cache", "reclaim", "--now", expect=0)
    assert user.files() == before


@pytest.mark.parametrize(
    "place",
    ["gone/session.v9.jsonl.zstd", "gone/session.jsonl.zstd.bak", "gone.jsonl", "x/session.v4.jsonl.zstd"],
)
def test_anything_like_a_log_keeps_its_record(user, cache, place):
    log = user.write(Conversation("gone", 4))
    data, target = log.read_bytes() if place.startswith("x") else b"damaged", log.parent.parent / place
    log.unlink()
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(data)
    assert user.json("cache", "survey")["orphans"] == []


def test_a_session_that_can_be_restored_or_lies_in_another_root_keeps_its_record(user, cache):
    put(user.root / "disk", session("gone"))
    profile(user.home, "debug", patch=logs_patch(user.root / "disk/sessions"))
    mirror_now(user)
    shutil.rmtree(user.home / "sessions/--tmp--/a")
    assert user.json("cache", "survey")["orphans"] == []


def test_records_of_sessions_in_sqlite_are_no_orphans(user, cache):
    (user.home / "sessions/.segments").mkdir()
    (user.home / "sessions/.segments/sessions.sqlite").touch()
    assert refused(user, "--force")[1] == ["sessions-root"]


def test_the_single_file_cache_goes_only_once_records_have_superseded_it(user, cache):
    single = user.home / "storages/session_projcache.json"
    single.write_text('{"unit": {}}')
    user.run("cache", "reclaim", "--now", expect=0)
    assert not single.exists()
    user.run("undo", "--now", expect=0)
    shutil.rmtree(cache["a"].parent)
    user.run("cache", "reclaim", "--now", expect=0)
    assert user.json("cache", "survey")["singleFileBytes"] == single.stat().st_size


def test_options_come_from_the_config_and_moved_roots_from_flags(user, cache):
    user.config.write_text("[cache]\nclamp_bytes = 100\n")
    for name in ("sessions", "storages"):
        (user.home / name).rename(user.root / name)
    user.run(
        "cache",
        "reclaim",
        "--store",
        user.root / "storages",
        "--sessions",
        user.root / "sessions",
        "--now",
        expect=0,
    )
    assert len(next(user.root.glob("storages/*/*/long.json")).read_bytes()) < 1000
