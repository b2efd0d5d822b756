"""All that is particular to Linux: file locks, and which harness processes are running.

Elsewhere the observing functions see nothing, and `exclusive` refuses.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from dshwatch.errors import RefusedError

_RUNTIME = re.compile(r"deepseek-harness-sdk-runtime(?!.*-rg$)|dsh$")
_INTERPRETER = re.compile(r"node|bun|deno|electron|python")
_SCRIPT = re.compile(r"(^|/)dsh$|@deepseek-ai/dsh/")
_DESKTOP = re.compile(r"deepseek[-_ ]?harness|dsh[-_ ]?desktop", re.IGNORECASE)


class Process(Struct, frozen=True):
    pid: int
    name: str
    program: str
    started: float
    home: str | None
    """None if it cannot be told."""

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid}{'' if self.home else ', whose home cannot be told'})"


def require_linux() -> None:
    if sys.platform != "linux":
        raise RefusedError("this needs Linux: dshwatch cannot take the harness's lock on this system")


@contextlib.contextmanager
def exclusive(path: Path, create: bool = True) -> Iterator[None]:
    """Hold a `flock` as the harness does. Raise BlockingIOError at once if someone else has it."""
    require_linux()
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise BlockingIOError
        yield
    finally:
        os.close(descriptor)


def held_locks(near: Path) -> dict[int, int]:
    """The pid that holds each locked inode on the file system of `near`, seen without taking a lock."""
    try:
        table, device = Path("/proc/locks").read_text(), near.stat().st_dev
    except OSError:
        return {}
    held = {}
    for pid, major, minor, inode in re.findall(
        r"(?m)^\d+: FLOCK +\w+ +\w+ +(-?\d+) (\w+):(\w+):(\d+)", table
    ):
        # On overlayfs and btrfs, stat gives a made-up device, with major number 0.
        if not os.major(device) or device == os.makedev(int(major, 16), int(minor, 16)):
            held[int(inode)] = int(pid)
    return held


def describe(pid: int) -> str:
    words = _command_line(pid)
    return f"{os.path.basename(words[0])} (pid {pid})" if words else f"pid {pid}"


def is_running(pid: int) -> bool:
    return bool(_command_line(pid))


def _command_line(pid: int) -> list[str]:
    """Empty for a zombie, as for a process that is gone."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            line = os.fsdecode(file.read(4096)).rstrip("\0")
    except OSError:
        return []
    return line.split("\0") if line else []


def _harness_program(words: list[str]) -> str | None:
    name = os.path.basename(words[0]) if words else ""
    if _RUNTIME.match(name) or (_DESKTOP.search(name) and not name.endswith("-rg")):
        return words[0]
    if _INTERPRETER.match(name):
        scripts = [word for word in words[1:] if not word.startswith("-")]
        return next(filter(_SCRIPT.search, scripts[: 1 if name.startswith("python") else 3]), None)
    return None


def _inspect(pid: int, program: str, owners: set[int]) -> Process | None:
    folder = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(?m)^(Uid|PPid):\s+(\d+)", (folder / "status").read_text(errors="replace")))
    if int(status["Uid"]) not in owners:
        return None
    ticks = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[19])
    booted = int(re.findall(r"btime (\d+)", Path("/proc/stat").read_text())[0])
    name, home = os.path.basename(program), None
    with contextlib.suppress(PermissionError):
        pairs = os.fsdecode((folder / "environ").read_bytes()).split("\0")
        environment = dict(pair.split("=", 1) for pair in pairs if "=" in pair)
        named = environment.get("DSH_HOME", "").strip()
        if not named and _harness_program(_command_line(int(status["PPid"]))):
            return None  # a harness's own helper, which is given no DSH_* variable
        if named or _RUNTIME.match(name) or not _DESKTOP.search(name):
            named = named or "~/.dsh"
            if named.startswith("~"):
                named = environment.get("HOME", "") and environment["HOME"] + named[1:]
            home = os.path.realpath(folder / "cwd" / named) if named else None
    return Process(pid, name, program, booted + ticks / os.sysconf("SC_CLK_TCK"), home)


def harnesses(home: Path) -> list[Process]:
    """This user's harness processes that use `home`, or whose home cannot be told."""
    if sys.platform != "linux":
        return []
    found = []
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if program := _harness_program(_command_line(pid)):
            owners = {os.getuid(), home.stat().st_uid} if home.exists() else {os.getuid()}
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it ended meanwhile
                process = _inspect(pid, program, owners)
                if process and (process.home is None or _same_folder(process.home, home)):
                    found.append(process)
    return found


def _same_folder(one: str, other: Path) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return one == str(other)
