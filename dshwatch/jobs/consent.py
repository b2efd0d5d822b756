"""Going back discards newer work only with --force, and then only the work that the user saw."""

import hashlib
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.history.manifest import mark_of
from dshwatch.home.layout import generation
from dshwatch.jobs.intents import GoingBack
from dshwatch.jobs.work import NeedsForceError
from dshwatch.logs.compare import work_in

FORCE = "--force does it all the same, and backs up what it replaces"
UNSEEN = ["*"]
"""As a job's `seen` while it is being asked for: preparing it then tells what there is to agree to."""


def _digest(path: Path) -> str:
    """For a log it covers only what was said, which merely opening the session does not change."""
    if generation(path.name) < 0 or not path.is_file():
        return mark_of(path) or ""
    return hashlib.sha256(b"".join(said.digest for said in work_in(str(path)))).hexdigest()


class Consent:
    def __init__(self, job: GoingBack) -> None:
        self._job, self._seen = job, set(job.seen or ())
        self.discards: list[str] = []

    def require(self, path: Path, refusal: Callable[[], str]) -> None:
        """The job is about to replace or remove work in this file."""
        if not self._job.force:
            raise NeedsForceError(refusal())
        self.discards.append(digest := _digest(path))
        if self._job.seen is None:
            queued = datetime.fromisoformat(self._job.queued).timestamp()
            agreed = not os.path.lexists(path) or path.lstat().st_mtime <= queued
        else:
            agreed = self._job.seen == UNSEEN or digest in self._seen
        if not agreed:
            raise RefusedError(
                f"{path} has been worked on since --force was given; ask again to discard that work too"
            )
