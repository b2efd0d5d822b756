"""Names the change set that is being made, so that the next run can settle it after a kill."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.errors import RefusedError
from dshwatch.history import audit
from dshwatch.history.losses import Loss
from dshwatch.platform import files, locks

_NAME = "journal.json"
_PATIENCE_SECONDS = 600


class Journal(Struct):
    backup: str
    record: audit.Record
    """What is audited once all changes are made."""
    losses: list[Loss] = field(default_factory=list)
    """Those that begin or end with it."""
    version: int = 1


def write(state: Path, journal: Journal) -> None:
    files.replace(state / _NAME, jsontext.dumps(journal))


def read(state: Path) -> Journal | None:
    """Raises ValueError if it is damaged."""
    try:
        with files.open_regular(state / _NAME) as file:
            return jsontext.load_as(file.read(), Journal)
    except FileNotFoundError:
        return None


def end(state: Path) -> None:
    files.remove(state / _NAME)


def remove_leftovers(state: Path) -> None:
    """Of a run that was killed. `staging` is where earlier releases built their files."""
    if (state / "staging").exists():
        files.remove_tree(state / "staging", ignore_errors=True)
    files.remove(files.temporary_for(state / _NAME))


@contextlib.contextmanager
def only_run(state: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """The journal is for one dshwatch at a time. `waiting` is called once, if another has it."""
    with contextlib.ExitStack() as stack:
        for attempt in range(_PATIENCE_SECONDS * 10):
            try:
                stack.enter_context(locks.exclusive(files.private_folder(state) / "run.lock"))
                break
            except BlockingIOError:
                if not attempt:
                    waiting()
                time.sleep(0.1)
        else:
            raise RefusedError("another dshwatch is still running jobs for this home")
        yield
