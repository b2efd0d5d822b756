"""A throwaway user, with a harness home, who runs the dshwatch command."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.support import files, harness
from tests.support.isolation import sitecustomize

COMMAND = [os.environ["DSHWATCH"]] if "DSHWATCH" in os.environ else [sys.executable, "-m", "dshwatch"]
os.environ[sitecustomize.RUNNER] = str(os.getpid())


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return result


def assert_no_failure(output):
    """A bug of ours fails the test, however politely the product words it."""
    assert not any(words in output for words in ("Traceback", "dshwatch failed", "dshwatch-failed")), output


class User:
    """With a `release`, that harness is on the user's PATH."""

    def __init__(self, root, release=None, home=None):
        self.root, self.home = root, home or root / "home"
        self.config = root / "config/dshwatch/config.toml"
        for folder in (self.home / "sessions", root / "bin", self.config.parent):
            folder.mkdir(parents=True, exist_ok=True)
        if release:
            self.install(release)
        path = [
            str(root / "bin"),
            *(folder for folder in os.get_exec_path() if not Path(folder, "dsh").exists()),
        ]
        self.env = os.environ | {"DSH_HOME": str(self.home), "PATH": os.pathsep.join(path)}
        self.env["PYTHONPATH"] = os.path.dirname(sitecustomize.__file__)
        self.env |= {"HOME": str(root), "DSHWATCH_DEBUG": "1"}
        self.env |= {f"XDG_{kind}_HOME": str(root / kind.lower()) for kind in ("STATE", "CONFIG", "DATA")}
        self.env |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={root}/no-bus", "XDG_RUNTIME_DIR": str(root)}

    def install(self, release):
        (self.root / "bin/dsh").symlink_to(harness.dsh(release))

    def fake(self, name, script):
        """Put a shell script of that name on the user's PATH."""
        (path := self.root / "bin" / name).unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    @property
    def state(self):
        return next((self.root / "state/dshwatch").iterdir())

    def write(self, conversation, data=None):
        return files.write_log(self.home, conversation.rows, data)

    def run(self, *words, expect=None, **options):
        options = {"stdin": subprocess.DEVNULL, "timeout": 600} | options
        done = subprocess.run(
            [*COMMAND, *map(str, words)], env=self.env, capture_output=True, text=True, **options
        )
        assert_no_failure(done.stdout + done.stderr)
        assert expect in (None, done.returncode), f"exit {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def sessions(self, *words):
        return {session["id"]: session for session in self.json("scan", *words)["sessions"]}

    def files(self):
        found = (path for path in self.home.rglob("*") if path.is_file() and path.name != "session.lock")
        return {path: path.read_bytes() for path in found}

    @contextlib.contextmanager
    def daemon(self, config="", notifier=None, **environment):
        """Run the daemon as systemd would, until it has been told to stop and has exited 0."""
        running = Daemon(self.root)
        command = notifier or ["tee", "-a", str(running.notes)]
        self.config.write_text(f"{config}\n[notify]\ncommand = {json.dumps(command)}\n")
        with running.systemd, running.errors.open("w") as errors:
            environment = self.env | {"NOTIFY_SOCKET": running.systemd.getsockname()} | environment
            running.process = subprocess.Popen([*COMMAND, "daemon"], env=environment, stderr=errors)
            try:
                running.wait_for_systemd(b"READY=1")
                yield running
            finally:
                running.process.terminate()
                code = running.process.wait(10)
        assert code == 0, running.log
        assert_no_failure(running.log)


class Daemon:
    def __init__(self, root):
        self.notes, self.errors = root / "notes", root / "errors"
        self.notes.touch()
        (root / "systemd").unlink(missing_ok=True)
        self.systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.systemd.bind(str(root / "systemd"))
        self.systemd.settimeout(30)

    def wait_for_systemd(self, word):
        while word not in (message := self.systemd.recv(4096)):
            pass
        return message

    @property
    def log(self):
        return self.errors.read_text()

    def events(self, name):
        notes = map(json.loads, self.notes.read_text().split("\n")[:-1])
        return [note for note in notes if note["event"] == name]

    def poisoned(self):
        return [session["id"] for note in self.events("poisoned") for session in note["sessions"]]
