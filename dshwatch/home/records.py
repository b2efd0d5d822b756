"""What the projection cache knows of a session's log, for when the log itself no longer tells."""

import errno
import os

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.home.layout import Home
from dshwatch.platform.files import Stamp, open_regular

MAX_RECORD = 256 << 20


class Identity(Struct, frozen=True, rename="camel"):
    """The members of the header that the record was made for. Older releases leave some out."""

    created_at: int
    cwd: str | None = None
    format_version: int | None = None
    is_seeded: bool | None = None
    inherited_event_count: int | None = None


class _Row(Struct, gc=False):
    seq: int


class RecordFacts(Struct):
    identity: Identity
    rows: dict[str, _Row] = field(default_factory=dict)

    @property
    def highest_seq(self) -> int:
        """The last event that the harness had seen, in the numbering of `identity.format_version`, or -1."""
        return max((row.seq for row in self.rows.values()), default=-1)


class _Document(Struct):
    record: RecordFacts


def read_stamped(path: str | os.PathLike[str], limit: int = MAX_RECORD) -> tuple[bytes, Stamp]:
    """A whole file of the harness's storage, and its stamp from before it was read."""
    with open_regular(path) as file:
        stamp = Stamp.of(os.fstat(file.fileno()))
        if stamp.size > limit:
            raise OSError(errno.EFBIG, f"it is larger than {limit >> 20} MiB", os.fspath(path))
        return file.read(stamp.size), stamp


def facts_of(home: Home, session_id: str) -> RecordFacts | None:
    """None if the session has no record that the harness could read."""
    if not (path := home.record(session_id)):
        return None
    try:
        return jsontext.load_as(read_stamped(path)[0], _Document).record
    except OSError, ValueError, RecursionError:
        return None
