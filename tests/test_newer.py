"""Logs that a later release wrote."""

import pytest

from dshwatch.formats.additions import ADDITIONS
from dshwatch.problems.variants import Variant
from tests.support import faults, features, files
from tests.support.checking import codes_of, outcome_of
from tests.support.conversation import Conversation, text

_CHILD = {"version": 1, "childId": "child", "childCreatedAt": 5, "mode": "continuable", "label": "l"}
_PAYLOADS = {"subagent/catalog": _CHILD, "working-directory/change": {"cwd": "/tmp"}}


def add(c, addition):
    members = addition.value if isinstance(addition.value, str | int) else "new"
    for name in reversed(addition.path):
        members = {name: members}
    members = members if addition.path else {}
    kind = addition.subject.removeprefix("source:")
    if kind == "header":
        c.header |= members
    elif kind == "system-prompt":
        c.find("system/message")["data"]["message"]["source"] |= members
    elif kind != addition.subject:
        c.say("A notice", {"kind": kind} | members)
    else:
        c.add(kind, _PAYLOADS.get(kind, {}) | members)


@pytest.mark.parametrize("addition", ADDITIONS, ids=lambda addition: addition.name)
def test_each_addition_makes_a_log_newer_and_nothing_unknown_in_it_is_a_fault(addition):
    c = Conversation("s", 4).turn()
    add(c, addition)
    c.add("later/still", {})["envelope"] = 1
    c.say([{"type": "video"}])
    c.add("sandbox/mode", {"mode": "later"})
    outcome = outcome_of(c.turn())
    assert (codes_of(outcome), outcome.newer) == (["newer-harness"], [addition.name])
    assert (outcome.findings[0].variant == Variant.NEWER_REFUSED) == addition.refused


def test_what_the_reference_release_writes_is_not_newer():
    c = features.rich("s", 4, 1, len(features.FEATURES))
    c.say(
        "From the web",
        {"kind": "user", "rpcId": "r", "clientTimeZone": "UTC", "principal": {"kind": "owner"}},
    )
    assert outcome_of(c).newer == []


def test_a_name_registration_is_not_taken_for_a_malformed_or_repeated_child():
    c = Conversation("s", 4).turn()
    c.add("subagent/catalog", _CHILD)
    c.add("subagent/catalog", {"version": 3, "kind": "name", "childId": "child", "name": "n"})
    assert codes_of(outcome_of(c)) == ["newer-harness"]


def test_a_frozen_format_gains_nothing():
    c = Conversation("s", 3).turn()
    c.add("team/mode", {})
    assert codes_of(outcome_of(c)) == ["unknown-event-type"]


def test_a_moved_workspace_root_is_the_folder_in_force():
    c = Conversation("s", 4).turn()
    c.add("working-directory/change", {"cwd": 7})
    c.add("workspace-root/change", {"cwd": "/var/tmp"})
    outcome = outcome_of(c)
    assert (codes_of(outcome), outcome.folder, outcome.cwd) == (["newer-harness"], "/var/tmp", "/tmp")


def test_an_old_fault_is_mended_and_all_that_is_new_stays_even_in_the_same_row(user):
    c = Conversation("s", 4).turn()
    c.header |= {"origin": "side", "later": 1, "sandboxMode": "read-only"}
    faults.call_never_answered(c)
    c.add("team/mode", {"enabled": True})
    c.add("later/still", {})
    nameless = c.say(text("KEEP-nameless"))
    del nameless["data"]["id"]
    nameless["envelope"] = 1
    path = user.write(c.turn())
    user.run("repair", "s", "--now", expect=0)
    rows = files.rows_of(path)
    assert [check["code"] for check in user.json("show", "s")["checks"]] == ["newer-harness"]
    assert (rows[0]["origin"], rows[0]["later"]) == ("side", 1)
    assert [row.get("ignorable") for row in rows if row["type"] in ("team/mode", "later/still")] == [
        None,
        None,
    ]
    assert sum("envelope" in row for row in rows) == 1
