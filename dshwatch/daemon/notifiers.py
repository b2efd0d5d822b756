"""Delivers notices to the desktop and to the user's command, each on a thread of its own."""

import contextlib
import html
import os
import queue
import signal
import subprocess
import threading
import time
from typing import Any, Protocol

import structlog
from msgspec import Struct

from dshwatch import jsontext
from dshwatch.config import NotifyConfig
from dshwatch.errors import explain
from dshwatch.text import printable

log = structlog.get_logger()


class Notice(Struct, frozen=True):
    """It holds ids, codes and paths, and never conversation text or titles."""

    event: str
    summary: str
    body: str
    facts: dict[str, Any]


class Notifier(Protocol):
    def deliver(self, notice: Notice) -> None: ...


class Desktop:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def deliver(self, notice: Notice) -> None:
        from jeepney import DBusAddress, new_method_call
        from jeepney.io.blocking import open_dbus_connection
        from jeepney.wrappers import unwrap_msg

        name = "org.freedesktop.Notifications"
        body = html.escape(printable(notice.body, keep="\n"), quote=False)
        hints = {"urgency": ("y", 2 if notice.event in ("poisoned", "store") else 1)}
        arguments = ("dshwatch", 0, "dialog-warning", notice.summary, body, list[str](), hints, -1)
        call = new_method_call(
            DBusAddress("/" + name.replace(".", "/"), name, name), "Notify", "susssasa{sv}i", arguments
        )
        bus = (
            os.environ.get("DBUS_SESSION_BUS_ADDRESS") or f"unix:path={os.environ.get('XDG_RUNTIME_DIR')}/bus"
        )
        with open_dbus_connection(bus) as connection:
            unwrap_msg(connection.send_and_get_reply(call, timeout=self._timeout))


class Command:
    def __init__(self, words: tuple[str, ...], timeout: float) -> None:
        self._words, self._timeout = [os.path.expanduser(words[0]), *words[1:]], timeout

    def deliver(self, notice: Notice) -> None:
        line = jsontext.for_display({"event": notice.event, "summary": notice.summary, **notice.facts}) + "\n"
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            self._words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as process:
            try:
                process.communicate(line.encode(), self._timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, self._words[0])


class Outbox:
    """A notifier that fails or hangs holds up neither the daemon nor the other notifier."""

    def __init__(self, config: NotifyConfig) -> None:
        notifiers: list[Notifier] = [Desktop(config.timeout_seconds)] if config.desktop else []
        notifiers += [Command(config.command, config.timeout_seconds)] if config.command else []
        self._boxes = [queue.Queue[Notice](1000) for _ in notifiers]
        for notifier, box in zip(notifiers, self._boxes, strict=True):
            threading.Thread(target=self._carry, args=(notifier, box), daemon=True).start()

    @staticmethod
    def _carry(notifier: Notifier, box: "queue.Queue[Notice]") -> None:
        while True:
            notice = box.get()
            try:
                notifier.deliver(notice)
            except Exception as error:
                log.warning("notification failed", notifier=type(notifier).__name__, error=explain(error))
            box.task_done()

    def send(self, notice: Notice) -> None:
        log.info(notice.summary, notice=notice.event, detail=notice.body)
        for box in self._boxes:
            with contextlib.suppress(queue.Full):
                box.put_nowait(notice)

    def finish(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(box.unfinished_tasks for box in self._boxes) and time.monotonic() < deadline:
            time.sleep(0.01)
