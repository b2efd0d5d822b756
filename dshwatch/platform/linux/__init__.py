"""Linux, with WSL. What every scan asks is read straight from /proc, so that it need not import psutil."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dshwatch.platform.base import Forker, LockView, Running

# ruff: noqa: E402 - mypy must see this assertion before the imports that follow
assert sys.platform != "win32"

from dshwatch.platform.posix import InodeView, Posix
lazy from dshwatch.platform.autostart import Autostart, Service
lazy from dshwatch.platform.linux import forks
lazy from dshwatch.platform.linux.autostart import UserUnit
lazy from dshwatch.platform.linux.desktop import FreeDesktop
lazy from dshwatch.platform.notices import Desktop

_WINDOWS_FILE_SYSTEMS = ("drvfs", "9p", "virtiofs")


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def file_system_of(path: str, mounts: str) -> str:
    """The type of the deepest mount above `path`, in a table like /proc/mounts."""
    types = {}
    for place, kind in re.findall(r"(?m)^\S+ (\S+) (\S+)", mounts):
        types[re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), place)] = kind
    return next((types[str(one)] for one in (Path(path), *Path(path).parents) if str(one) in types), "")


class Linux(Posix):
    watches_folders_cheaply = True

    def _flocks(self, near: str) -> list[tuple[int, int, bool]]:
        """The inode and pid of each lock on the file system of `near`, and whether it is exclusive."""
        try:
            device = os.stat(near).st_dev
        except OSError:
            return []
        rows = re.findall(r"(?m)^\d+: FLOCK +\w+ +(\w+) +(-?\d+) (\w+):(\w+):(\d+)", _read("/proc/locks"))
        return [
            (int(inode), int(pid), kind == "WRITE")
            for kind, pid, major, minor, inode in rows
            # On overlayfs and btrfs, stat gives a made-up device, with major number 0.
            if not os.major(device) or device == os.makedev(int(major, 16), int(minor, 16))
        ]

    def lock_table(self, near: str) -> dict[int, int]:
        return {inode: pid for inode, pid, _ in self._flocks(near)}

    def sign_lock(self, descriptor: int) -> None:
        """The kernel lists the holder."""

    def lock_holder(self, path: Path) -> int | None:
        try:
            return self.lock_table(str(path)).get(path.stat().st_ino)
        except OSError:
            return None

    def view_locks(self, roots: Sequence[str], harness_pids: Sequence[int]) -> LockView:
        if not os.path.exists("/proc/locks"):  # as in WSL 1 and some sandboxes
            return super().view_locks(roots, harness_pids)
        return InodeView(lambda: self._locks_of_others(roots[0]))

    def _locks_of_others(self, root: str) -> dict[int, int]:
        flocks, ours = self._flocks(root), set()
        with contextlib.suppress(OSError):
            marked = os.stat(root).st_ino
            ours = {pid for inode, pid, exclusive in flocks if inode == marked and not exclusive}
        return {inode: pid for inode, pid, _ in flocks if pid not in ours}

    def blind_spot(self, path: str) -> str:
        in_wsl = "microsoft" in os.uname().release.lower() or "WSL_DISTRO_NAME" in os.environ
        if in_wsl and file_system_of(path, _read("/proc/mounts")) in _WINDOWS_FILE_SYSTEMS:
            return (
                f"{path} is on a Windows drive, and a harness that runs on Windows cannot be seen from WSL. "
                "Use dshwatch for Windows on this home"
            )
        return ""

    def forker(self) -> Forker | None:
        """The kernel is asked, since `threading` does not know the threads that libraries start."""
        return forks.run if "\nThreads:\t1\n" in _read("/proc/self/status") else None

    def cores(self) -> int:
        if sys.platform == "linux":  # this module is also type-checked as for macOS
            return len(os.sched_getaffinity(0))
        return super().cores()

    def pids(self) -> set[int]:
        return set(map(int, filter(str.isdecimal, os.listdir("/proc"))))

    def is_running(self, pid: int) -> bool:
        return _read(f"/proc/{pid}/stat").rpartition(") ")[2][:1] not in ("", "Z", "X")

    def running(self, pids: Iterable[int]) -> Iterator[Running]:
        for pid in pids:
            if line := _read(f"/proc/{pid}/cmdline"):
                try:
                    program = os.readlink(f"/proc/{pid}/exe").removesuffix(" (deleted)")
                except OSError:
                    program = ""
                yield Running(pid, program, line.rstrip("\0").split("\0"))

    def desktop(self) -> Desktop:
        return FreeDesktop()

    def autostart(self, service: Service) -> Autostart:
        return UserUnit(service)
