"""What preparing a job takes, and hands to the executor. Preparing changes nothing in the home."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from dshwatch.errors import DshwatchError
from dshwatch.harness.probe import Sample
from dshwatch.home.layout import Folder, escape_id, read_folder
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.intents import Job
from dshwatch.repair.engine.draft import Edit
from dshwatch.scan.scanner import Scanner


class GoneError(DshwatchError):
    """The job's session has been deleted."""


class Work(Struct):
    message: str
    changes: list[Change] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    sample: Sample | None = None
    companions: Callable[[], list[Change]] = list
    """Changes to files that other jobs change too, and so are worked out at the last moment."""
    samples: list[Sample] = field(default_factory=list)
    """Candidates that the installed harness must accept."""
    details: list[str] = field(default_factory=list)
    """Lines for --verbose."""
    events: int | None = None
    """Those of the log after the job."""
    incomplete: bool = False
    """It does only a part of what was asked, and its message says which."""


def locate(job: Job, scanner: Scanner) -> Folder:
    """The job's session as it is now, also if a repair of the store has moved it."""
    listing = scanner.listing
    if folder := read_folder(job.target, listing):
        return folder
    for path in scanner.home.sessions.glob(f"*/{escape_id(job.session or '.')}"):
        if folder := read_folder(str(path), listing):
            return folder
    raise GoneError("its log is gone")


Prepare = Callable[[Job, Scanner, Path], Work]
"""The path is a scratch folder of the job's own."""
