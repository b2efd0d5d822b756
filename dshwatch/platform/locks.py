"""File locks as the harness takes them on Linux. Elsewhere none is seen, and none can be taken."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from dshwatch.errors import RefusedError


def require_linux() -> None:
    if sys.platform != "linux":
        raise RefusedError("this needs Linux: dshwatch cannot take the harness's lock on this system")


@contextlib.contextmanager
def exclusive(path: Path, create: bool = True) -> Iterator[None]:
    """Hold a `flock` as the harness does. Raise BlockingIOError at once if someone else has it."""
    require_linux()
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise BlockingIOError
        yield
    finally:
        os.close(descriptor)


def held_locks(near: Path) -> dict[int, int]:
    """The pid that holds each locked inode on the file system of `near`, seen without taking a lock."""
    try:
        table, device = Path("/proc/locks").read_text(), near.stat().st_dev
    except OSError:
        return {}
    held = {}
    for pid, major, minor, inode in re.findall(
        r"(?m)^\d+: FLOCK +\w+ +\w+ +(-?\d+) (\w+):(\w+):(\d+)", table
    ):
        # On overlayfs and btrfs, stat gives a made-up device, with major number 0.
        if not os.major(device) or device == os.makedev(int(major, 16), int(minor, 16)):
            held[int(inode)] = int(pid)
    return held
