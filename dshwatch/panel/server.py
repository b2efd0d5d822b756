"""The panel's process: serves on loopback, runs what was asked for, and ends when idle."""

import contextlib
import gc
import logging
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from waitress.server import create_server

from dshwatch.panel.app import create_app
from dshwatch.panel.browser import open_in_browser
from dshwatch.panel.guard import Guard
from dshwatch.panel.looks import Looks
from dshwatch.panel.runner import Runner
from dshwatch.platform import files
from dshwatch.settings import Settings

IDLE_SECONDS = 15 * 60
_TICK_SECONDS = 0.5
"""Windows delivers Ctrl-C only between waits."""
_SERVER_OPTIONS: dict[str, Any] = {
    "threads": 8,
    "max_request_body_size": 1 << 16,
    # An export waits for its reader, and is never spooled to a temporary file.
    "outbuf_high_watermark": 1 << 20,
    "outbuf_overflow": 1 << 30,
}


def serve(
    settings: Settings,
    session: str | None = None,
    browser: bool = True,
    announce: Callable[[str], None] = print,
    idle_seconds: float = IDLE_SECONDS,
) -> None:
    """Returns once no page was open for a while, and the process is then to end.

    `announce` is given the address, token included.
    """
    last_used, visited = time.monotonic(), False

    def admitted() -> None:
        nonlocal last_used, visited
        last_used, visited = time.monotonic(), True

    looks = Looks(settings)
    guard, runner = Guard(admitted), Runner(settings, looks.outdate)
    app = create_app(settings, guard, looks, runner)
    logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns of every request that waits its turn
    listener = socket.create_server(("127.0.0.1", 0))
    guard.port = listener.getsockname()[1]
    server = create_server(app, sockets=[listener], **_SERVER_OPTIONS)
    threading.Thread(target=server.run, daemon=True).start()
    gc.freeze()  # so that collecting after each look takes little time
    looks.renew()
    launcher: Path | None = None
    try:
        announce(guard.address(session))
        launcher = open_in_browser(guard.address(session), settings.state) if browser else None
        while time.monotonic() - last_used < idle_seconds:
            if runner.wanted.wait(_TICK_SECONDS):
                runner.run()
                last_used = time.monotonic()
            if visited:
                launcher = _removed(launcher)
    finally:
        _removed(launcher)


def _removed(path: Path | None) -> Path | None:
    if path:
        with contextlib.suppress(FileNotFoundError):
            files.remove(path)
    return None
