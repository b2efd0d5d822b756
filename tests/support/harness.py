"""Real harness releases from PyPI, on throwaway homes, with telemetry off and the model on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dshwatch.platform import locks
from tests.support import model

LATEST = "0.2.1rc2"
WRITES = {0: "0.1.2rc1", 3: "0.1.5rc1", 4: LATEST}
_CACHE = Path(os.environ.get("DSHWATCH_TEST_CACHE") or Path.home() / ".cache" / "dshwatch-tests")
_ON_WINDOWS = sys.platform == "win32"
_DRIVER = """
import json, os, sys
from deepseek_harness import DeepSeekHarness
with DeepSeekHarness(dsh_home=os.environ["DSH_HOME"], cwd=sys.argv[1], request_timeout_seconds=60) as dsh:
    for line in sys.stdin:
        session_id, prompt = json.loads(line)
        print(dsh.run(prompt, session_id=session_id).finish_reason, flush=True)
"""


@contextlib.contextmanager
def _installing():
    """Test processes take turns."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locks.exclusive(_CACHE / "install.lock"))
                break
            except BlockingIOError:
                time.sleep(0.5)
        yield


def dsh(release=LATEST):
    """The path of that release's command. It is installed on first use, and later the cache is only read."""
    if _ON_WINDOWS:  # there the latest is installed beside the tests
        from deepseek_harness_runtime import bundled_runtime_path

        return bundled_runtime_path()
    folder, unfinished = _CACHE / release / "bin", _CACHE / f"{release}.unfinished"

    def is_installed():
        return (folder / "dsh").exists() and not unfinished.exists()

    if not is_installed():
        with _installing():
            if not is_installed():
                unfinished.touch()
                python = os.path.realpath(sys.executable)  # another user may be unable to follow our links
                subprocess.run([python, "-m", "venv", "--clear", folder.parent], check=True)
                subprocess.run(
                    [folder / "pip", "install", "-q", f"deepseek-harness-sdk=={release}"], check=True
                )
                unfinished.unlink()
    return folder / "dsh"


def _environment(home, base=None):
    offline = {"DSH_TELEMETRY_DISABLED": "1", "DEEPSEEK_BASE_URL": model.url(), "DEEPSEEK_API_KEY": "none"}
    return (base or os.environ) | offline | {"DSH_HOME": str(home)}


@contextlib.contextmanager
def running(home, release=LATEST, environment=None, cwd="/tmp"):
    """Run a harness on `home` itself. Yields say(session id, prompt), which returns when the turn ends."""
    command = [sys.executable if _ON_WINDOWS else dsh(release).with_name("python"), "-c", _DRIVER, cwd]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=_environment(home, environment), **pipes) as process:

        def say(session_id, prompt):
            print(json.dumps([session_id, prompt]), file=process.stdin, flush=True)
            assert process.stdout.readline(), "the harness stopped"

        yield say


def judge(home, ids, release=LATEST, mode="continue", plugins=(), apart=False):
    """What the harness makes of a copy of `home`: its listing, and a verdict per id, perhaps `error`.

    It lists the whole store for each old log, so many unrelated sessions are best shown to it `apart`.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        shutil.copytree(home, scratch / "home", ignore=shutil.ignore_patterns("profiles"))
        waiting = (scratch / "home/sessions").rename(scratch / "waiting") if apart else scratch / "none"
        moves = {
            one.name: [str(one), str(scratch / "home/sessions" / one.relative_to(waiting))]
            for one in waiting.glob("*/*")
        }
        request, answers, patch = scratch / "request.json", scratch / "answers", scratch / "patch.yml"
        request.write_text(
            json.dumps(
                {
                    "ids": list(ids),
                    "mode": mode,
                    "moves": moves,
                    "workspaces": "dsh-workspace" in str(plugins),
                    "answers": str(answers),
                }
            ),
            "utf-8",
        )
        answers.touch()
        names = [*plugins, Path(__file__).with_name("judge.mjs").as_uri()]
        patch.write_text(
            json.dumps([{"insert": [{"id": f"test-{at}", "name": one} for at, one in enumerate(names)]}]),
            "utf-8",
        )
        environment = _environment(scratch / "home") | {"JUDGE_REQUEST": str(request)}
        command = [dsh(release), "--profile", "sdk", "--patch", patch]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        if _ON_WINDOWS:  # under Wine, Node dies on a pipe from outside
            pipes["stderr"] = subprocess.DEVNULL
        with subprocess.Popen(command, env=environment, cwd=scratch, **pipes) as process:
            deadline = time.monotonic() + 900
            while (
                process.poll() is None
                and time.monotonic() < deadline
                and b'{"done"' not in answers.read_bytes()
            ):
                time.sleep(0.03)
            process.kill()
        rows = [json.loads(line) for line in answers.read_bytes().splitlines()]
    assert len(rows) == len(ids) + 2, f"the harness gave no full answer: {rows[-2:]}"
    return rows[0], {row["id"]: row for row in rows[1:-1]}
