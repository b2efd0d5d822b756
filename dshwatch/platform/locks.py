"""Lock files of our own. The harness's locks are taken through `home.guard`."""

import contextlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from dshwatch import platform


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold a lock that ends with this process. Raise BlockingIOError at once if someone else has it."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:
        if not path.is_file():
            raise
        descriptor = os.open(path, os.O_RDONLY)  # enough for a lock on a local disk that has turned read-only
    try:
        platform.current.lock_file(descriptor)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise BlockingIOError
        with contextlib.suppress(OSError):  # on a full disk the lock still holds, with no name on it
            platform.current.sign_lock(descriptor)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                if os.fstat(descriptor).st_size:
                    os.ftruncate(descriptor, 0)
    finally:
        os.close(descriptor)


def holder(path: Path) -> int | None:
    """The pid that holds a lock taken with `exclusive`, seen without taking it."""
    return platform.current.lock_holder(path)


def as_harness(folder: Path) -> AbstractContextManager[None]:
    """Hold a session just as a harness does, so that it counts as open."""
    return platform.current.hold_sessions([str(folder.parent.parent)], [str(folder)], as_harness=True)
