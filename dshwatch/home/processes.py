"""Which harness processes are running, and on what home. It reads /proc, and sees none on other systems."""

import contextlib
import itertools
import os
import re
import sys
from pathlib import Path

from msgspec import Struct

_RUNTIME = re.compile(r"deepseek-harness-sdk-runtime(?!.*-rg$)|dsh$")
_INTERPRETER = re.compile(r"node|bun|deno|python")
_VIEWER = re.compile(r"(n?vim?|nano|emacs|code|less|more|cat|head|tail|e?grep|rg)$")
_ENTRY_POINT = "@deepseek-ai/dsh/lib/bin.js"
_TAKES_A_VALUE = ("-r", "--require", "--import", "--loader", "--env-file", "-X", "-W")
_DESKTOP = re.compile(r"deepseek[-_ ]?harness(?!-sdk)|dsh[-_ ]?desktop", re.IGNORECASE)
_BUNDLED = re.compile(r"\.asar|/resources/app", re.IGNORECASE)


class Process(Struct, frozen=True):
    pid: int
    program: str
    started: float
    home: str | None
    """None if it cannot be told."""

    def __str__(self) -> str:
        remark = "" if self.home else ", whose home cannot be told"
        return f"{os.path.basename(self.program)} (pid {self.pid}{remark})"


def _command_line(pid: int) -> list[str]:
    """Empty for a zombie, as for a process that is gone."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            line = os.fsdecode(file.read(4096)).rstrip("\0")
    except OSError:
        return []
    return line.split("\0") if line else []


def describe(pid: int) -> str:
    words = _command_line(pid)
    return f"{os.path.basename(words[0])} (pid {pid})" if words else f"pid {pid}"


def is_running(pid: int) -> bool:
    return bool(_command_line(pid))


def _script(words: list[str]) -> str:
    pairs = itertools.pairwise(words)
    return next((word for flag, word in pairs if not word.startswith("-") and flag not in _TAKES_A_VALUE), "")


def _recognise(pid: int) -> tuple[str, bool] | None:
    """The harness's program, and whether it is part of a desktop bundle, which has a home of its own."""
    words = _command_line(pid)
    name, script = os.path.basename(words[0]) if words else "", _script(words)
    if _RUNTIME.match(name):
        return words[0], bool(_BUNDLED.search(words[0]))
    if _DESKTOP.search(name) or (name.startswith("electron") and _DESKTOP.search(script)):
        return words[0], True
    if _INTERPRETER.match(name) and script:
        real = os.path.realpath(os.path.join(f"/proc/{pid}/cwd", script))
        if os.path.basename(script) == "dsh" or real.endswith(_ENTRY_POINT):
            return os.path.join(f"/proc/{pid}/cwd", script), bool(_BUNDLED.search(real))
    elif script.endswith(_ENTRY_POINT) and not _VIEWER.match(name):
        return words[0], True
    return None


def _inspect(pid: int, program: str, bundled: bool, owners: set[int]) -> Process | None:
    folder = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(?m)^(Uid|PPid):\s+(\d+)", (folder / "status").read_text(errors="replace")))
    if int(status["Uid"]) not in owners:
        return None
    ticks = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[19])
    booted = int(re.findall(r"btime (\d+)", Path("/proc/stat").read_text())[0])
    home = None
    with contextlib.suppress(PermissionError):
        pairs = os.fsdecode((folder / "environ").read_bytes()).split("\0")
        environment = dict(pair.split("=", 1) for pair in pairs if "=" in pair)
        named = environment.get("DSH_HOME", "").strip()
        if not named and is_harness(int(status["PPid"])):
            return None  # a harness's own helper, which is given no DSH_* variable
        named = named or ("" if bundled else "~/.dsh")
        if named.startswith("~"):
            named = environment.get("HOME", "") and environment["HOME"] + named[1:]
        home = os.path.realpath(folder / "cwd" / named) if named else None
    return Process(pid, program, booted + ticks / os.sysconf("SC_CLK_TCK"), home)


def _same_folder(one: str, other: Path) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return one == str(other)


def all_pids() -> set[int]:
    return set(map(int, filter(str.isdecimal, os.listdir("/proc")))) if sys.platform == "linux" else set()


def is_harness(pid: int) -> bool:
    return _recognise(pid) is not None


def harnesses(home: Path) -> list[Process]:
    """The harness processes of this user, or of the home's owner, that use `home` or may."""
    found = []
    for pid in sorted(all_pids()):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it ended meanwhile
            if recognised := _recognise(pid):
                owners = {os.getuid(), home.stat().st_uid} if home.exists() else {os.getuid()}
                process = _inspect(pid, *recognised, owners)
                if process and is_running(pid) and (process.home is None or _same_folder(process.home, home)):
                    found.append(process)
    return found
