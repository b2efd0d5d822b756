"""Searching the text of conversations."""

import json

import pytest

from dshwatch.transcript.search import search
from tests.support import files
from tests.support.conversation import Conversation

SAID = 'The 发票 Total, Straße, ПРИВЕТ мир, ΟΔΟΣ, a "quoted" C:\\Users/me\nline, 5 \u212aelvin 😀 \ud83d'


@pytest.mark.parametrize("version", [0, 4])
@pytest.mark.parametrize("escaped", [False, True])
def test_search_finds_what_was_said_and_nothing_else(tmp_path, version, escaped):
    c = Conversation("session-77aa", version).open_turn(SAID)
    c.say("standing orders", {"kind": "agent-instructions", "form": "instructions"})
    block = c.reply("replied", ["call_xyz"], "pondered", "grepper")[0]
    c.find("assistant/message")["data"]["message"]["content"][-1]["arguments"] = json.dumps(
        {"needle": 'é "x"'}
    )
    c.result(c.call(block), "printed")
    c.find("session/title")["data"]["title"] = "Billing"
    rows = [json.dumps(row).encode() + b"\n" for row in c.rows] if escaped else c.rows
    path = str(files.write_log(tmp_path, c.rows, b"".join(files.frames([*rows[:3], b"junk\n", *rows[3:]]))))
    sizes = {path: 1, str(tmp_path / "gone.jsonl"): 1}
    present = [
        "发票 TOTAL",
        "STRASSE",
        "straße",
        "привет МИР",
        "οδος",
        'A "QUOTED" c:\\users/ME\nLINE',
        "kelvin",
    ]
    present += ["😀", '"', "billing", "replied", "pondered", "printed", "GREPPER", 'É "x"']
    absent = [
        "77aa",
        "call_xyz",
        "needle",
        "seq",
        "tool-call",
        "deepseek",
        "be helpful",
        "standing",
        "u53d1",
        "zebra",
    ]
    assert [words for words in present + absent if search(sizes, words) == {path}] == present


def test_search_tells_its_progress(tmp_path):
    sizes = {str(files.write_log(tmp_path, Conversation(name, 4).turn().rows)): 5 for name in "ab"}
    told = []
    assert search(sizes, "keep-ASK", lambda *both: told.append(both)) == set(sizes)
    assert told == [(5, 10), (10, 10)]
