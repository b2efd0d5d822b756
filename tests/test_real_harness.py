"""The real harness writes the poison, and judges what we make of it."""

import fcntl
import json

import pytest

from tests.support import agent, faults, features, files, harness, records
from tests.support.conversation import Conversation
from tests.support.user import User, wait_for

KNOWN = "const known = (await ctx.loader.import('@deepseek-ai/dsh-session')).KNOWN_SESSION_EVENT_TYPES"
pytestmark = pytest.mark.harness


@pytest.fixture
def user(tmp_path):
    return User(tmp_path, harness.LATEST)


def wrap(user, plugin):
    """Install a harness that mounts this plugin too, as a newer or a hand-patched one would behave."""
    (user.root / "extra.mjs").write_text(
        f"export const inject = ['loader']\nexport async function apply(ctx) {{ {KNOWN}; {plugin} }}"
    )
    patch = user.root / "extra.yml"
    patch.write_text(json.dumps([{"insert": [{"id": "extra", "name": (user.root / "extra.mjs").as_uri()}]}]))
    user.fake("dsh", f'[ "$1" = --version ] && echo 0.4.0 && exit\nexec {harness.dsh()} --patch {patch} "$@"')


@pytest.mark.parametrize(("version", "ids"), [(0, ","), (3, ""), (4, "same,same")])
def test_poison_is_announced_waits_for_the_harness_to_stop_and_then_reopens(tmp_path, version, ids):
    release = harness.WRITES[version]
    user = User(tmp_path, release)
    with user.daemon() as daemon:
        with harness.running(user.home, release) as say:
            say("fine", "CALL a,b")
            say("victim", f"KEEP-ask CALL {ids}")
            assert wait_for(daemon.poisoned) == ["victim"]
            assert user.json("show", "victim")["live"]
            assert "deepseek-harness-sdk-runtime" in user.run("run-pending", expect=3).stderr
        wait_for(lambda: daemon.events("ready"))
    assert "error" in harness.judge(user.home, ["victim"])[1]["victim"]
    user.run("run-pending", expect=0)
    for judge in {release, harness.LATEST}:
        assert harness.judge(user.home, ["victim"], judge)[1]["victim"].get("marks") == ["KEEP-ask"]


def test_every_fault_is_real_and_every_repair_and_salvage_continues(user):
    made = faults.build(faults.REPAIRABLE | faults.BLOCKED)
    for conversation, _ in made.values():
        user.write(conversation)
    before = harness.judge(user.home, made, apart=True)[1]
    sound = {one for one, verdict in before.items() if "error" not in verdict}
    assert all(one.startswith("image-gone") for one in sound)  # only a model that sees images asks for them
    disagreements = [
        one for one, session in user.sessions("--verify").items() if "harness-disagrees" in str(session)
    ]
    assert disagreements == []
    user.run("repair", "--all", expect=0)
    user.run("salvage", *faults.build(faults.BLOCKED), expect=0)
    user.run("run-pending", expect=0)
    for version, release in harness.WRITES.items():
        ids = [one for one in made if release == harness.LATEST or one.endswith(f"-v{version}")]
        if release != harness.LATEST:  # it must still open in the release that wrote it
            old = User(user.root / release)
            for one in ids:
                files.write_log(old.home, files.rows_of(files.log_path(user.home, made[one][0].header)))
        home = user.home if release == harness.LATEST else old.home
        for one, verdict in harness.judge(home, ids, release, apart=True)[1].items():
            assert "error" not in verdict, (release, verdict)
            if "compacted" not in one and "pruned" not in one:
                assert verdict["marks"] == files.marks(made[one][0].rows), (release, one)


def test_an_unknown_v4_event_is_a_fault_that_only_the_user_queues(user):
    conversation = Conversation("s", 4).turn()
    conversation.add("acme/usage", {})
    user.write(conversation)
    with user.daemon() as daemon:
        assert wait_for(daemon.poisoned, 60) == ["s"]
    assert user.json("jobs")["jobs"] == []
    user.run("repair", "--all", "--now", expect=0)
    assert "error" not in harness.judge(user.home, ["s"])[1]["s"]


def test_what_a_newer_harness_knows_is_no_fault(user):
    wrap(
        user,
        "known.add('future/event')",
    )
    for name in ("future/event", "acme/usage"):
        conversation = Conversation(name[0], 4).turn()
        conversation.add(name, {})
        user.write(conversation)
    report = user.json("scan")
    assert report["validator"] == "0.4.0"
    assert {one["id"]: one["severity"] for one in report["sessions"]} == {"f": "healthy", "a": "repairable"}


def test_an_older_harness_has_no_say_on_a_newer_format(tmp_path):
    user = User(tmp_path, harness.WRITES[3])
    conversation = Conversation("s", 4).turn()
    conversation.add("acme/usage", {})
    user.write(conversation)
    user.write(faults.poisoned())
    found = user.sessions("--verify")
    assert {check["code"]: check["severity"] for check in found["s"]["checks"]} == {
        "unknown-event-type": "warning",
        "newer-harness": "warning",
    }
    user.run("repair", "victim", "--now", expect=0)


