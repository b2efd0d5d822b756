"""Notifications on macOS, where only a signed app may post them. Two such apps do it for others.

`osascript` is always there. `terminal-notifier`, if it is installed, can also report a click and withdraw.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import cached_property

from dshwatch.platform import children, shell
from dshwatch.platform.notices import Desktop, Handle, NoDesktop, OnClick

assert sys.platform != "win32"

_SCRIPT = (
    "on run texts",
    "display notification (item 3 of texts) with title (item 1 of texts) subtitle (item 2 of texts)",
    "end run",
)
"""The text comes as arguments, so none of it is read as AppleScript."""


def _run(words: list[str], timeout: float, text: str = "") -> None:
    subprocess.run(words, input=text.encode(), capture_output=True, check=True, timeout=timeout)


class NotificationCenter(Desktop):
    def __init__(self) -> None:
        self._handles = itertools.count(1)
        self._clicks: dict[Handle, Callable[[], object]] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @property
    def reports_clicks(self) -> bool:
        return children.find_program("terminal-notifier") is not None

    @cached_property
    def _click_pipe(self) -> str:
        """A click runs a command, which writes the notification's handle here."""
        self._folder = tempfile.TemporaryDirectory(prefix="dshwatch-")
        path = os.path.join(self._folder.name, "clicks")
        os.mkfifo(path, 0o600)
        threading.Thread(target=self._listen, args=(os.open(path, os.O_RDWR),), daemon=True).start()
        return path

    def _listen(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            for line in pipe:
                if line.strip().isdigit() and (on_click := self._clicks.pop(int(line), None)):
                    threading.Thread(target=on_click, daemon=True).start()

    @staticmethod
    def _group(handle: Handle) -> str:
        return f"dshwatch-{os.getpid()}-{handle}"

    def show(self, summary: str, body: str, urgent: bool, on_click: OnClick, timeout: float) -> Handle:
        handle = next(self._handles)
        if notifier := children.find_program("terminal-notifier"):
            # It would take an argument that starts with "-" or a bracket for an option or a list.
            words = [notifier, "-title", f"dshwatch: {summary}", "-group", self._group(handle)]
            if on_click:
                self._clicks[handle] = on_click
                # Opened for reading too, the pipe does not block once we have ended.
                words += ["-execute", f"echo {handle} 1<>{shell.join([self._click_pipe])}"]
            _run([*words, *(("-sound", "default") if urgent else ())], timeout, body or summary)
        elif osascript := children.find_program("osascript"):
            lines = [word for line in _SCRIPT for word in ("-e", line)]
            _run([osascript, *lines, "--", "dshwatch", summary, body], timeout)
        else:
            raise NoDesktop("osascript is not on PATH")
        return handle

    def withdraw(self, handle: Handle) -> None:
        self._clicks.pop(handle, None)
        if notifier := children.find_program("terminal-notifier"):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                _run([notifier, "-remove", self._group(handle)], 10)
