"""Desktop notifications."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

from dshwatch import platform
from dshwatch.platform.base import NoDesktop
from dshwatch.text import printable

__all__ = ["Desktop", "Handle", "NoDesktop", "OnClick", "reports_clicks", "show", "withdraw"]

Handle = int
OnClick = Callable[[], object] | None


class Desktop(ABC):
    """It may be called from several threads."""

    @property
    def reports_clicks(self) -> bool:
        return True

    @abstractmethod
    def show(self, summary: str, body: str, urgent: bool, on_click: OnClick, timeout: float) -> Handle: ...

    @abstractmethod
    def withdraw(self, handle: Handle) -> None: ...


@functools.cache
def _desktop() -> Desktop:
    return platform.current.desktop()


def show(summary: str, body: str, urgent: bool, on_click: OnClick = None, timeout: float = 10) -> Handle:
    """Show plain text. `on_click` runs on another thread. Any error, `NoDesktop` too, may pass with time."""
    return _desktop().show(printable(summary), printable(body, keep="\n"), urgent, on_click, timeout)


def reports_clicks() -> bool:
    """Whether a notification may invite a click."""
    try:
        return _desktop().reports_clicks
    except NoDesktop:
        return False


def withdraw(handle: Handle) -> None:
    """Take back what this process has shown, if it is still there and the system allows."""
    _desktop().withdraw(handle)
