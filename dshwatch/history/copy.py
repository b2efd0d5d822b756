"""A copy of a session's log, wherever it is kept."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct


class Copy(Struct, frozen=True, kw_only=True):
    id: str
    """What `--backup` takes."""
    session: str
    kind: str
    """`mirror`, `checkpoint`, `quarantine`, `foreign`, or the kind of the job that made the backup."""
    time: str
    """When the log was last seen like this, in ISO 8601."""
    place: str
    """Where the log lay below the sessions root, with `/` between project, folder and name."""
    size: int
    extract: Callable[[Path], Path]
    """Given a scratch folder, returns a verified file with the log's bytes and name, which is only to be
    read. Raises RefusedError if the copy is damaged."""
