"""Forked workers, which start 10 ms sooner than the standard library's, and keep none of our locks."""

import contextlib
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NoReturn

assert sys.platform != "win32"

_OPEN_FILES = "/proc/self/fd"
_TICKET = 2
"""Bytes that number a task. All tickets must fit in a pipe, which holds at least 4,096 bytes."""


def _close_all_but(*kept: int) -> None:
    """Should we be killed, a worker must not hold our locks, nor the reading end of its own pipe."""
    for name in os.listdir(_OPEN_FILES) if os.path.isdir(_OPEN_FILES) else ():
        if (descriptor := int(name)) > 2 and descriptor not in kept:
            with contextlib.suppress(OSError):  # that of the listing itself is closed already
                os.close(descriptor)


def _serve[T](
    tasks: Sequence[Callable[[], T]], start: Callable[[], None], tickets: int, out: int
) -> NoReturn:
    status = 1
    try:
        _close_all_but(tickets, out)
        start()
        with open(out, "wb") as results:
            while ticket := os.read(tickets, _TICKET):
                try:
                    results.write(pickle.dumps((tasks[int.from_bytes(ticket)](), None)))
                except Exception as error:
                    results.write(pickle.dumps((None, error)))
                results.flush()
        status = 0
    finally:
        os._exit(status)


def run[T](tasks: Sequence[Callable[[], T]], workers: int, start: Callable[[], None]) -> Iterator[T]:
    """Results in any order. Raises what a task raises, or ChildProcessError if a worker dies."""
    tickets, issuing = os.pipe()
    with open(issuing, "wb") as issuer:
        issuer.write(b"".join(number.to_bytes(_TICKET) for number in range(len(tasks))))
    pipes: dict[int, tuple[BinaryIO, int]] = {}
    poller, left = select.poll(), len(tasks)
    try:
        for _ in range(workers):
            reading, writing = os.pipe()
            if not (pid := os.fork()):
                _serve(tasks, start, tickets, writing)
            os.close(writing)
            pipes[reading] = open(reading, "rb"), pid  # noqa: SIM115 (closed below)
            poller.register(reading, select.POLLIN)
        running = workers
        while left and running:
            for descriptor, _ in poller.poll():
                try:
                    result, error = pickle.load(pipes[descriptor][0])
                except EOFError, pickle.UnpicklingError:
                    poller.unregister(descriptor)
                    running -= 1
                    continue
                if error:
                    raise error
                left -= 1
                yield result
        if left:
            raise ChildProcessError
    finally:
        os.close(tickets)
        for pipe, pid in pipes.values():
            pipe.close()
            with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD may be ignored
                if left:
                    os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
