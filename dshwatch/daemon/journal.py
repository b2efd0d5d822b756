"""The daemon's own log, on stderr. A log that cannot be written must not stop the watching."""

import contextlib
import logging
import sys

import structlog

log = structlog.get_logger()


def print_line(line: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


class _Printer:
    debug = info = warning = error = staticmethod(print_line)


def configure(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            # Values are shown by repr, so that nothing in an id or a path acts on a terminal.
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Printer,
    )
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
