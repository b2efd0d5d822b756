"""The harness's session lock on Linux and macOS: an exclusive `flock` on the session's lock file."""

import contextlib
import errno
import fcntl
import os
import resource
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
lazy import subprocess

from dshwatch import platform
from dshwatch.platform import files
from dshwatch.platform.base import LOCK_NAME

assert sys.platform != "win32"


def _open(path: str, create: bool) -> int:
    """NFS locks only what is open for writing. Other file systems also lock a file that we may only read."""
    flags = os.O_RDWR | os.O_NONBLOCK
    try:
        return os.open(path, flags)
    except FileNotFoundError:
        if not create:
            raise
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EISDIR):
            raise
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    descriptor = os.open(path, flags | os.O_CREAT, 0o600)
    files.give_to_owner(Path(path))
    return descriptor


def _take(folder: str, create: bool) -> int:
    path = os.path.join(folder, LOCK_NAME)
    descriptor = _open(path, create)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise BlockingIOError
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise BlockingIOError(errno.EAGAIN, "the session is locked", folder) from None
        number = errno.EACCES if error.errno == errno.EBADF else error.errno or errno.EIO  # EBADF: NFS
        raise OSError(number, os.strerror(number), path) from error
    return descriptor


@contextlib.contextmanager
def _marked_as_ours(root: str | None) -> Iterator[None]:
    """A shared lock on the sessions root tells observers that our session locks are no harness's."""
    with contextlib.ExitStack() as stack:
        if root:
            with contextlib.suppress(OSError):
                descriptor = os.open(root, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield


def find_held(root: str, folders: Iterable[str]) -> str | None:
    listed = platform.current.lock_table(root)
    with _marked_as_ours(root):
        for folder in folders:
            try:
                os.close(_take(folder, create=False))
            except BlockingIOError:
                return folder
            except OSError:
                # No harness of this user could take it either, but one started with sudo could.
                if (stamp := files.stamp_of(os.path.join(folder, LOCK_NAME))) and stamp.inode in listed:
                    return folder
    return None


class _Keepers(contextlib.ExitStack):
    """Idle shells that keep locks open for us, past our limit of open files. They end when we do."""

    _lifeline: int | None = None

    def hand_over(self, descriptors: list[int]) -> None:
        if self._lifeline is None:
            self._shells: list[subprocess.Popen[bytes]] = []
            self._lifeline, ours = os.pipe()
            self.callback(lambda: [shell.wait() for shell in self._shells])
            self.callback(os.close, self._lifeline)
            self.callback(os.close, ours)
        words = ["/bin/sh", "-c", "read line"]
        self._shells.append(platform.current.start(words, {"stdin": self._lifeline, "pass_fds": descriptors}))


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


@contextlib.contextmanager
def hold(root: str | None, folders: Sequence[str]) -> Iterator[None]:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    room = len(folders) + 1 if limit == resource.RLIM_INFINITY else limit // 4
    descriptors: list[int] = []
    with _marked_as_ours(root), _Keepers() as keepers:
        try:
            for folder in filter(os.path.isdir, folders):
                descriptors.append(_take(folder, create=True))
                if len(descriptors) >= room:
                    keepers.hand_over(descriptors)
                    _close_all(descriptors)
            yield
        finally:
            _close_all(descriptors)
