"""One row of the catalogue. What is done about a problem follows from these fields alone."""

from typing import Literal

from msgspec import Struct

from dshwatch.problems.codes import Code


class Problem(Struct, frozen=True):
    code: Code
    weight: Literal["fault", "warning", "unfinished", "info"]
    """A fault is repairable or blocked. What is unfinished is info in a live log, and otherwise a warning."""
    formats: str
    explanation: str
    error: str = ""
    """What the harness shows."""
    repair: str = ""
    """What the lossless repair does, if there is one."""
    upgrade_only: bool = False
    """In an old log, only a migration refuses it: the release that wrote the log still opens it."""
    follows: Literal["", "turn", "log"] = ""
    """How long earlier damage can cause it. It is not reported during that time."""
    placement: bool = False
    """It concerns where a log lies, and the store's job clears it."""
    stops_store: bool = False
    """While it lasts, the harness opens no session of the home."""
    event: Literal["", "lost", "stuck"] = ""
    """The notification that it raises although it is no fault."""
    content_gone: bool = False
    """Rows may be missing or undecodable, so a copy could fill them."""
    hides_session: bool = False
    """The harness cannot read the header, and leaves the session out of its list."""
    breaks_listing: bool = False
    """One log with it makes the harness's list of all sessions fail."""
    shows_on_load: bool = True
    """Loading the log shows this fault. Otherwise the next request may, or rows are dropped in silence."""
    old_releases_check: bool = True
    """The releases that write older formats look for it too, when they load a log."""
