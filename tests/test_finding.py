"""Finding a session, knowing only what a person remembers."""

import fcntl
import subprocess
import time

from tests.support import faults
from tests.support.conversation import Conversation
from tests.support.user import COMMAND


def titled(user, name, title, prompt="Hello", cwd="/tmp", days_ago=0):
    conversation = Conversation(name, 4)
    conversation.header["cwd"], conversation.time = cwd, int(time.time() - days_ago * 86400) * 1000
    conversation.open_turn(prompt).finish().find("session/title")["data"]["title"] = title
    return user.write(conversation)


def test_a_session_is_named_by_id_part_title_or_path_but_changed_only_by_id_or_path(user):
    path = titled(user, "session-77aa01", "Refactor the Billing module")
    titled(user, "session-88bb02", "Billing for a trip")
    for clue in ("session-7", "77aa", "billing REFACTOR", path, path.parent, f'"{path}"):'):
        assert user.json("show", clue)["id"] == "session-77aa01"
    assert user.json("show", "the", "module")["id"] == "session-77aa01"
    several = user.run("show", "billing", expect=2).stderr
    assert (
        "session-77aa01\n    Refactor" in several
        and "session-88bb02\n    Billing for a trip (tmp, " in several
    )
    assert "did you mean session-88bb02" in user.run("salvage", "trip", expect=2).stderr
    assert "needs no repair" in user.run("repair", path, expect=0).stderr


def test_list_is_newest_first_and_filters(user):
    (project := user.root / "billing/api").mkdir(parents=True)
    titled(user, "old", "Plan a trip", days_ago=30)
    titled(user, "new", "Invoices", "the 发票 total is wrong", str(project), days_ago=1)
    user.write(faults.poisoned())

    def listed(*words):
        return [one["id"] for one in user.json("list", *words, expect=0)["sessions"]]

    assert [one for one in listed() if one != "victim"] == ["new", "old"]
    assert listed("--search", "发票 TOTAL") == listed("--since", "3d") == ["new"]
    assert listed("--project", project.parent) == listed("--project", "billing") == ["new"]
    assert listed("--search", "a TRIP") == ["old"]
    assert listed("--severity", "repairable") == listed("--problem", "tool-call-id-empty") == ["victim"]
    assert listed("--project", user.root / "bill") == []
    assert (
        "Invoices" in user.run("list").stdout
        and "yesterday" in user.run("list", "--since", "soon", expect=2).stderr
    )


def test_scan_and_its_jobs_fit_a_screen_however_much_is_broken(user):
    for conversation, _ in faults.build(faults.REPAIRABLE | faults.BLOCKED).values():
        if conversation.version == 4:
            user.write(conversation)
    shown = user.run("scan", expect=1).stdout
    assert len(shown.splitlines()) <= 30 and "dshwatch list --" in shown
    assert len(user.run("repair", "--all", expect=0).stdout.splitlines()) <= 15


def test_run_pending_waits_for_the_harness_and_says_when_to_start_it_again(user):
    with user.write(faults.poisoned()).with_name("session.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "run-pending --wait" in user.run("repair", "--all", "--now", expect=3).stderr
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        waiting = subprocess.Popen([*COMMAND, "run-pending", "--wait"], env=user.env, **pipes)
        assert "waiting" in waiting.stderr.readline()
    assert "safe to start" in waiting.communicate(timeout=60)[0] and waiting.returncode == 0
    user.run("scan", expect=0)


def test_scan_names_each_missing_folder_and_list_says_what_is_wrong(user):
    for number in range(7):
        titled(user, f"s{number}", "Moved", cwd=str(user.root / f"gone-{number}"))
    said = user.run("scan").stdout
    assert all(f"gone-{number})" in said for number in range(7)) and len(said.splitlines()) < 30
    assert "project-folder-missing: Its project folder is gone" in user.run("list").stdout
