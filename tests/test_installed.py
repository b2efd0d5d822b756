"""What must work wherever dshwatch is installed. CI points $DSHWATCH at a wheel's and a git URL's command."""

import re
import shlex
import subprocess

import pytest

from tests.support import faults, harness
from tests.support.user import wait_for


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_demo_walks_the_whole_path_and_leaves_the_users_state_alone(user):
    shown = user.run("demo", expect=0).stdout
    assert all(
        words in shown for words in ("Notification", "run-pending --wait", "restore plans", "2 healthy")
    )
    assert {path.name for path in user.root.glob("state/*/*/*")} <= {"home.json"}


def test_the_daemon_notifies(user):
    user.write(faults.poisoned())
    with user.daemon("daemon.startup_budget_ms = 0") as daemon:
        assert wait_for(daemon.poisoned) == ["victim"]


@pytest.mark.harness
def test_verify_asks_the_installed_harness(user):
    user.install(harness.LATEST)
    user.write(faults.poisoned())
    report = user.json("scan", "--verify", expect=1)
    assert (report["validator"], report["verified"]) == ("0.2.1-rc.2", 1)


def test_the_unit_runs_a_command_that_works(user):
    user.fake("systemctl", "")
    user.run("service", "install", expect=0)
    unit = (user.root / "config/systemd/user/dshwatch.service").read_text()
    *command, verb = shlex.split(re.search("ExecStart=(.*)", unit)[1])
    assert verb == "daemon" and subprocess.run([*command, "status"], env=user.env).returncode == 0


def test_the_skill_is_shipped(user):
    assert "$DSH_SESSION_ID" in user.run("mcp", "--print-skill", expect=0).stdout


def test_the_bare_command_scans_or_without_a_harness_gives_the_tour(user):
    assert "0 sessions" in user.run(expect=0).stdout
    del user.env["DSH_HOME"]
    assert "throwaway home" in user.run(expect=0).stdout
