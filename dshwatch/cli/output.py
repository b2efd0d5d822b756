"""Everything that reaches the terminal goes through here, where users' text is made harmless."""

import contextlib
import os
import re
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any
lazy import json

from dshwatch import jsontext
from dshwatch.platform import terminal
from dshwatch.text import printable, width
lazy from dshwatch.api.actions import Action
lazy from dshwatch.platform import shell

_COLOURS = {
    "healthy": 32,
    "done": 32,
    "warning": 33,
    "incomplete": 33,
    "repairable": 36,
    "blocked": 31,
    "failed": 31,
    "refused": 31,
}
LABEL = 12
"""The width of the column of labels."""
_bars: list[Callable[[], None]] = []
"""For each progress bar, what takes it off the screen."""


def columns() -> int:
    with contextlib.suppress(OSError, ValueError):
        return max(
            40, int(os.environ.get("COLUMNS") or os.get_terminal_size(sys.stdout.fileno()).columns or 80)
        )
    return 80


def _wrapped(text: str, room: int) -> Iterator[str]:
    """Words are never broken, nor is a command in backticks or at the end, so that they can be copied."""
    line = ""
    words, found, command = text.partition(", run: ")
    for word in re.findall(r"(?:`[^`]{1,200}`|\S)+", words + found) + [command] * bool(found):
        if line and width(f"{line} {word}") > room:
            yield line
            line = ""
        line = f"{line} {word}" if line else word
    yield line


def _clear_bars() -> None:
    for clear in _bars:
        clear()


def say(text: str = "", indent: int = 0, label: str = "", wrap: bool = True) -> None:
    """A `label`, such as a severity, stands in a column of its own. What is piped is not wrapped."""
    text, margin, on_terminal = (
        printable(text),
        indent + (LABEL if label else 0),
        terminal.is_terminal(sys.stdout),
    )
    lead = " " * indent + (f"{label} ".ljust(LABEL) if label else "")
    if (
        label in _COLOURS
        and on_terminal
        and not os.environ.get("NO_COLOR")
        and terminal.takes_escapes(sys.stdout)
    ):
        lead = lead.replace(label, f"\x1b[{_COLOURS[label]}m{label}\x1b[0m")
    lines = _wrapped(text, columns() - margin) if wrap and on_terminal else [text]
    _clear_bars()
    print((lead + ("\n" + " " * margin).join(lines)).rstrip())


def suggest(advice: str) -> None:
    """`advice` may end in a command, which gets a line to itself."""
    words, found, command = advice.partition(": dshwatch ")
    say(f"Next, {words}{':' if found else '.'}")
    if found:
        say(f"dshwatch {command}", 2, wrap=False)


def offer(actions: Iterable[Action], args: Namespace) -> None:
    for number, action in enumerate(actions):
        if not number:
            say()
        say(f"{'Also,' if number else 'Next,'} {action.purpose}:")
        say(action.command(home_flags(args)), 2, wrap=False)


def warn(text: str) -> None:
    text = f"dshwatch: {printable(text)}"
    _clear_bars()
    print("\n".join(_wrapped(text, columns())) if terminal.is_terminal(sys.stderr) else text, file=sys.stderr)


def emit(value: Any) -> None:
    text = jsontext.for_display(value)
    if not text.isascii() and not terminal.reader_expects_utf8():
        text = json.dumps(json.loads(text), separators=(",", ":"))
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")


def home_flags(args: Namespace) -> tuple[str, ...]:
    given = [(f"--{name}", getattr(args, name)) for name in ("home", "config", "sessions", "store")]
    return tuple(word for pair in given if pair[1] for word in pair)


def invocation(args: Namespace, *words: str) -> str:
    """How to call dshwatch again for the same home."""
    return shell.join(["dshwatch", *home_flags(args), *words])


@contextlib.contextmanager
def progress_bar(title: str = "Checking logs") -> Iterator[Callable[[int, int], None] | None]:
    """It appears only on a terminal, and only for work that takes a noticeable time."""
    if not terminal.is_terminal(sys.stderr) or os.environ.get("TERM") == "dumb":
        yield None
        return
    due, shown = time.monotonic() + 0.2, False

    def clear() -> None:
        nonlocal shown
        if shown:
            print("\r" + " " * (len(title) + 26) + "\r", end="", file=sys.stderr, flush=True)
        shown = False

    def draw(done: int, total: int) -> None:
        nonlocal due, shown
        if done >= total:
            clear()
        elif time.monotonic() > due:
            due, shown, share = time.monotonic() + 0.05, True, done / total
            print(
                f"\r{title} [{'#' * round(share * 18):<18}] {share:4.0%}", end="", file=sys.stderr, flush=True
            )

    _bars.append(clear)
    try:
        yield draw
    finally:
        _bars.pop()()
