"""The lock that allows one daemon for a home."""

import contextlib

from dshwatch.daemon.journal import log
from dshwatch.errors import UsageError, explain
from dshwatch.platform import locks
from dshwatch.platform.files import Stamp, private_folder, stamp_of
from dshwatch.settings import Settings


class Claim:
    """Without a usable state folder there is no lock, and the daemon watches all the same."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, settings.state / "daemon.lock"
        self._held = contextlib.ExitStack()
        self._inode: int | None = None
        self._warned = False
        self.renew()

    def renew(self) -> bool:
        """Return whether the lock has been taken anew, because the folder was deleted or was unusable."""
        if (stamp := stamp_of(self._path)) and stamp.inode == self._inode:
            return False
        self.release()
        try:
            private_folder(self._path.parent)
            self._held.enter_context(locks.exclusive(self._path))
            self._inode, self._warned = Stamp.of(self._path.stat()).inode, False
        except BlockingIOError:
            raise UsageError(f"a dshwatch daemon already watches {self._settings.home.root}") from None
        except OSError as error:
            if not self._warned:
                log.warning("cannot write the state folder, and watches without it", error=explain(error))
            self._warned = True
        return self._inode is not None

    def release(self) -> None:
        self._held.close()
        self._inode = None
