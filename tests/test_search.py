"""Searching the text of conversations."""

import json

import pytest

from dshwatch.logs.read import batches
from dshwatch.transcript.search import search
from tests.support import files
from tests.support.conversation import Conversation

SAID = 'The 发票 Total, Straße, ПРИВЕТ мир, ΟΔΟΣ, a "quoted" C:\\Users/me\nline, 5 \u212aelvin 😀 \ud83d'
SAID += " İzmir IŞIK cafe\u0301 \uff30\uff24\uff26 \uff76\uff9e\uff7d \u1112\u1161\u11ab"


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
    present += ["me line", "izmir", "ışık", "CAFÉ", "é", "pdf", "ガス", "한"]  # noqa: RUF001 (Turkish)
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


@pytest.mark.parametrize("version", [0, 4])
@pytest.mark.parametrize("batch", [1, 1000])
def test_search_finds_replies_that_broke_off(tmp_path, monkeypatch, version, batch):
    c = Conversation("a", version, pack=2).turn()
    for words in ("the stopped answer", "the crashed answer"):
        c.open_turn().stream(list(c.fragments([{"type": "text", "text": words}])))
        if "stopped" in words:
            c.close_turn({"kind": "aborted"}).turn()
    path = str(files.write_log(tmp_path, c.rows, batch=batch))
    monkeypatch.setattr("dshwatch.transcript.search.batches", lambda path: batches(path, singly=True))
    asked = ["Stopped answer", "crashed ANSWER", "answerthe", "answer the", "let me thinklet"]
    assert [words for words in asked if search({path: 1}, words)] == asked[:2]
