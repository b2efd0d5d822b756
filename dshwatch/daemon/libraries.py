"""Loads the daemon's large libraries without what they import and never use for us, a tenth of its memory."""

import pkgutil
import sys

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
    sys.set_lazy_imports("all")
    try:
        for name in _USED:
            pkgutil.resolve_name(name)
    finally:
        sys.set_lazy_imports("normal")
