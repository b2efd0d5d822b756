"""Commands that we suggest."""

from collections.abc import Iterable

from dshwatch import platform


def join(words: Iterable[str]) -> str:
    """A whole command, from its program on, that can be pasted into the user's shell."""
    return platform.current.join_command(list(words))
