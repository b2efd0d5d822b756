"""Spreads work on many files over every core, when there is enough of it to pay for the processes."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from dshwatch.errors import DshwatchError

T = TypeVar("T")
_PER_FILE = 4000
"""What opening one more file costs, in bytes."""


def _run(work: Callable[[str], T], paths: list[str]) -> list[tuple[str, T]]:
    return [(path, work(path)) for path in paths]


def map_files(work: Callable[[str], T], sizes: dict[str, int], worthwhile: int) -> Iterator[tuple[str, T]]:
    """Results in any order. Up to `worthwhile` bytes, all stays in this process."""
    total = sum(sizes.values()) + _PER_FILE * len(sizes)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(sizes), 2 * total // worthwhile)
    if workers < 2:
        yield from ((path, work(path)) for path in sizes)
        return
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    batches: list[list[str]] = []
    room = 0
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if room <= 0:
            batches.append([])
            room = total // (workers * 32)
        batches[-1].append(path)
        room -= sizes[path] + _PER_FILE
    context = multiprocessing.get_context("spawn" if threading.active_count() > 1 else None)
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        for done in as_completed([pool.submit(_run, work, batch) for batch in batches]):
            yield from done.result()
    except BrokenExecutor as error:
        raise DshwatchError("a worker process was killed, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)
