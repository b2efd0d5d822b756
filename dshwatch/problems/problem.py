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
    """What the harness shows, with " / " between alternatives. A finding quotes the first, or its own."""
    repair: str = ""
    """What the lossless repair does, if there is one."""
    upgrade_only: bool = False
    """In an old log, only a migration refuses it: the release that wrote the log still opens it."""
    follows_damage_in: Literal["", "turn", "log"] = ""
    """Earlier damage in the same turn, or anywhere in the log, can cause it. It is then not reported."""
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
    unchecked: bool = False
    """The log, or part of it, was not judged, so nobody may call it sound."""
    rules_allow_for_it: bool = False
    """The rest of such a row still means what it says, so the faults that follow it are real."""
    mended_with_log: bool = False
    """The store reports it, but the repair of that path's log clears it."""
    advice: str = ""
    """For the manual: what a person can do where no repair applies."""
    severity_note: str = ""
    """For the manual: when its severity is another."""
