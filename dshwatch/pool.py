"""Spreads work on many files over every core, when there is enough of it to pay for the processes."""

import functools
import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

from dshwatch import platform
from dshwatch.errors import DshwatchError
from dshwatch.platform import children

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
    bytes(8 << 20)  # once glibc has freed so large a block, it stops shrinking its heap after every batch


def _spawned[T](tasks: Sequence[Callable[[], T]], workers: int) -> Iterator[T]:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield from (done.result() for done in as_completed(list(map(pool.submit, tasks))))
    except BrokenExecutor as error:
        raise ChildProcessError from error
    finally:
        pool.shutdown(cancel_futures=True)


def run_all[T](tasks: Sequence[Callable[[], T]], size: int, worthwhile: int) -> Iterator[T]:
    """Results in any order. While the `size` of the work is below `worthwhile`, all stays in this process."""
    workers = min(_workers(size, worthwhile), len(tasks))
    try:
        if workers < 2:
            yield from (task() for task in tasks)
        elif forked := platform.current.forker():
            yield from forked(tasks, workers, _start_worker)
        else:
            yield from _spawned(tasks, workers)
    except ChildProcessError as error:
        raise DshwatchError("a worker process was killed, perhaps for lack of memory") from error


def _workers(size: int, worthwhile: int) -> int:
    cost = worthwhile if size >= worthwhile and platform.current.forker() else worthwhile * _SPAWN_COST
    return min(children.cores(), 2 * size // cost, _MAX_WORKERS)


def _run[T](work: Callable[[str], T], paths: list[str]) -> list[tuple[str, T]]:
    return [(path, work(path)) for path in paths]


def _in_order(sizes: dict[str, int], large: int) -> list[str]:
    """The `large` files first. Then kind by kind, since the interpreter tunes itself to one format."""
    kinds: dict[str, list[str]] = {}
    by_size = sorted(sizes, key=sizes.__getitem__, reverse=True)
    for path in by_size:
        if sizes[path] < large:
            kinds.setdefault(os.path.basename(path).partition(".")[2], []).append(path)
    rest = [path for paths in sorted(kinds.values(), key=len) for path in paths]
    return by_size[: len(by_size) - len(rest)] + rest


def _batches(sizes: dict[str, int], total: int, workers: int) -> list[list[str]]:
    """The last ones are small, so that the workers end together."""
    batches: list[list[str]] = []
    room, left, most = 0, total, total // (16 * workers)
    for path in _in_order(sizes, most):
        if room <= 0:
            batches.append([])
            room = min(most, left // (2 * workers))
        batches[-1].append(path)
        room -= sizes[path] + _PER_FILE
        left -= sizes[path] + _PER_FILE
    return batches


def map_files[T](work: Callable[[str], T], sizes: dict[str, int], worthwhile: int) -> Iterator[tuple[str, T]]:
    """Results in any order. Up to `worthwhile` bytes, all stays in this process."""
    total = sum(sizes.values()) + _PER_FILE * len(sizes)
    if (workers := _workers(total, worthwhile)) < 2:
        yield from ((path, work(path)) for path in sizes)
        return
    tasks = [functools.partial(_run, work, batch) for batch in _batches(sizes, total, workers)]
    for results in run_all(tasks, total, worthwhile):
        yield from results
