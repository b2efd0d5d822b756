"""Every problem has one row, and something that makes it appear."""

import ast
import functools
import shutil
from pathlib import Path

import pytest

from dshwatch.logs.follow import check_file
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.of_logs import OF_LOGS
from dshwatch.problems.of_sessions import OF_SESSIONS
from dshwatch.problems.of_stores import OF_STORES
from tests.support import damage, faults
from tests.support.checking import codes_of, outcome_of
from tests.support.conversation import Conversation
from tests.support.mirrored import mirror_now


def _message_first(c):
    c.say("Before anything")


ROWS = {
    "unknown-member": lambda c: c.turn().rows[-1].update(extra=1),
    "message-before-system": lambda c: (_message_first(c), c.turn()),
    "no-system-prompt": _message_first,
    "marker-invalid": lambda c: c.add("command/done", {"commandId": "never-ran", "kind": "success"}),
    "fork-invalid": lambda c: c.header.update(isSeeded=True),
    "content-unsendable": lambda c: c.turn().say([{"type": "image"}]),
    "turn-open": lambda c: c.add("turn/start", {"turn": 1}),
    "step-open": lambda c: c.open_turn(),
    "newer-harness": lambda c: c.add("team/mode", {}),
    "unknown-event-type": lambda c: c.add("acme/usage", {}),
}
"""What no entry of the fault registry shows by itself."""


@functools.cache
def _asserted_texts():
    """The strings in each test that checks something, and in the tables that feed such tests."""
    texts = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        for statement in ast.parse(path.read_bytes()).body:
            nodes = list(ast.walk(statement))
            if isinstance(statement, ast.Assign) or any(isinstance(node, ast.Assert) for node in nodes):
                texts |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    return texts


def test_each_code_has_exactly_one_row():
    assert sorted(row.code for row in (*OF_LOGS, *OF_SESSIONS, *OF_STORES)) == sorted(Code)


def test_each_code_that_a_log_shows_by_itself_appears_from_its_fixture(tmp_path):
    seen = set()
    for name, (code, _) in (damage.DAMAGE | damage.OTHER_DAMAGE).items():
        assert code in codes_of(check_file(str(damage.write(tmp_path, name, 4)))), name
        seen.add(code)
    made = list(faults.build(faults.REPAIRABLE | faults.BLOCKED).values())
    for code, add in ROWS.items():
        add(conversation := Conversation("s", 4))
        made.append((conversation, code))
    seen |= {code for conversation, code in made if code in codes_of(outcome_of(conversation))}
    assert {row.code for row in OF_LOGS} - seen == {Code.SESSION_STUCK}  # it also takes the session's history


@pytest.mark.parametrize(
    "row", [CATALOGUE[Code.SESSION_STUCK], *OF_SESSIONS, *OF_STORES], ids=lambda row: row.code
)
def test_each_code_of_a_session_or_the_store_is_expected_by_some_test(row):
    assert row.code in _asserted_texts() or row.code in {code for _, _, code in faults.BLOCKED.values()}


def test_a_deleted_session_has_its_code(user):
    path = user.write(Conversation("s", 4).turn())
    user.write(Conversation("kept", 4).turn())
    mirror_now(user)
    shutil.rmtree(path.parent)
    mirror_now(user)
    assert [check["code"] for check in user.json("show", "s")["checks"]] == ["session-deleted"]
