"""Every problem has one row, and something that makes it appear."""

import shutil

from dshwatch.logs.follow import check_file
from dshwatch.problems.codes import Code
from dshwatch.problems.of_logs import OF_LOGS
from dshwatch.problems.of_sessions import OF_SESSIONS
from dshwatch.problems.of_stores import OF_STORES
from tests.support import damage, faults
from tests.support.checking import codes_of, outcome_of
from tests.support.conversation import Conversation
from tests.support.features import refused_turn
from tests.support.mirrored import mirror_now
from tests.support.stores import BASE, WEB, profile, put, session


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


OTHERWISE_MADE = {
    "harness-disagrees",  # test_real_harness.py, with a harness that judges otherwise
    "harness-patched",  # likewise
    "dshwatch-failed",  # test_circumstances.py, with a planted bug
    "folder-unreadable",  # test_store.py, as a user whom modes bind
    "access-denied",  # likewise
    "catalog-mismatch",  # test_store.py, against the real migration
}


def test_each_code_of_a_session_or_the_store_appears_in_a_home_that_has_everything_wrong(user):
    def write(name, project=None, plain=False, **header):
        return put(user.home, session(name, **header), project, plain)

    cut, deleted = put(user.home, session("cut").turn()), write("deleted")
    mirror_now(user)
    user.run("scan", expect=0)
    assert write("cut") == cut
    shutil.rmtree(deleted.parent)
    mirror_now(user)
    put(user.home, refused_turn(refused_turn(session("stuck"))))
    for conversation, code in faults.build(faults.BLOCKED).values():
        if code == "attachment-missing":
            put(user.home, conversation)
    write("moved", cwd=user.root / "gone")
    write("homeless", cwd=None)
    write("preset", agentPreset="gone")
    write("plain", plain=True)
    write("misplaced", "--elsewhere--")
    write("twin", "--elsewhere--")
    shutil.copy(twin := write("twin"), twin.parents[1])
    write("hidden", createdAt=None)
    profile(user.home, "web", [BASE, WEB])
    (profile(user.home, "sdk", patch="") / "package.json").write_bytes(b"")
    for name in ("storages/workspace.json", "sessions/.segments/sessions.sqlite"):
        (user.home / name).parent.mkdir(exist_ok=True)
        (user.home / name).touch()
    report = user.json("scan", expect=1)
    judged = [report["store"], *report["sessions"], user.json("show", "deleted")]
    seen = {check["code"] for one in judged for check in one["checks"]}
    assert {Code.SESSION_STUCK, *(row.code for row in (*OF_SESSIONS, *OF_STORES))} - seen == OTHERWISE_MADE
