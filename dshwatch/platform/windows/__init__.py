"""Windows 10 and later."""

import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TextIO

from dshwatch.platform.base import LockView, System

# ruff: noqa: E402 - mypy must see this assertion before the imports that follow
assert sys.platform == "win32"

lazy import signal
lazy import subprocess
lazy from subprocess import Popen

lazy import platformdirs
lazy import psutil

from dshwatch.platform.windows import api, console, files
lazy from dshwatch.platform.autostart import Autostart, Service
lazy from dshwatch.platform.notices import Desktop
lazy from dshwatch.platform.windows import children, semaphores
lazy from dshwatch.platform.windows.autostart import RunKey
lazy from dshwatch.platform.windows.desktop import NotificationArea


class Windows(System):
    has_change_time = False
    home_folder_mode = 0o777
    """For 0o700 Python admits only the owner, and what an elevated process makes is not the user's."""
    locks_by_name = True
    has_prompt_file_events = False
    looking_hinders_replacing = True

    def __init__(self) -> None:
        api.allow_long_paths()

    def open_to_read(self, path: str) -> int:
        return files.open_to_read(path)

    def flush(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def flush_folder(self, path: Path) -> None:
        """`swap` has written its change through."""

    def swap(self, source: Path, target: Path) -> None:
        files.swap(source, target)

    def remove(self, path: Path) -> None:
        files.remove(path)

    def remove_folder(self, path: Path) -> None:
        files.remove_folder(path)

    def is_link(self, entry: os.DirEntry[str]) -> bool:
        """To Node a junction is a symlink too."""
        tag = entry.stat(follow_symlinks=False).st_reparse_tag
        return tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)

    def make_private_folder(self, path: Path) -> None:
        files.make_private_folder(path)

    def copy_owner(self, path: Path, owner: os.stat_result) -> None:
        """A new file takes its access from its folder, whoever creates it."""

    def can_access(self, path: str, write: bool, folder: bool) -> bool:
        return files.can_access(path, write)

    def fix_access_command(self, path: str, denied: Sequence[str]) -> str:
        if not any(os.access(one, os.W_OK) for one in denied):  # which asks only for the read-only attribute
            files_below = [os.path.join(path, "*"), "/S"] if os.path.isdir(path) else [path]
            return console.join(["attrib", "-R", *files_below])
        return console.join(["icacls", path, "/grant", f"*{files.user_sid()}:F", "/T"])

    def own_folders(self) -> tuple[Path, Path]:
        roaming, local = os.environ.get("APPDATA"), os.environ.get("LOCALAPPDATA")
        if not roaming or not local:
            roaming, local = platformdirs.user_config_dir(roaming=True), platformdirs.user_state_dir()
        state = Path(local, "dshwatch")
        if api.is_packaged() and not state.is_dir():
            state = super().own_folders()[1]
        return Path(roaming, "dshwatch"), state

    def user_folder(self, environment: Mapping[str, str]) -> str:
        return environment.get("USERPROFILE", "")

    def application_data(self, environment: Mapping[str, str], user_folder: str) -> str:
        return environment.get("APPDATA") or os.path.join(user_folder, "AppData", "Roaming")

    def lock_file(self, descriptor: int) -> None:
        files.lock(descriptor)

    def view_locks(self, roots: Sequence[str], harness_pids: Sequence[int]) -> LockView:
        return semaphores.SemaphoreView(roots, harness_pids)

    def find_held(self, roots: Sequence[str], folders: Iterable[str]) -> str | None:
        return semaphores.find_held(roots, folders)

    def hold_sessions(
        self, roots: Sequence[str], folders: Sequence[str], as_harness: bool = False
    ) -> AbstractContextManager[None]:
        return semaphores.hold(roots, folders, as_harness)

    def blind_spot(self, path: str) -> str:
        if re.match(r"\\\\(\?\\UNC\\)?wsl(\$|\.localhost)\\", path, re.IGNORECASE):
            return (
                f"{path} is inside WSL, and a harness that runs there cannot be seen from Windows. "
                "Use dshwatch inside WSL on this home"
            )
        return ""

    def is_running(self, pid: int) -> bool:
        return pid > 0 and psutil.pid_exists(pid)

    def is_system_program(self, program: str) -> bool:
        return program.lower().startswith(os.environ.get("SYSTEMROOT", "C:\\Windows").lower() + os.sep)

    def runs_as_user(self, process: psutil.Process, folder: Path | None) -> bool:
        try:
            user = process.username()
        except psutil.AccessDenied:
            return False
        if user == psutil.Process().username():
            return True
        # An administrator may be looking at another user's home.
        profile = self.user_folder(process.environ())
        return bool(folder and profile and folder.is_relative_to(profile))

    def find_program(self, name: str) -> str | None:
        """Never in the current folder, and never npm's `dsh` without a suffix, which is for Git Bash."""
        runnable = (".exe", ".cmd", ".bat", ".com")
        names = [name] if name.lower().endswith(runnable) else [name + suffix for suffix in runnable]
        folders = [""] if os.path.dirname(name) else [one.strip('"') for one in os.get_exec_path() if one]
        return next(filter(os.path.isfile, (os.path.join(at, one) for at in folders for one in names)), None)

    def start(self, words: Sequence[str], options: dict[str, Any]) -> Popen[Any]:
        return children.start(words, options, self.find_program(words[0]))

    def start_dependent(self, words: Sequence[str], options: dict[str, Any]) -> Popen[Any]:
        process = self.start(words, options | {"creationflags": subprocess.BELOW_NORMAL_PRIORITY_CLASS})
        children.end_with_us(process.pid)
        return process

    def stop(self, process: Popen[Any], grace: float) -> None:
        children.stop(process)

    def on_stop_request(self, handler: Callable[[], None]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: handler())

    def join_command(self, words: Sequence[str]) -> str:
        return console.join(words)

    def stream_encoding(self, stream: TextIO) -> str:
        return console.encoding_for(stream)

    def is_terminal(self, stream: TextIO) -> bool:
        return console.is_console(stream)

    def takes_escapes(self, stream: TextIO) -> bool:
        return super().takes_escapes(stream) and console.turn_escapes_on(stream)

    def reader_expects_utf8(self) -> bool:
        return console.is_console(sys.stdout) or console.code_page() == console.UTF8

    def reader_left(self, error: OSError) -> bool:
        return super().reader_left(error) or (error.errno == errno.EINVAL and console.is_broken(sys.stdout))

    def desktop(self) -> Desktop:
        return NotificationArea()

    def autostart(self, service: Service) -> Autostart:
        return RunKey(service)
