"""Usage, config, output and set-up."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from dshwatch import __version__
from dshwatch.problems import manual
from dshwatch.text import width
from tests.support import agent, faults
from tests.support.conversation import Conversation
from tests.support.user import COMMAND

ROOT = Path(__file__).parents[1]


def on_a_terminal(user, *words, **environment):
    ours, theirs = pty.openpty()
    environment = user.env | {"COLUMNS": "80", "TERM": "xterm", "NO_COLOR": ""} | environment
    with (
        subprocess.Popen([*COMMAND, *words], env=environment, stdout=theirs, stderr=theirs),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while part := screen.read(4096):
                shown += part
        except OSError:
            pass
    return shown.decode()


@pytest.mark.parametrize(
    "words", [("scan",), ("status",), ("show", "x"), ("run-pending",), ("jobs",), ("cache", "survey")]
)
def test_a_missing_or_mistyped_home_is_an_error(user, words):
    for wrong in (user.root / "nowhere", user.root / "bin", user.home / "sessions"):
        assert str(wrong) in user.run("--home", wrong, *words, expect=2).stderr


def test_the_home_is_the_flag_then_the_environment_then_the_config(user):
    homes = {name: user.root / name for name in ("flag", "configured")}
    for home in homes.values():
        (home / "sessions").mkdir(parents=True)
    user.config.write_text(f'home = "{homes["configured"]}"')
    assert user.json("scan", "--home", homes["flag"])["home"] == str(homes["flag"])
    assert user.json("scan")["home"] == str(user.home)
    del user.env["DSH_HOME"]
    assert user.json("scan")["home"] == str(homes["configured"])


def test_an_id_may_be_a_unique_prefix_and_an_exact_match_wins(user):
    for name in ("ab", "abc", "abd", "chat:群~1"):
        user.write(Conversation(name, 4))
    assert [user.json("show", wanted)["id"] for wanted in ("ab", "abc", "chat")] == ["ab", "abc", "chat:群~1"]
    assert "3 sessions" in user.run("show", "a", expect=2).stderr
    user.run("show", "z", expect=2)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (b"[notify]\ndesktpo = true", "desktpo"),
        (b"[jobs]\nauto_run = 'yes'", "jobs.auto_run"),
        (b"[notify]\ncommand = 'pager --quiet'", "notify.command"),
        (b"[cache]\nmax_orphan_fraction = 2", "cache.max_orphan_fraction"),
        (b"\n[notify\n", "line 2"),
        ("[jobs]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_config_is_named(user, config, named):
    user.config.write_bytes(config)
    assert named in user.run("scan", expect=2).stderr


def test_a_config_saved_by_notepad_is_read(user):
    user.config.write_bytes(b"\xef\xbb\xbf[validator]\r\nenabled = false\r\n")
    assert user.json("scan")["validator"] == "UNAVAILABLE (turned off)"


def test_output_fits_80_columns_and_titles_cannot_act_on_the_terminal(user):
    conversation = faults.poisoned("id\x1b[2J")
    conversation.find("session/title")["data"]["title"] = "\x1b]0;pwn\x07\x9b\u202e" + "很长的标题" * 20
    user.write(conversation)
    assert "\x1b[36mrepairable" in on_a_terminal(user, "scan")
    plain = on_a_terminal(user, "scan", NO_COLOR="1")
    assert "很长的标题" in plain and "dshwatch repair --all --now" in plain
    assert max(map(width, plain.splitlines())) <= 80
    for shown in (
        plain,
        *(
            user.run(*words).stdout
            for words in (["scan"], ["scan", "--json"], ["show", "id"], ["repair", "id"])
        ),
    ):
        assert not set(shown) & set("\x1b\x07\x9b\u202e")


def test_status_tells_what_runs_and_what_waits(user):
    user.write(faults.poisoned())
    user.run("repair", "--all", expect=0)
    shown = user.run("status", expect=0).stdout
    assert shown.startswith(
        "dshwatch: 1 session: 0 healthy, 0 warning, 1 repairable, 0 blocked; 1 job pending"
    )
    assert shown.count("not running") == 2


def test_version_help_and_completion(user):
    assert user.run("--version", expect=0).stdout == f"dshwatch {__version__}\n"
    assert "first steps" in user.run("--help", expect=0).stdout
    script = user.run("completion", "bash", expect=0).stdout
    assert "run-pending" in script and subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_the_agent_tool_diagnoses_and_lists_without_writing(user):
    user.write(faults.poisoned())
    user.write(Conversation("fine", 4).turn())
    before = user.files()
    with agent.server(user) as call:
        found = call("diagnose_session", session_id="vic")
        assert found["severity"] == "repairable" and found.keys() >= {
            "checks",
            "repairPlans",
            "maxSeq",
            "eventCount",
        }
        assert [one["id"] for one in call("list_unhealthy_sessions")["sessions"]] == ["victim"]
        assert call("diagnose_session")["candidates"] == []
        assert "no session nobody" in call("diagnose_session", session_id="nobody")
        assert "A title" not in json.dumps(found)
    assert user.files() == before


def test_generated_files_are_current():
    assert (ROOT / "docs/problems.md").read_text() == manual.page(), (
        "python -m dshwatch.problems.manual > docs/problems.md"
    )


def test_long_work_shows_progress_on_a_terminal_and_takes_it_away_again(user):
    for number in range(4):
        user.write(Conversation(f"s{number}", 4))
    (user.root / "sitecustomize.py").write_text(
        "import itertools, time\nticks = itertools.count()\ntime.monotonic = lambda: next(ticks)\n"
    )
    shown = on_a_terminal(user, "scan", PYTHONPATH=str(user.root))
    assert "Checking logs [" in shown and shown.partition("dshwatch: 4 sessions")[0].endswith(" \r")


def test_the_agent_tool_ends_quietly_when_its_client_goes_away(user):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}) + "\n"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp"], env=user.env, text=True, **pipes) as server:
        server.stdout.close()
        server.stdin.write(request * 3)
        server.stdin.close()
        assert server.stderr.read() == ""
