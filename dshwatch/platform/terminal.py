"""The standard streams."""

import io
import os
import sys
from typing import TextIO

from dshwatch import platform


def prepare() -> None:
    """Make printing safe for any text. A program without a console has no streams, and gets empty ones."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115 - it lives as long as we do
        elif mode == "w" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=platform.current.stream_encoding(stream), errors="backslashreplace")


def is_terminal(stream: TextIO) -> bool:
    """Unlike `isatty`, it is false for NUL on Windows."""
    return platform.current.is_terminal(stream)


def takes_escapes(stream: TextIO) -> bool:
    """Whether colours and other escape sequences work."""
    return platform.current.takes_escapes(stream)


def reader_expects_utf8() -> bool:
    """False where a shell decodes our piped output by a legacy code page. Only ASCII is safe there."""
    return platform.current.reader_expects_utf8()


def reader_left(error: OSError) -> bool:
    """Whether printing failed because the other end of a pipe was closed."""
    return platform.current.reader_left(error)
