"""Runs a service's command, starts it again after a crash, and keeps its output in a bounded log.

python -m dshwatch.platform.supervisor FOLDER
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from dshwatch import jsontext, platform
from dshwatch.errors import explain
from dshwatch.platform import files, locks
from dshwatch.platform.autostart import NO_RESTART, Plan, Supervised

LOG_BYTES = 1_000_000
"""The size of the log, and of the one older part that is kept."""
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0


def _append(log: Path, data: bytes) -> None:
    """A log that cannot be written must not stop the service."""
    with contextlib.suppress(OSError):
        if (stamp := files.stamp_of(log)) and stamp.size + len(data) > LOG_BYTES:
            files.swap(log, log.with_name(f"{log.name}.1"))
        with (files.private_folder(log.parent) / log.name).open("ab") as file:
            file.write(data)


def _run_once(plan: Plan, log: Path) -> int:
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    options = pipes | {"env": os.environ | plan.environment, "cwd": Path.home()}
    with platform.current.start_dependent(plan.words, options) as process:
        assert process.stdout
        while line := process.stdout.readline(1 << 16):
            _append(log, line)
    return process.returncode


def supervise(folder: Path) -> None:
    plan, log = jsontext.load_as((folder / Supervised.PLAN).read_bytes(), Plan), folder / Supervised.LOG
    pause = _FIRST_PAUSE
    while True:
        began = time.monotonic()
        try:
            code = _run_once(plan, log)
        except OSError as error:
            outcome = f"could not be started: {explain(error)}"
        else:
            if code in (0, NO_RESTART):
                return
            outcome = f"ended with exit code {code}"
        if time.monotonic() - began > _LONGEST_PAUSE:
            pause = _FIRST_PAUSE
        _append(log, f"the daemon {outcome}; it starts again in {pause:.0f} s\n".encode(errors="replace"))
        time.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


if __name__ == "__main__":
    with contextlib.suppress(BlockingIOError), locks.exclusive(Path(sys.argv[1], Supervised.LOCK)):
        supervise(Path(sys.argv[1]))
