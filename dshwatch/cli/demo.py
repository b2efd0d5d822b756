"""A tour of the real commands, on a throwaway home with a made-up conversation."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from dshwatch.cli.output import say
from dshwatch.errors import DshwatchError
from dshwatch.home.frames import compressor
from dshwatch.home.layout import LOCK_NAME
from dshwatch.platform import locks
from dshwatch.platform.files import private_folder
from dshwatch.settings import Settings

Row = tuple[str, dict[str, Any]]
_RECORD_NOTICE = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"


def _turn(number: int, call_id: str) -> list[Row]:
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
    title = {"title": "Tidy up my notes", "messageSeqs": [], "source": {"kind": "user"}}
    opening: list[Row] = [
        ("system/message", here | {"message": system_prompt}),
        ("session/title", dict(title)),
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


class _Stage:
    def __init__(self, root: Path) -> None:
        self.log, self.notices = root / "home/sessions/_no-cwd/demo/session.v4.jsonl.zstd", root / "notices"
        self._seq = 0
        self._environment = os.environ | {
            "DSH_HOME": f"{root}/home",
            "XDG_STATE_HOME": f"{root}/state",
            "XDG_CONFIG_HOME": str(root),
        }
        notifier = json.dumps([sys.executable, "-c", _RECORD_NOTICE, str(self.notices)], ensure_ascii=False)
        config = private_folder(root / "dshwatch") / "config.toml"
        config.write_text(f"notify = {{desktop = false, command = {notifier}}}\ndaemon.log_level = 'error'\n")
        self.log.parent.mkdir(parents=True)
        self._write(
            [
                {
                    "type": "session",
                    "version": 4,
                    "id": "demo",
                    "createdAt": 0,
                    "isSeeded": False,
                    "delegationDepth": 0,
                }
            ]
        )

    def _write(self, rows: list[dict[str, Any]]) -> None:
        with self.log.open("ab") as file:
            file.write(compressor().compress("".join(json.dumps(row) + "\n" for row in rows).encode()))

    def append(self, events: list[Row]) -> None:
        rows = []
        for seq, (kind, data) in enumerate(events, self._seq):
            shown = {"surfaceOp": "append"} if kind.endswith(("message", "result")) else {}
            rows.append({"type": kind, "seq": seq, "time": seq, "data": data, **shown})
        self._seq += len(rows)
        self._write(rows)

    def start(self, *words: str, **options: Any) -> "subprocess.Popen[str]":
        print(f"\n$ dshwatch {' '.join(words)}", flush=True)
        command = [sys.executable, "-P", "-m", "dshwatch", "--no-validator", *words]
        return subprocess.Popen(command, env=self._environment, text=True, **options)

    def run(self, *words: str, expect: int = 0) -> None:
        if (code := self.start(*words, stderr=subprocess.STDOUT).wait()) != expect:
            raise DshwatchError(f"the demo stopped, because that command exited with {code}")

    def await_notice(self) -> str:
        for _ in range(300):
            if self.notices.exists() and (text := self.notices.read_text()).endswith("\n"):
                return str(json.loads(text.split("\n")[0])["summary"])
            time.sleep(0.05)
        raise DshwatchError("the demo stopped, because no notification came")


def _narrate(text: str) -> None:
    say()
    say(f"== {text}")


def demo(settings: Settings, args: Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="dshwatch-demo-") as root:
        stage = _Stage(Path(root))
        stage.append(_turn(1, "call_1"))
        _narrate("This runs on a throwaway home. The demo plays the harness, which has one session open.")
        with (
            locks.exclusive(stage.log.with_name(LOCK_NAME)),
            stage.start("daemon", stderr=subprocess.PIPE) as daemon,
        ):
            try:
                say(next(iter(daemon.stderr or ()), "").strip(), wrap=False)
                _narrate("The model sends a tool call with an empty id, and the harness writes it down.")
                stage.append(_turn(2, ""))
                say(f"Notification: {stage.await_notice()}")
            finally:
                daemon.terminate()
            stage.run("show", "demo", expect=1)
            _narrate("The daemon has queued a repair, but nothing is written while the harness runs.")
            stage.run("run-pending", expect=3)
        _narrate("The harness stops.")
        stage.run("run-pending")
        stage.run("scan")
        stage.run("backups", "list")
    _narrate("The throwaway home is gone again. To check your own, run `dshwatch scan`.")
    return 0
