"""What Linux and macOS share."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
lazy import fcntl
lazy import shlex
lazy import signal
lazy import subprocess
lazy from subprocess import Popen

lazy import psutil

from dshwatch.platform.base import LOCK_NAME, LockView, System
lazy from dshwatch.platform import flocks

assert sys.platform != "win32"


class InodeView(LockView):
    """The table is read only once there is a lock file to look up, since Linux takes up to 27 ms for it."""

    def __init__(self, pids_by_inode: Callable[[], dict[int, int]], complete: bool = True) -> None:
        self._table, self.complete = functools.cache(pids_by_inode), complete

    def is_held(self, folder: str, inode: int) -> bool:
        return bool(inode) and inode in self._table()

    def holders(self, folders: Iterable[str], lock_files: Mapping[int, str]) -> dict[int, str]:
        table = self._table() if lock_files else {}
        return {pid: lock_files[inode] for inode, pid in table.items() if inode in lock_files}


class Posix(System):
    def open_to_read(self, path: str) -> int:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def flush(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def flush_folder(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            self.flush(descriptor)
        finally:
            os.close(descriptor)

    def swap(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def remove(self, path: Path) -> None:
        os.unlink(path)

    def remove_folder(self, path: Path) -> None:
        os.rmdir(path)

    def make_private_folder(self, path: Path) -> None:
        os.mkdir(path, 0o700)

    def copy_owner(self, path: Path, owner: os.stat_result) -> None:
        if os.geteuid() == 0:
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def give_back(self, folder: Path) -> None:
        if os.geteuid():
            return
        with contextlib.suppress(OSError):
            folder, user = folder.resolve(), Path.home().resolve()
            if not (owner := user.stat()).st_uid or not folder.is_relative_to(user):
                return

            def give(name: str | Path, inside: int | None = None) -> None:
                found = os.stat(name, dir_fd=inside, follow_symlinks=False)
                if not found.st_uid and (stat.S_ISDIR(found.st_mode) or found.st_nlink == 1):
                    os.chown(name, owner.st_uid, owner.st_gid, dir_fd=inside, follow_symlinks=False)

            for above in folder.relative_to(user).parents:
                give(user / above)
            for _, _, names, descriptor in os.fwalk(folder):
                for name in (".", *names):
                    with contextlib.suppress(FileNotFoundError):
                        give(name, descriptor)

    def can_access(self, path: str, write: bool, folder: bool) -> bool:
        mode = os.R_OK | (os.W_OK if write else 0) | (os.X_OK if folder else 0)
        return os.access(path, mode, effective_ids=True)

    def fix_access_command(self, path: str, denied: Sequence[str]) -> str:
        modes = self.join_command(["chmod", "-R", "u+rwX", path])
        with contextlib.suppress(OSError):
            if all(os.stat(one).st_uid == os.geteuid() for one in denied):
                return modes
        return f'sudo chown -R "$(id -un)" {self.join_command([path])} && {modes}'

    def user_folder(self, environment: Mapping[str, str]) -> str:
        return environment.get("HOME", "")

    def application_data(self, environment: Mapping[str, str], user_folder: str) -> str:
        return environment.get("XDG_CONFIG_HOME") or os.path.join(user_folder, ".config")

    def lock_file(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def view_locks(self, roots: Sequence[str], harness_pids: Sequence[int]) -> LockView:
        """A harness keeps a session's lock file open exactly as long as it holds the lock."""
        table, complete = {}, True
        for pid in harness_pids:
            try:
                paths = [file.path for file in psutil.Process(pid).open_files()]
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied, OSError:
                complete = False
                continue
            for path in paths:
                with contextlib.suppress(OSError):
                    if os.path.basename(path) == LOCK_NAME:
                        table[os.stat(path).st_ino] = pid
        return InodeView(lambda: table, complete)

    def find_held(self, roots: Sequence[str], folders: Iterable[str]) -> str | None:
        return flocks.find_held(roots[0], folders)

    def hold_sessions(
        self, roots: Sequence[str], folders: Sequence[str], as_harness: bool = False
    ) -> AbstractContextManager[None]:
        return flocks.hold(None if as_harness else roots[0], folders)

    def runs_as_user(self, process: psutil.Process, folder: Path | None) -> bool:
        owners = {os.getuid()}
        with contextlib.suppress(OSError):
            owners |= {folder.stat().st_uid} if folder else set()
        user = process.uids().real
        # After `sudo dsh` it is root's, but may well be using this user's home.
        return user in owners or (user == 0 and any(one.uids().real in owners for one in process.parents()))

    def find_program(self, name: str) -> str | None:
        places = [name] if os.sep in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
        return next((place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)), None)

    def start(self, words: Sequence[str], options: dict[str, Any]) -> Popen[Any]:
        return subprocess.Popen(words, start_new_session=True, **options)

    def stop(self, process: Popen[Any], grace: float) -> None:
        # macOS answers EPERM for a group in which only zombies are left.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if grace:
                os.killpg(process.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(grace)
            os.killpg(process.pid, signal.SIGKILL)

    def on_stop_request(self, handler: Callable[[], None]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: handler())

    def join_command(self, words: Sequence[str]) -> str:
        return shlex.join(words)
