"""Spreads work on many files over every core, when there is enough of it to pay for the processes."""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from dshwatch.errors import DshwatchError
from dshwatch.platform import children

T = TypeVar("T")
_PER_FILE = 4000
"""What opening one more file costs, in bytes."""
_MAX_WORKERS = 32
_SPAWN_COST = 8
"""How many times more work it takes to pay for a worker that starts afresh than for one that is forked."""


def _start_worker() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    gc.freeze()  # collecting would copy every page that it shares with its parent
    gc.set_threshold(50_000)


def _run(work: Callable[[str], T], paths: list[str]) -> list[tuple[str, T]]:
    return [(path, work(path)) for path in paths]


def map_files(work: Callable[[str], T], sizes: dict[str, int], worthwhile: int) -> Iterator[tuple[str, T]]:
    """Results in any order. Up to `worthwhile` bytes, all stays in this process."""
    total = sum(sizes.values()) + _PER_FILE * len(sizes)
    workers = min(children.cores(), len(sizes), 2 * total // worthwhile, _MAX_WORKERS)
    if workers > 1:
        import multiprocessing

        context = multiprocessing.get_context("spawn" if threading.active_count() > 1 else None)
        if context.get_start_method() != "fork":
            workers = min(workers, 2 * total // (worthwhile * _SPAWN_COST))
    if workers < 2:
        yield from ((path, work(path)) for path in sizes)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    batches: list[list[str]] = []
    room = 0
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if room <= 0:
            batches.append([])
            room = total // (workers * 32)
        batches[-1].append(path)
        room -= sizes[path] + _PER_FILE
    pool = ProcessPoolExecutor(workers, context, _start_worker)
    try:
        for done in as_completed([pool.submit(_run, work, batch) for batch in batches]):
            yield from done.result()
    except BrokenExecutor as error:
        raise DshwatchError("a worker process was killed, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)
