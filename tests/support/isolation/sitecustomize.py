"""Hides from a Python process every process that its own test did not start.

dshwatch rightly refuses to write beside a harness whose home it cannot tell, and a developer may have one
running. Python imports this file at start-up, since `User` puts its folder on PYTHONPATH.
"""

import os

RUNNER = "DSHWATCH_TEST_RUNNER"
"""The variable with the pid of the process that runs the test. Without it nothing is hidden."""
_listdir = os.listdir


def _descends_from(runner, pid):
    try:
        while pid > 1 and pid != runner:
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    except OSError, IndexError:
        return False
    return pid == runner


def _own_processes_only(path="."):
    names, runner = _listdir(path), os.environ.get(RUNNER)
    if path != "/proc" or not runner:
        return names
    return [name for name in names if name.isdecimal() and _descends_from(int(runner), int(name))]


os.listdir = _own_processes_only
os.supports_fd.add(_own_processes_only)
