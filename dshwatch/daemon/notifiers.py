"""The ways to deliver a notice: the desktop, and the user's own command."""

import functools
import os
import subprocess
import threading
from typing import Protocol

from dshwatch import jsontext
from dshwatch.daemon.journal import log
from dshwatch.daemon.notices import Notice
from dshwatch.errors import explain
from dshwatch.platform import children, notices
from dshwatch.settings import Settings

_QUIET = subprocess.DEVNULL


class Notifier(Protocol):
    name: str

    def deliver(self, notice: Notice) -> int | None:
        """Return what `withdraw` takes, if it can be withdrawn."""

    def withdraw(self, handle: int) -> None: ...


class Desktop:
    name = "desktop"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def deliver(self, notice: Notice) -> int | None:
        click = functools.partial(self._open_panel, notice.session)
        timeout = self._settings.config.notify.timeout_seconds
        return notices.show(
            notice.summary, notice.body(notices.reports_clicks()), notice.topic.urgent, click, timeout
        )

    def withdraw(self, handle: int) -> None:
        notices.withdraw(handle)

    def _open_panel(self, session: str | None) -> None:
        """The panel prints its token, so its output stays out of the daemon's log."""
        words = self._settings.command("panel", *([f"--session={session}"] if session else []))
        try:
            panel = children.start(words, stdin=_QUIET, stdout=_QUIET, stderr=_QUIET)
        except (OSError, ValueError) as error:
            log.warning("cannot open the panel", error=explain(error))
        else:
            threading.Thread(target=panel.wait, daemon=True).start()


class Command:
    name = "command"

    def __init__(self, words: tuple[str, ...], timeout: float) -> None:
        self._words, self._timeout = words, timeout

    def deliver(self, notice: Notice) -> int | None:
        line = jsontext.for_display(notice.as_json()) + "\n"
        program = children.find_program(self._words[0]) or os.path.expanduser(self._words[0])
        words = [program, *self._words[1:]]
        with children.start(words, stdin=subprocess.PIPE, stdout=_QUIET, stderr=_QUIET) as process:
            try:
                process.communicate(line.encode(), self._timeout)
            except subprocess.TimeoutExpired:
                children.stop(process, grace=0.5)
                raise
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, self._words[0])
        return None

    def withdraw(self, handle: int) -> None:
        """It is never called, since `deliver` gives no handle."""


def configured(settings: Settings) -> list[Notifier]:
    config = settings.config.notify
    notifiers: list[Notifier] = [Desktop(settings)] if config.desktop else []
    return notifiers + ([Command(config.command, config.timeout_seconds)] if config.command else [])
