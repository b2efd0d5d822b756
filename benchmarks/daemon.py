"""The daemon's costs, each beside its baseline. A function yields (measure, result)."""

import contextlib
import os
import shutil
import sqlite3
import statistics
import subprocess
import threading
import time

from benchmarks import homes, measure
from tests.support import files
from tests.support.conversation import Conversation
from tests.support.user import User, wait_for

_MIRROR = "mirror.min_free_bytes = 0"
_PAUSE = 0.2
"""The harness appends at most this often."""


def _until(condition, seconds=600):
    """When it first held."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.004)
    return time.perf_counter()


def _catalog(user, query, *values):
    with (
        contextlib.suppress(sqlite3.OperationalError, StopIteration, FileNotFoundError),
        contextlib.closing(sqlite3.connect(f"file:{user.state}/mirror/catalog.db?mode=rw", uri=True)) as db,
    ):
        return db.execute(query, values).fetchone()[0]
    return None


def _size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _await_mirror(user):
    total = _size_of(user.home / "sessions")
    wait_for(lambda: _catalog(user, "SELECT sum(size) FROM versions WHERE NOT unsynced") == total, 600)


def _await_calm(daemon):
    wait_for(lambda: measure.share_of_a_core(daemon.process.pid, lambda: time.sleep(1)) < 1, 300)


def _p95(delays):
    return f"{statistics.quantiles(delays, n=20, method='inclusive')[-1] * 1000:.0f} ms"


def idle(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 6000, steps=1)
    homes.cache(user.home, seed, user.sessions(), 200)
    with User(root / "empty").daemon() as daemon:
        time.sleep(3)
        empty = measure.resident(daemon.process.pid)
    with user.daemon(_MIRROR) as daemon:
        _await_mirror(user)
        time.sleep(10)  # a first mirror tidies up some seconds after it has ended
        _await_calm(daemon)
        share = measure.share_of_a_core(daemon.process.pid, lambda: time.sleep(60))
        memory = measure.resident(daemon.process.pid)
    result = f"{memory:.0f} MiB ({empty:.0f} MiB with no session), {share:.3f}% of a core"
    yield "Idle daemon, 6,000 sessions", result


class _Stream:
    """A long log that goes on from `template`. Its appends are made beforehand, to leave the cores alone."""

    def __init__(self, user, template, name, body):
        header = template.rows[0] | {"id": name}
        self.name, self.path = name, files.write_log(user.home, [header], files.frame([header]) + body)
        self.turns, self.lock = 0, threading.Lock()

    def append(self, frames):
        with self.lock:
            if self.turns is not None:
                files.append(self.path, frames[self.turns])
                self.turns += 1


def _continuations(template, count):
    """For each further turn, a sound frame, and one that poisons the log in its place."""
    sound, poison = [], []
    for _ in range(count):
        state = template.seq, template.turns
        for frames, call_id in ((poison, ""), (sound, f"call-{template.seq}")):
            template.rows, (template.seq, template.turns) = template.rows[:1], state
            frames.append(files.frame(template.turn([call_id]).rows[1:]))
    return sound, poison


def latency(root, seed):
    """140 sessions of 1 MB each append five times a second, and 40 of them are poisoned in turn."""
    user, template = User(root), homes.long_log(seed, 1)
    body = b"".join(files.frames(template.rows)[1:])
    sound, poison = _continuations(template, 1500)
    streams = [_Stream(user, template, f"s{number}", body) for number in range(140)]
    user.run("scan")
    over = threading.Event()

    def keep_appending():
        while not over.is_set():
            began = time.monotonic()
            for number, stream in enumerate(streams):
                stream.append(sound)
                time.sleep(max(0, began + _PAUSE * (number + 1) / len(streams) - time.monotonic()))

    told, mirrored = [], []
    with user.daemon(_MIRROR) as daemon:
        _await_mirror(user)
        (harness := threading.Thread(target=keep_appending, daemon=True)).start()
        time.sleep(20)
        for stream in streams[:40]:
            with stream.lock:
                started = time.perf_counter()
                files.append(stream.path, poison[stream.turns])
                stream.turns, size = None, stream.path.stat().st_size
            query = ("SELECT size FROM versions WHERE session = ?", stream.name.encode())
            mirrored.append(_until(lambda: _catalog(user, *query) == size) - started)  # noqa: B023 (called at once)
            told.append(_until(lambda: stream.name in daemon.poisoned()) - started)  # noqa: B023 (called at once)
            time.sleep(template.random.uniform(0.6, 1))
        over.set()
        harness.join()
    notifier = measure.median(lambda: measure.timed(lambda: subprocess.run(["tee"], input=b"")), 9)
    yield (
        "Append to notification, 100 to 140 long sessions streaming",
        f"{_p95(told)} at the 95th percentile of 40; starting the notifier takes {notifier * 1000:.0f} ms",
    )
    yield "Append to the mirror, likewise", f"{_p95(mirrored)} at the 95th percentile"


def streaming(root, seed):
    for mirror in ("mirror.enabled = false", _MIRROR):
        user, feeds = User(root / str(len(mirror))), {}
        for number in range(10):
            conversation = homes.converse(Conversation(f"live-{seed}-{number}", (0, 3, 4)[number % 3]), 100)
            frames = files.frames(conversation.rows, 3)
            feeds[files.write_log(user.home, conversation.rows, frames[0])] = frames[1:]

        def stream(feeds=feeds):
            for at in range(150):
                for path, frames in feeds.items():
                    files.append(path, frames[at])
                    time.sleep(_PAUSE / len(feeds))

        with user.daemon(mirror) as daemon:
            _await_calm(daemon)
            share = measure.share_of_a_core(daemon.process.pid, stream)
        if mirror != _MIRROR:
            without = share
    yield (
        "Daemon beside 10 streaming sessions",
        f"{share:.1f}% of a core; {without:.1f}% without the mirror",
    )


def _copy_and_sync(source, target):
    for path in source.rglob("*.zstd"):
        (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        with copy.open("r+b") as file:
            os.fsync(file.fileno())


def first_mirror(root, seed):
    """From the daemon's being ready until all of the mirror is on the disk."""
    user = User(root)
    homes.mixed(user.home, seed, 1000)
    user.run("scan")
    sessions, floors, times = user.home / "sessions", [], []
    for _ in range(3):
        for folder in (root / "copy", user.state / "mirror"):
            shutil.rmtree(folder, ignore_errors=True)
        os.sync()
        floors.append(measure.timed(lambda: _copy_and_sync(sessions, root / "copy")))
        total = _size_of(sessions)
        with user.daemon(_MIRROR):
            started = time.perf_counter()
            done = "SELECT sum(size) FROM versions WHERE NOT unsynced"
            while _catalog(user, done) != total:
                time.sleep(0.02)
            times.append(time.perf_counter() - started)
    first, floor, size = statistics.median(times), statistics.median(floors), _size_of(user.state / "mirror")
    yield (
        f"First mirror, 1,000 sessions of {total / 1e6:.0f} MB",
        f"{first:.2f} s, {first / floor:.2f}x copying and syncing them in {floor:.2f} s; "
        f"{size / total:.3f}x their size",
    )


BENCHMARKS = [idle, latency, streaming, first_mirror]
