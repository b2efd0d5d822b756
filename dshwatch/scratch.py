"""Folders for copies of logs that are needed only for a moment. They hold conversation text, so they lie in
our private state, and do not outlive their process for long."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from dshwatch.platform import children
from dshwatch.platform.files import remove_tree


def remove_abandoned(state: Path) -> None:
    """Those of processes that were killed."""
    for folder in (state / "scratch").glob("*-*"):
        owner = folder.name.partition("-")[0]
        if not owner.isdecimal() or not children.is_running(int(owner)):
            remove_tree(folder, ignore_errors=True)


@contextlib.contextmanager
def scratch_folder(state: Path) -> Iterator[Path]:
    """A path that is gone again afterwards. Whoever writes there makes it, with `private_folder`."""
    remove_abandoned(state)
    folder = state / "scratch" / f"{os.getpid()}-{os.urandom(4).hex()}"
    try:
        yield folder
    finally:
        remove_tree(folder, ignore_errors=True)
