"""Opens the panel in a browser without putting its token into any process's arguments."""

import html
import secrets
import threading
import webbrowser
from pathlib import Path

from dshwatch.platform import files

_LAUNCHER = """<!doctype html><meta charset="utf-8"><title>dshwatch</title>
<meta http-equiv="refresh" content="0;url={target}"><a href="{target}">Open dshwatch</a>
"""


def open_in_browser(address: str, state: Path) -> Path:
    """The browser is given a file that only this user can read, and that leads on. Remove it after use."""
    # A browser that is installed as a snap may not read hidden folders, such as ours.
    folder = Path.home() if (Path.home() / "snap").is_dir() else files.private_folder(state)
    path, target = folder / f"dshwatch-panel-{secrets.token_hex(4)}.html", html.escape(address)
    with files.create_private(path) as file:
        file.write(_LAUNCHER.format(target=target).encode())
    # With some browsers the call returns only when they close.
    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
    return path
