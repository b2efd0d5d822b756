"""The facts that checking a log gathers, and the marks on its findings."""

import sys

import pytest

from dshwatch.problems.findings import Role
from tests.support import faults, features
from tests.support.checking import codes_of, outcome_of
from tests.support.conversation import FRESH, Conversation, text


def _file(digit):
    return {"type": "file", "attachment": {"attachmentId": "sha256:" + digit * 64, "name": "a", "bytes": 1}}


@pytest.mark.parametrize("version", faults.ALL)
def test_times_lineage_and_the_preset_in_force(version):
    c = Conversation("s", version).turn()
    c.header["agentPreset"] = "first"
    assert outcome_of(c).preset == "first"
    features.fork_here(c)
    last = c.add("agent-preset/selected", {"agentPreset": "second"})
    outcome = outcome_of(c)
    assert (outcome.created_at, outcome.updated_at) == (c.header["createdAt"], last["time"])
    assert (outcome.parent, outcome.seeded, outcome.preset, outcome.folder) == (
        "parent",
        True,
        "second",
        "/tmp",
    )


@pytest.mark.parametrize("version", faults.ALL)
def test_attachments_are_listed_whether_shown_compacted_or_waiting_but_not_when_only_quoted(version):
    c = Conversation("s", version).open_turn('"attachmentId":"sha256:' + "9" * 64 + '"')
    c.say([_file("1")])
    features.compact(c, c.surface[version > 2 :])
    c.say([_file("2")])
    waiting = c.finish().message("user", [_file("3")], {"kind": "user"})
    c.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [waiting]})
    assert outcome_of(c).attachments == [digit * 64 for digit in "123"]


def test_a_parent_lists_its_own_children_as_they_describe_themselves():
    parent, child = Conversation("parent", 3).turn(), Conversation("child", 3)
    entry = {"version": 0, "childCreatedAt": 5, "mode": "continuable", "label": "l"}
    parent.add("subagent/catalog", entry | {"childId": "inherited"})
    features.fork_here(parent)
    parent.add("subagent/catalog", entry | {"childId": "child"})
    child.add("subagent/descriptor", {"version": 3, "mode": "continuable", "provider": "spawn", "label": "l"})
    (listed,) = outcome_of(parent).children
    assert (listed.id, listed.created_at, listed.role) == ("child", 5, outcome_of(child).role)
    assert listed.role != Role("continuable", None)


@pytest.mark.parametrize("order", [1, -1])
def test_what_only_a_migration_refuses_does_not_depend_on_the_order_of_rows(order):
    c = Conversation("s", 0).turn()
    for envelope in [{"ignorable": True}, {}][::order]:
        c.add("acme/usage", {}, **envelope)
    marks = {seq: one.upgrade_only for one in outcome_of(c).findings for seq in one.seqs}
    assert marks == {row["seq"]: "ignorable" in row for row in c.rows[-2:]}


def test_a_malformed_row_that_no_rule_reads_hides_no_later_fault():
    c = Conversation("s", 0).turn()
    c.add("plan/mode", {"active": None})
    c.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []})
    found = [(one.code, one.upgrade_only) for one in outcome_of(c).findings]
    assert found == [("payload-invalid", True), ("inbox-invalid", False)]


@pytest.mark.parametrize("version", faults.LATE)
@pytest.mark.parametrize("reason", [None, {"kind": "error"}, {"kind": "error", "error": {"message": 7}}])
def test_a_turn_end_that_the_search_fails_on_is_a_fault_today_though_it_loads(version, reason):
    c = Conversation("s", version).turn()
    c.rows[-1]["data"]["reason"] = reason
    (finding,) = outcome_of(c).findings
    assert (finding.code, finding.upgrade_only, finding.shows_on_load) == ("payload-invalid", False, False)


def _waiting_prompts(c, count):
    for at in range(count):
        inserted = [c.message("user", text("Next"), {"kind": "user"})]
        c.add("agent/inbox/spliced", {"target": "next-turn", "start": at, "inserted": inserted})


def _wide_citations(c, count):
    for _ in range(count):
        c.say("Cites all")["sourceEventSeqs"] = [[0, c.seq - 2]]


def _replaced_steps(c, count):
    c.open_turn()
    for _ in range(count):
        c.tools()
        c.add(
            "user/message", c.message("user", text("Gone"), c.plugin("memo")), **c.replacing(c.surface[-2:])
        )


def _unfinished_blocks(c, count):
    blocks = [{"type": "text", "text": "A block"}] * count
    model = {"kind": "model", "provider": "p", "model": "m"}
    c.open_turn().stream(c.fragments(blocks), c.message("assistant", blocks, model))


def _many_calls(c, count):
    c.open_turn().tools([FRESH] * count)


def _lines_run(conversation):
    count, before = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    outcome_of(conversation)  # the first use of a format builds its decoder
    sys.settrace(trace)
    try:
        assert set(codes_of(outcome_of(conversation))) <= {"turn-open", "step-open"}
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(
    "grow", [_waiting_prompts, _wide_citations, _replaced_steps, _unfinished_blocks, _many_calls]
)
def test_ten_times_the_rows_run_no_more_than_ten_times_the_lines_of_code(grow):
    small, large = Conversation("s", 3).turn(), Conversation("s", 3).turn()
    grow(small, 30)
    grow(large, 300)
    assert _lines_run(large) <= 10 * _lines_run(small)
