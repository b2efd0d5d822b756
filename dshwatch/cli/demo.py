"""A tour of the real commands, on a throwaway home with a made-up conversation."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dshwatch.cli.output import say
from dshwatch.errors import DshwatchError
from dshwatch.home.frames import compressor
from dshwatch.home.layout import Home, log_name
from dshwatch.home.roots import find_roots
from dshwatch.platform import locks
from dshwatch.platform.files import private_folder
from dshwatch.settings import Settings

Row = tuple[str, dict[str, Any]]
_RECORD_NOTICE = "import sys; open(sys.argv[1], 'ab').write(sys.stdin.buffer.read())"
_CONFIG = """
notify = {{desktop = false, command = {notifier}}}
daemon.log_level = "error"
mirror.min_free_bytes = 0
"""
_FORMAT = 4


def _turn(number: int, call_id: str, title: str) -> list[Row]:
    """A prompt, one tool call and its result, in format v4."""
    here = {"turn": number, "step": 1}
    call = {"name": "bash", "arguments": '{"command": "ls"}'}

    def message(role: str, kind: str, content: dict[str, str], **source: str) -> dict[str, Any]:
        return {
            "id": f"{role}-{number}",
            "role": role,
            "content": [content],
            "source": {"kind": kind, **source},
        }

    system_prompt = message("system", "system-prompt", {"type": "text", "text": "Be helpful."})
    reply = message(
        "assistant", "model", {"type": "tool-call", "id": call_id, **call}, provider="demo", model="demo"
    )
    result = message("tool", "tool", {"type": "text", "text": "notes.txt"}, callId=call_id) | {
        "toolCallId": call_id
    }
    titled: dict[str, Any] = {"title": title, "messageSeqs": [], "source": {"kind": "user"}}
    opening: list[Row] = [
        ("system/message", here | {"message": system_prompt}),
        ("session/title", titled),
    ]
    return [
        ("turn/start", {"turn": number}),
        ("step/start", here),
        *(opening if number == 1 else []),
        ("user/message", message("user", "user", {"type": "text", "text": "What is in this folder?"})),
        ("assistant/message", here | {"message": reply, "stream": []}),
        ("tool/call", {**here, "callId": call_id, **call}),
        ("tool/result", here | {"message": result}),
        ("step/end", here),
        ("turn/end", {"turn": number, "reason": {"kind": "completed"}}),
    ]


class _Session:
    """A log that is written as the harness would write it."""

    def __init__(self, home: Home, project: Path, name: str, title: str) -> None:
        self.folder, self._title = Path(home.folder(str(project), name)), title
        self._log, self._seq, self._turns = self.folder / log_name(_FORMAT, compressed=True), 0, 0
        self.folder.mkdir(parents=True)
        header = {"type": "session", "version": _FORMAT, "id": name, "createdAt": _now()}
        self._write([header | {"cwd": str(project), "isSeeded": False, "delegationDepth": 0}])
        self.turn("call_1")

    def _write(self, rows: list[dict[str, Any]]) -> None:
        with self._log.open("ab") as file:
            file.write(compressor().compress("".join(json.dumps(row) + "\n" for row in rows).encode()))

    def turn(self, call_id: str) -> None:
        self._turns += 1
        rows = []
        for seq, (kind, data) in enumerate(_turn(self._turns, call_id, self._title), self._seq):
            shown = {"surfaceOp": "append"} if kind.endswith(("message", "result")) else {}
            rows.append({"type": kind, "seq": seq, "time": _now(), "data": data, **shown})
        self._seq += len(rows)
        self._write(rows)


def _now() -> int:
    return int(time.time() * 1000)


class _Stage:
    """A home, a config and a state folder of their own, and the commands that are run on them."""

    def __init__(self, root: Path) -> None:
        self._notices = root / "notices"
        self._environment = os.environ | {
            "DSH_HOME": str(root / "home"),
            "XDG_STATE_HOME": str(root / "state"),
            "XDG_CONFIG_HOME": str(root),
        }
        notifier = [sys.executable, "-c", _RECORD_NOTICE, str(self._notices)]
        config = _CONFIG.format(notifier=json.dumps(notifier, ensure_ascii=False))
        (private_folder(root / "dshwatch") / "config.toml").write_text(config, encoding="utf-8")
        home, project = find_roots(root / "home"), private_folder(root / "my-notes")
        self.open = _Session(home, project, "demo", "Tidy up my notes")
        self.closed = _Session(home, project, "plans", "Plan the spring trip")

    def start(self, *words: str, **options: Any) -> subprocess.Popen[bytes]:
        print(f"\n$ dshwatch {' '.join(words)}", flush=True)
        command = [sys.executable, "-P", "-m", "dshwatch", "--no-validator", *words]
        return subprocess.Popen(command, env=self._environment, **options)

    def run(self, *words: str, expect: int = 0) -> None:
        with self.start(*words, stderr=subprocess.STDOUT) as process:
            try:
                code = process.wait()
            finally:
                process.terminate()
        if code != expect:
            raise DshwatchError(f"the demo stopped, because that command exited with {code}")

    @contextlib.contextmanager
    def daemon(self) -> Iterator[None]:
        with self.start("daemon", stderr=subprocess.PIPE) as daemon:
            try:
                say(next(iter(daemon.stderr or ()), b"").decode(errors="replace").strip(), wrap=False)
                yield
            finally:
                daemon.terminate()

    def show_notice(self, event: str) -> None:
        for _ in range(1200):
            lines = self._notices.read_bytes().split(b"\n")[:-1] if self._notices.exists() else []
            if notice := next((one for one in map(json.loads, lines) if one["event"] == event), None):
                say(f"Notification: {notice['summary']}")
                for line in notice["body"].split("\n"):
                    say(line, 2, wrap=False)
                return
            time.sleep(0.05)
        raise DshwatchError("the demo stopped, because no notification came")

    def await_mirror(self) -> None:
        deadline = time.monotonic() + 60
        command = [sys.executable, "-P", "-m", "dshwatch", "--no-validator", "status", "--json"]
        while time.monotonic() < deadline:
            status = subprocess.run(command, env=self._environment, capture_output=True, check=False).stdout
            if status and json.loads(status)["mirror"]["protected"] == 2:
                return
        raise DshwatchError("the demo stopped, because the mirror has not copied its sessions")


def _narrate(text: str) -> None:
    say()
    say(f"== {text}")


def _break_things(stage: _Stage, panel: bool) -> None:
    _narrate("This runs on a throwaway home with two sessions. The demo plays the harness, with one open.")
    with locks.as_harness(stage.open.folder), stage.daemon():
        _narrate("The model sends a tool call with an empty id, and the harness writes it down.")
        stage.open.turn("")
        stage.show_notice("poisoned")
        if not panel:
            stage.run("show", "demo", expect=1)
            _narrate("The daemon has queued a repair, but nothing is written while the harness runs.")
            stage.run("run-pending", expect=3)
        stage.await_mirror()
        _narrate("Someone deletes the other session's folder.")
        shutil.rmtree(stage.closed.folder)
        stage.show_notice("lost")
    _narrate("The harness stops.")


def demo(settings: Settings, args: Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="dshwatch-demo-", ignore_cleanup_errors=True) as root:
        stage = _Stage(Path(os.path.realpath(root)))
        _break_things(stage, args.panel)
        if args.panel:
            _narrate("Repair the one and restore the other in the panel. Ctrl-C ends the demo.")
            with contextlib.suppress(KeyboardInterrupt):
                stage.run("panel")
        else:
            stage.run("run-pending")
            _narrate("The daemon's mirror still has the deleted session.")
            stage.run("list")
            stage.run("restore", "plans", "--now")
            stage.run("scan")
            stage.run("backups", "list")
    _narrate("The throwaway home is gone again. To check your own, run `dshwatch scan`.")
    return 0
