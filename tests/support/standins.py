"""Processes that pass for a harness."""

import contextlib
import shutil
import subprocess

from dshwatch.platform import processes
from dshwatch.platform.base import Running

RUNTIME = "/opt/deepseek-harness-sdk-runtime-linux-x64"


@contextlib.contextmanager
def lookalike(words, **environment):
    """A real, idle process with this command line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(words, executable=shutil.which("tee"), env=environment, **pipes) as process:
        yield process


class _Imagined(processes.Inspected):
    started = 0.0

    def runs_as_user(self, folder):
        return self.mine


class Machine:
    """Takes the place of the process list, in this process alone. In any text, {} is the user's folder."""

    def __init__(self, user, monkeypatch):
        self._user, self.processes = user, {}
        monkeypatch.setattr(processes, "pids", lambda: set(self.processes))
        monkeypatch.setattr(processes, "inspect", lambda pids: map(self.processes.get, pids))

    def add(self, words, program=None, parent=None, mine=True, secret=False, **environment):
        root, pid = str(self._user.root), 1000 + len(self.processes)
        words = [word.replace("{}", root) for word in words]
        process = self.processes[pid] = _Imagined(Running(pid, program or words[0], words))
        environment = {name: value.replace("{}", root) for name, value in environment.items()}
        inherited = {name: value for name, value in self._user.env.items() if name != "_"}
        process.environment = None if secret else inherited | environment
        process.cwd, process.mine = root, mine
        process.ancestors = [parent, *self.processes[parent].ancestors] if parent else []
        return pid
