"""A mirror that is filled in this process, by a clock that the test winds."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from dshwatch.cli.main import main
from dshwatch.history.losses import Losses
from dshwatch.history.mirror import Mirror
from dshwatch.history.mirror.keeper import Keeper
from dshwatch.logs.follow import check_file
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import load_settings
from dshwatch.store.sidebar import lists_more
from tests.support import files
from tests.support.conversation import Conversation

DAY = 86400


class World:
    """A home, and a mirror that is driven as the daemon's thread drives it."""

    def __init__(self, user, monkeypatch):
        self.user, self._patch, self.now = user, monkeypatch, 0.0
        self.changed_silently, self.pauses, self.damage, self.damaged_logs = [], [], [], set()
        self._file_time = time.time_ns() - 10**15
        for name, value in user.env.items():
            monkeypatch.setenv(name, value)
        self.configure()

    def configure(self, config=""):
        self.user.config.write_text(f"[mirror]\n{config or 'min_free_bytes = 0'}\n")
        self.settings = load_settings(no_validator=True)
        self.mirror = Mirror(self.settings)
        self.restart()

    def restart(self):
        self.keeper = Keeper(self.settings, self, lambda: self.now)
        self.keeper.reconcile(self.logs)

    def logs(self):
        return [str(path) for path in self.user.home.glob("sessions/*/*/session*.jsonl*")]

    def settle(self, *changed, seconds=20):
        self.keeper.changed(map(str, changed))
        end = self.now + seconds
        while (due := self.keeper.step()) is not None and due <= end:
            self.now = max(self.now, due)

    def age(self, path, seconds=60):
        """Make its last change this much later than the one before."""
        self._file_time += int(seconds * 1e9)
        os.utime(path, ns=(self._file_time, self._file_time))
        return path

    def write(self, conversation, data=None):
        return self.age(self.user.write(conversation, data))

    def grow(self, conversation, path, seconds=60):
        count = len(conversation.rows)
        files.append(path, files.frame(conversation.turn().rows[count:]))
        return self.age(path, seconds)

    def days_later(self, days):
        then = time.time
        self._patch.setattr(time, "time", lambda: then() + days * DAY)

    def copies(self, session_id):
        return [copy.extract(self.user.root / "out").read_bytes() for copy in self.mirror.copies(session_id)]

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.mirror.pieces.folder.glob("*"))

    def lost(self):
        """By a scan."""
        Scanner(self.settings).refresh()
        return Losses(self.settings.state).all()

    def command(self, *words):
        with contextlib.suppress(SystemExit):
            return main(["--no-validator", *words])

    def is_damaged(self, log):
        return log in self.damaged_logs

    lists_more = staticmethod(lists_more)

    def log_changed_silently(self, log):
        self.changed_silently.append(log)

    def deletions_changed(self):
        """The tests ask the mirror itself."""

    def mirror_paused(self, reason):
        self.pauses.append(reason)

    def mirror_damaged(self, what):
        self.damage.append(what)


def mirror_now(user):
    """Bring the mirror up to date with the home, as a daemon would have."""
    with pytest.MonkeyPatch.context() as patch:
        config = user.config.read_bytes() if user.config.exists() else b""
        world = World(user, patch)
        for log in world.logs():
            world.keeper.uses(Path(log).parent.name, check_file(log).attachments)
        if world.settings.home.workspaces.is_file():
            world.keeper.set_workspaces(world.settings.home.workspaces.read_bytes())
        world.settle()
        world.keeper.finish()
        user.config.write_bytes(config)


def talk(name="a", turns=4, version=4):
    conversation = Conversation(name, version)
    for _ in range(turns):
        conversation.turn()
    return conversation


def flip(path, at):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 16]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cut(path, conversation, frames):
    os.truncate(path, len(b"".join(files.frames(conversation.rows)[:frames])))
