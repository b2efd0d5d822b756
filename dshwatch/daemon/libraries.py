"""The daemon's large libraries. Loading them sparingly saves a tenth of its memory."""

import pkgutil
import sys

from dshwatch.libraries import sparingly

_USED = (
    "structlog:configure",
    "structlog:make_filtering_bound_logger",
    "structlog:processors",
    "apscheduler.schedulers.background:BackgroundScheduler",
)
_OPTIONAL = ("rich", "greenlet")
"""structlog tries these, and does without them. An import that is only tried is never lazy."""


def preload() -> None:
    """Call it before any other thread starts, and before the daemon's modules are imported."""
    for name in _OPTIONAL:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # None makes its import fail
    with sparingly():
        for name in _USED:
            pkgutil.resolve_name(name)