def test_the_installed_harness_can_veto_a_repair_and_verify_reports_it(user):
    wrap(
        user,
        "known.delete('sandbox/mode')",
    )
    user.write(Conversation("fine", 4).turn())
    user.write(faults.poisoned())
    assert user.sessions("--verify")["fine"]["checks"][0]["code"] == "harness-disagrees"
    before = user.files()
    assert "refuses the result" in user.run("repair", "--all", "--now", expect=4).stdout
    assert user.files() == before and not list(user.state.glob("scratch/*"))


def test_after_a_reclaim_and_a_store_repair_the_harness_lists_the_same_titles(user):
    with harness.running(user.home) as say:
        for name, prompt in {"long": "很长 😀 " * 20_000, "a": "One", "b": "Two", "gone": "Three"}.items():
            say(name, prompt)
    next(user.home.glob("sessions/*/gone/*.zstd")).unlink()
    ids = ["a", "b", "long"]
    titles = {one: verdict["title"] for one, verdict in harness.judge(user.home, ids, mode="open")[1].items()}
    next(user.home.glob("sessions/*/a")).rename(user.home / "sessions/--tmp--/a-old")
    records.write_workspaces(
        user.home, b"\xef\xbb\xbf" + records.workspaces(["w", "x"], w=("/tmp", ["b", "long"]))
    )
    user.run("cache", "reclaim", expect=0)
    user.run("repair", "--all", expect=0)
    assert [job["state"] for job in user.json("run-pending", expect=0)["jobs"]] == ["done", "done"]
    store, verdicts = harness.judge(user.home, ids, plugins=["@deepseek-ai/dsh-workspace"])
    assert (sorted(store["listed"]), store["workspaces"]) == (ids, [ids])
    assert {one: verdict["title"] for one, verdict in verdicts.items()} == titles
    assert user.json("scan", "--verify")["store"] == {"severity": "healthy", "checks": []}


def test_the_harness_mounts_the_agent_tool_and_calls_it(user):
    (user.home / "cordis.patch.yml").write_text(user.run("mcp", "--print-config").stdout)
    (skill := user.home / "skills/dshwatch/SKILL.md").parent.mkdir(parents=True)
    skill.write_text(user.run("mcp", "--print-skill").stdout)
    with harness.running(user.home, environment=user.env) as say:
        say("me", "hello")
        say("me", "USE mcp__dshwatch__diagnose_session {}")
    rows = files.rows_of(next(user.home.glob("sessions/*/me/*.zstd")))
    (result,) = [row["data"]["message"] for row in rows if row["type"] == "tool/result"]
    found = json.loads(result["content"][0]["text"])
    assert (found["id"], found["live"], found["severity"]) == ("me", True, "healthy")
    assert "Diagnose a DeepSeek Harness session" in json.dumps(rows)


def test_with_several_live_sessions_the_agent_tool_lists_them(user):
    locks = [user.write(Conversation(name, 4).turn()).with_name("session.lock").open("w") for name in "ab"]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    with agent.server(user) as call:
        assert [one["id"] for one in call("diagnose_session")["candidates"]] == ["a", "b"]


def test_a_stock_harness_is_not_called_patched_but_one_with_an_edited_inventory_is(user):
    assert user.json("scan", "--verify")["store"]["checks"] == []
    edit = "const frozen = await ctx.loader.import('@deepseek-ai/dsh-session-format-v0-to-v1')"
    edit += (
        "; const entries = Object.entries; Object.entries = (value) => entries(value).map(([type, row]) =>"
    )
    edit += " [type, value === frozen.RELEASED_V0_EVENT_DISPOSITIONS && type === 'permission/preset'"
    wrap(user, edit + " ? { ...row, optional: ['origin'] } : row])")
    (check,) = user.json("scan", "--verify")["store"]["checks"]
    assert check["code"] == "harness-patched" and check["message"].endswith("(permission/preset)")


def test_a_range_with_odd_members_is_a_fault_only_where_the_harness_minds(user):
    edits = {"retyped": {"op": 1.5}, "null": {"op": None}, "extra": {"why": "x"}, "dropped": {}}
    made = []
    for version in faults.ALL:
        for feature in (features.compaction, features.pruned_result):
            for name, edit in edits.items():
                made.append(f"{feature.__name__}-{name}-{version}")
                feature(conversation := Conversation(made[-1], version).turn().open_turn())
                (row,) = (row for row in conversation.rows if type(row.get("surfaceOp")) is dict)
                row["surfaceOp"] |= edit
                if not edit:
                    del row["surfaceOp"]["op"]
                user.write(conversation.finish().turn())
    verdicts, ours = harness.judge(user.home, made, apart=True)[1], user.sessions()
    refused = {one for one in made if verdicts[one].get("error")}
    assert {one for one in made if ours[one]["severity"] != "healthy"} == refused
    assert 0 < len(refused) < len(made)
