"""Which turns count as refused for their content, and which messages are then suspect."""

import pytest

from dshwatch.check.checker import Checker
from tests.support import faults, features, files
from tests.support.checking import outcome_of
from tests.support.conversation import FRESH, ROUTE, Conversation, text
from tests.support.features import refused_turn

TOO_LONG = {"message": "maximum context length is 1048576 tokens", "code": "CONTEXT_WINDOW_EXCEEDED"}


@pytest.fixture(params=faults.ALL)
def c(request):
    return Conversation("s", request.param).turn()


def refusal_of(conversation):
    outcome = outcome_of(conversation)
    assert outcome.faults == []
    return outcome.refusal


def hide(c, seq):
    note = c.message("user", text("[Hidden]"), c.plugin("dshwatch")) | {"id": f"dshwatch-hidden-{seq}"}
    c.add("user/message", note, **c.replacing([seq]))


def results(c, *outputs):
    """An open turn whose last step has yet to send these. Returns the reply's seq, and theirs."""
    calls = [c.call(block) for block in c.open_turn().reply(call_ids=[FRESH] * len(outputs))]
    reply = c.surface[-1]
    seqs = [c.result(call, output)["seq"] for call, output in zip(calls, outputs, strict=True)]
    c.next_step()
    return reply, seqs


def test_two_refusals_are_stuck_and_the_suspects_are_what_no_good_request_held(c):
    reply = c.surface[-1]
    context = c.open_turn().say("A plugin's note", c.plugin("memo"))["seq"]
    prompt = c.asked
    assert not refusal_of(refused_turn(c)).is_stuck()
    refusal = refusal_of(refused_turn(c))
    assert (refusal.is_stuck(), refusal.error) == (True, "Content Exists Risk")
    assert refusal.suspects == [prompt, context, reply]
    assert not refusal.is_stuck(mended_through=refusal.ends[0] + 1)


def test_a_passing_error_neither_counts_nor_clears_but_a_reply_clears(c):
    for code in ("RATE_LIMIT", "AUTH", "QUOTA", "SERVER", "TRANSPORT"):
        refused_turn(c, code=code)
    assert refusal_of(c) is None
    refused_turn(refused_turn(refused_turn(c)), code="RATE_LIMIT")
    assert refusal_of(c).is_stuck()
    c.open_turn().reply()
    assert refusal_of(c) is None


@pytest.mark.parametrize(
    ("flawed", "error"),
    [("a\0b", {}), ("x" * 200_000, {}), ("x" * 30_000, TOO_LONG)],
    ids=["nul", "huge", "long"],
)
def test_a_result_with_a_known_flaw_comes_first(c, flawed, error):
    reply, (other, culprit) = results(c, "an ordinary result " * 100, flawed)
    refusal = refusal_of(refused_turn(refused_turn(c, **error), **error))
    assert refusal.suspects == [culprit, other, reply]


def test_a_reply_with_only_reasoning_comes_before_the_prompt(c):
    thought = [{"type": "reasoning", "text": "Hmm"}]
    c.open_turn().stream(c.fragments(thought), c.message("assistant", thought, {"kind": "model", **ROUTE}))
    reply = c.surface[-1]
    prompt = refused_turn(c.close_turn()).asked
    assert refusal_of(refused_turn(c)).suspects == [reply, prompt]


def test_the_system_prompt_is_no_suspect_when_the_first_turn_is_refused(c):
    fresh = refused_turn(Conversation("s", c.version))
    assert refusal_of(fresh).suspects == [fresh.asked]


def test_after_a_hide_only_later_refusals_count_and_the_next_suspect_comes_first(c):
    reply = c.surface[-1]
    first, second = (refused_turn(c, message=f"Refused, request {n}f3a").asked for n in (1, 2))
    hide(c, first)
    assert refusal_of(c) is None
    third = refused_turn(c, "a long prompt " * 9, message="Refused, request 77b").asked
    refusal = refusal_of(c)
    assert refusal.is_stuck() and len(refusal.ends) == 1
    assert refusal.suspects == [reply, second, third]
    hide(c, reply)
    assert not refusal_of(refused_turn(c, message="Something else")).is_stuck()


def test_a_compaction_since_the_last_refusal_may_have_cured_it(c):
    refused_turn(refused_turn(c, **TOO_LONG), **TOO_LONG).open_turn()
    features.compact(c, c.surface[c.version > 2 : -1])
    summary = c.surface[-2]
    assert refusal_of(c) is None
    refusal = refusal_of(refused_turn(c, **TOO_LONG))
    assert refusal.is_stuck() and set(refusal.suspects) == {summary, c.asked}


def test_a_verdict_after_every_row_changes_nothing(c):
    results(c, "one", "t\0wo")
    refused_turn(refused_turn(c))
    checker = Checker(c.version)
    for row in c.rows:
        checker.feed([files.line(row)])
        checker.outcome()
    assert checker.outcome() == outcome_of(c)


def test_the_hide_command_leaves_marks_that_the_checker_knows(user):
    c = Conversation("s", 4).turn()
    reply, (short, long) = results(c, "short", "a longer result")
    path = user.write(refused_turn(refused_turn(c)))
    user.run("hide", "s", long, "--now", expect=0)
    c.rows = files.rows_of(path)
    assert refusal_of(c) is None
    c.seq, c.turns = c.rows[-1]["seq"] + 1, c.find("turn/end", -1)["data"]["turn"]
    refusal = refusal_of(refused_turn(c))
    assert refusal.is_stuck() and refusal.suspects[:2] == [short, reply]
