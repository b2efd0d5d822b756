"""The bug report says enough about a fault, and nothing that anyone wrote."""

import random
import re

import pytest

from dshwatch.transcript.outline import Outliner
from tests.support import faults, features, files
from tests.support.conversation import Conversation

SECRET, SECRET_NUMBER = "sekrit", 4711471


def spoil(value, rng):
    """Put a secret into some of the names, strings and numbers of a JSON value."""
    if isinstance(value, dict):
        extra = {SECRET: {"seq": SECRET_NUMBER, "type": SECRET}} if rng.random() < 0.2 else {}
        return {
            name: one if name in ("seq", "seq0") else spoil(one, rng) for name, one in value.items()
        } | extra
    if isinstance(value, list):
        return [spoil(one, rng) for one in value]
    return f"{SECRET}\n```" if rng.random() < (0.3 if isinstance(value, str) else 0.05) else value


@pytest.mark.parametrize("version", range(5))
def test_an_outline_quotes_nothing_whatever_a_row_holds(version):
    rows, rng = features.rich("s", version, 1, len(features.FEATURES)).rows, random.Random(version)
    hidden = {"seq": SECRET_NUMBER, "status": SECRET_NUMBER}
    rows += [
        {"type": SECRET, "seq": 1, "data": hidden},
        {"type": "tool/ptc-dispatch", "seq": 1, "data": {"arguments": hidden, "name": SECRET_NUMBER}},
        {"type": "tool/result", "seq": 1, "data": {"meta": hidden}},
    ]
    outliner = Outliner(version)
    text = "\n".join(
        line for row in rows for one in (row, spoil(row, rng)) for line in outliner.row(files.line(one))
    )
    assert not re.search(f"{SECRET}|{SECRET_NUMBER}|KEEP|bash|deepseek-v4|acme|/tmp|`", text)
    assert "type: tool/call" in text and "^ invalid: " in text


def test_a_report_describes_each_fault_and_leaks_nothing(user):
    poisoned = faults.poisoned()
    poisoned.find("session/title")["data"]["title"] = SECRET
    stuck = Conversation(f"{SECRET}-stuck", 4).turn()
    for _ in range(2):
        stuck.open_turn(SECRET).close_turn(
            {"kind": "error", "error": {"message": SECRET, "code": "INVALID_REQUEST"}}
        )
    foreign = Conversation(f"{SECRET}-foreign", 0).open_turn()
    foreign.say(SECRET, {"kind": SECRET, SECRET: SECRET})
    foreign.add(f"{SECRET}/event", {SECRET: SECRET})
    misplaced = Conversation(f"{SECRET}-misplaced", 4).turn()
    misplaced.header["cwd"] = f"/srv/{SECRET}"
    for conversation in (poisoned, stuck, foreign.finish(), misplaced):
        user.write(conversation)
    user.fake("dsh", f"echo {SECRET}; echo {SECRET} >&2; exit 1")
    whole, single = (user.run("report", *words, expect=0).stdout for words in ([], ["victim"]))
    assert not re.search(f"(?i){SECRET}|victim|KEEP|echo|{user.root.name}|/tmp", whole + single)
    assert all(code in whole for code in ("tool-call-id-empty", "session-stuck", "unknown-event-type"))
    assert (
        re.search(r'type: tool/call, seq: \d+, data: \{.*callId: ""', single)
        and "session-stuck" not in single
    )
