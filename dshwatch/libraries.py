"""Loads libraries without what they import and never use for us."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def sparingly() -> Iterator[None]:
    """What the modules that are loaded meanwhile import is lazy. No other thread may be running."""
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports("normal")
