"""What preparing a job takes, and hands to the executor. Preparing changes nothing in the home."""

from collections.abc import Callable

from msgspec import Struct, field

from dshwatch.errors import DshwatchError, RefusedError
from dshwatch.harness.probe import Sample
from dshwatch.history.losses import Loss
from dshwatch.home.layout import Folder, escape_id, read_folder
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.intents import Job
from dshwatch.repair.engine.draft import Edit
from dshwatch.scan.scanner import Scanner


class GoneError(DshwatchError):
    """The job's session has been deleted."""


class NeedsForceError(RefusedError):
    """The job would discard work, which --force allows."""


class Work(Struct):
    message: str
    changes: list[Change] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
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
    ends_losses: list[Loss] = field(default_factory=list)
    """The known losses that it makes good."""
    losses: list[Loss] = field(default_factory=list)
    """What is lost after it, of which no scan would find evidence."""
    discards: list[str] = field(default_factory=list)
    """For a forced job: digests of the work that it replaces."""
    needs_force: bool = False
    """In a rehearsal: it is refused, and --force would lift that."""


def find_folder(scanner: Scanner, target: str, session_id: str | None) -> Folder | None:
    """A session's folder as it is now, also if it has been moved from `target`."""
    if target and (folder := read_folder(target, scanner.listing)):
        return folder
    for path in scanner.home.sessions.glob(f"*/{escape_id(session_id or '.')}"):
        if not (path.is_symlink() or path.parent.is_symlink()) and (
            folder := read_folder(str(path), scanner.listing)
        ):
            return folder
    return None


def locate(job: Job, scanner: Scanner) -> Folder:
    if folder := find_folder(scanner, job.target, job.session):
        return folder
    raise GoneError("its log is gone")
