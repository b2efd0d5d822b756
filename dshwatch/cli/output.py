"""Everything that reaches the terminal goes through here, where users' text is made harmless."""

import contextlib
import os
import shlex
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from dshwatch import jsontext
from dshwatch.text import printable, width

_COLOURS = {
    "healthy": 32,
    "done": 32,
    "warning": 33,
    "repairable": 36,
    "blocked": 31,
    "failed": 31,
    "refused": 31,
}
_LABEL = 12


def columns() -> int:
    with contextlib.suppress(OSError, ValueError):
        return max(
            40, int(os.environ.get("COLUMNS") or os.get_terminal_size(sys.stdout.fileno()).columns or 80)
        )
    return 80


def _wrapped(text: str, room: int) -> Iterator[str]:
    """Words are never broken, so that paths and ids can be copied."""
    line = ""
    for word in text.split(" "):
        if line and width(f"{line} {word}") > room:
            yield line
            line = ""
        line = f"{line} {word}" if line else word
    yield line


def say(text: str = "", indent: int = 0, label: str = "", wrap: bool = True) -> None:
    """A `label`, such as a severity, stands in a column of its own. What is piped is not wrapped."""
    text, margin, on_terminal = printable(text), indent + (_LABEL if label else 0), sys.stdout.isatty()
    lead = " " * indent + label.ljust(_LABEL if label else 0)
    if (
        label in _COLOURS
        and on_terminal
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    ):
        lead = lead.replace(label, f"\x1b[{_COLOURS[label]}m{label}\x1b[0m")
    lines = _wrapped(text, columns() - margin) if wrap and on_terminal else [text]
    print((lead + ("\n" + " " * margin).join(lines)).rstrip())


def suggest(advice: str) -> None:
    """`advice` may end in a command, which gets a line to itself."""
    words, found, command = advice.partition(": dshwatch ")
    say(f"Next, {words}{':' if found else '.'}")
    if found:
        say(f"dshwatch {command}", 2, wrap=False)


def warn(text: str) -> None:
    print(f"dshwatch: {printable(text)}", file=sys.stderr)


def emit(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(jsontext.for_display(value).encode() + b"\n")


def invocation(args: Namespace) -> str:
    """How to call dshwatch again for the same home."""
    given = [(f"--{name}", getattr(args, name)) for name in ("home", "config", "sessions", "store")]
    return shlex.join(["dshwatch", *(word for pair in given if pair[1] for word in pair)])


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    drawn = 0.0

    def draw(done: int, total: int) -> None:
        nonlocal drawn
        if time.monotonic() - drawn > 0.05:
            drawn, share = time.monotonic(), done / max(total, 1)
            print(
                f"\rChecking logs [{'#' * round(share * 18):<18}] {share:4.0%}",
                end="",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield draw
    finally:
        if drawn:
            print("\r" + " " * 39 + "\r", end="", file=sys.stderr, flush=True)
