"""Clocks and gauges."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from tests.support import files
from tests.support.user import COMMAND

_PEAK = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
print(code, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median(action, times=3):
    return statistics.median(action() for _ in range(times))


def command(user, *words):
    """Seconds for the whole process, and the peak MiB resident of it or any worker."""
    probe = [sys.executable, "-c", _PEAK, *COMMAND, *words]
    code, seconds, peak = subprocess.check_output(probe, env=user.env, stdin=subprocess.DEVNULL).split()
    assert int(code) in (0, 1), f"{words} exited {code}"
    return float(seconds), int(peak) / 1024


def _parse_log(path):
    return sum(1 for line in files.text_of(path).split(b"\n") if line and msgspec.json.decode(line))


def _parse_record(path):
    return len(msgspec.json.decode(path.read_bytes()))


def _on_every_core(work, paths):
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        return median(lambda: timed(lambda: pool.map(work, paths, 4)))


def log_floor(home):
    """Seconds to merely decompress and parse every row."""
    return _on_every_core(_parse_log, list(home.glob("sessions/*/*/*.zstd")))


def record_floor(home):
    return _on_every_core(_parse_record, list(home.glob("storages/*/*/*.json")))


def resident(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def share_of_a_core(pid, action):
    """Percent, over all threads, while `action` runs."""

    def spent():
        return (
            sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
            / 1e9
        )

    before = spent()
    seconds = timed(action)
    return (spent() - before) / seconds * 100
