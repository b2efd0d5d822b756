"""What each operating system has to provide. A method with a body serves those that have no better way."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, TextIO
lazy import subprocess
lazy from subprocess import Popen

lazy import psutil

from dshwatch.errors import DshwatchError, RefusedError
lazy from dshwatch.platform.autostart import Autostart, Service
lazy from dshwatch.platform.notices import Desktop

LOCK_NAME = "session.lock"
UNKNOWN_PID = 0

Forker = Callable[[Sequence[Callable[[], Any]], int, Callable[[], None]], Iterator[Any]]
"""Takes tasks, a count of workers, and what each worker calls first. Yields the results in any order."""


class NoDesktop(DshwatchError):
    """Nothing here shows notifications: this is a server, or its desktop is not up yet."""


class Running(NamedTuple):
    """What is cheap to learn about any process. `program` and `words` are empty where they are secret."""

    pid: int
    program: str
    words: list[str]


class LockView(ABC):
    """Which sessions a harness holds, seen without taking a lock. Those that dshwatch holds are left out."""

    complete = True
    """If not, a session that is not seen to be held may still be."""

    @abstractmethod
    def is_held(self, folder: str, inode: int) -> bool:
        """`inode` is that of the folder's lock file, or 0."""

    @abstractmethod
    def holders(self, folders: Iterable[str], lock_files: Mapping[int, str]) -> dict[int, str]:
        """By pid, or UNKNOWN_PID, one of the locks that it holds. `lock_files` are paths by inode."""


class System(ABC):
    has_change_time = True
    home_folder_mode = 0o700
    locks_by_name = False
    """Whether a session's lock depends on how its path is spelt."""
    has_prompt_file_events = True
    """Whether every append is reported at once."""
    looking_hinders_replacing = False
    """Whether a rename over a file fails while another program reads it, or only asks for its `stat`."""
    watches_folders_cheaply = False
    """Whether a folder can be watched without hearing of all that happens below it."""

    # Files

    @abstractmethod
    def open_to_read(self, path: str) -> int:
        """A descriptor that waits for no FIFO, and hinders no other program."""

    @abstractmethod
    def flush(self, descriptor: int) -> None:
        """Return only when the data is on the disk."""

    @abstractmethod
    def flush_folder(self, path: Path) -> None: ...

    @abstractmethod
    def swap(self, source: Path, target: Path) -> None: ...

    @abstractmethod
    def remove(self, path: Path) -> None: ...

    @abstractmethod
    def remove_folder(self, path: Path) -> None: ...

    def is_link(self, entry: os.DirEntry[str]) -> bool:
        return entry.is_symlink()

    @abstractmethod
    def make_private_folder(self, path: Path) -> None: ...

    @abstractmethod
    def copy_owner(self, path: Path, owner: os.stat_result) -> None: ...

    def give_back(self, folder: Path) -> None:
        """Undo what running under `sudo` has done to a folder of ours, which its user must still reach."""
        return

    @abstractmethod
    def can_access(self, path: str, write: bool, folder: bool) -> bool: ...

    @abstractmethod
    def fix_access_command(self, path: str, denied: Sequence[str]) -> str: ...

    # Folders

    def own_folders(self) -> tuple[Path, Path]:
        """Where dshwatch's config and state belong."""
        return Path.home() / ".config/dshwatch", Path.home() / ".local/state/dshwatch"

    @abstractmethod
    def user_folder(self, environment: Mapping[str, str]) -> str:
        """What `~` is to a process with this environment, or nothing if that does not say."""

    @abstractmethod
    def application_data(self, environment: Mapping[str, str], user_folder: str) -> str:
        """Where desktop apps keep their data."""

    # Locks. `roots` are the spellings of one sessions root, and `folders` lie under the first.

    @abstractmethod
    def lock_file(self, descriptor: int) -> None:
        """Lock a file of our own until it is closed, or raise BlockingIOError."""

    def sign_lock(self, descriptor: int) -> None:
        """Leave in a locked file what `lock_holder` needs."""
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f"{os.getpid()} {psutil.Process().create_time()}".encode())

    def lock_holder(self, path: Path) -> int | None:
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            pid, started = path.read_bytes().split()
            # The start time tells the holder from a later process that was given its pid.
            if self.is_running(int(pid)) and abs(psutil.Process(int(pid)).create_time() - float(started)) < 2:
                return int(pid)
        return None

    def lock_table(self, near: str) -> dict[int, int]:
        """The pid that holds each locked inode on one file system, if the system has such a list."""
        return {}

    @abstractmethod
    def view_locks(self, roots: Sequence[str], harness_pids: Sequence[int]) -> LockView: ...

    @abstractmethod
    def find_held(self, roots: Sequence[str], folders: Iterable[str]) -> str | None:
        """The first of `folders` that anyone holds. This is proof, and may take each lock briefly."""

    @abstractmethod
    def hold_sessions(
        self, roots: Sequence[str], folders: Sequence[str], as_harness: bool = False
    ) -> AbstractContextManager[None]:
        """Take the harness's locks, or raise BlockingIOError with the folder as its filename."""

    def blind_spot(self, path: str) -> str:
        """Why a harness that uses this folder could not be seen from here, if so, and what to do instead."""
        return ""

    # Processes

    def forker(self) -> Forker | None:
        """None where a process cannot safely be forked."""
        return None

    def cores(self) -> int:
        return os.cpu_count() or 1

    def pids(self) -> set[int]:
        return set(psutil.pids())

    def is_running(self, pid: int) -> bool:
        try:
            return pid > 0 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.AccessDenied)

    def running(self, pids: Iterable[int]) -> Iterator[Running]:
        for pid in pids:
            program, words = "", []
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                program = process.exe()
                words = [] if self.is_system_program(program) else process.cmdline()
            if program or words:
                yield Running(pid, program, words)

    def is_system_program(self, program: str) -> bool:
        """Whether its command line is not worth asking for."""
        return False

    @abstractmethod
    def runs_as_user(self, process: psutil.Process, folder: Path | None) -> bool:
        """Whether it runs as this user, or as the owner of `folder`."""

    @abstractmethod
    def find_program(self, name: str) -> str | None: ...

    @abstractmethod
    def start(self, words: Sequence[str], options: dict[str, Any]) -> Popen[Any]: ...

    def start_dependent(self, words: Sequence[str], options: dict[str, Any]) -> Popen[Any]:
        """Start a program that is stopped with this service. Service managers stop a whole process group."""
        return subprocess.Popen(words, **options)

    @abstractmethod
    def stop(self, process: Popen[Any], grace: float) -> None: ...

    @abstractmethod
    def on_stop_request(self, handler: Callable[[], None]) -> None: ...

    # The terminal

    @abstractmethod
    def join_command(self, words: Sequence[str]) -> str: ...

    def stream_encoding(self, stream: TextIO) -> str:
        return stream.encoding

    def is_terminal(self, stream: TextIO) -> bool:
        return stream.isatty()

    def takes_escapes(self, stream: TextIO) -> bool:
        return self.is_terminal(stream) and os.environ.get("TERM") != "dumb"

    def reader_expects_utf8(self) -> bool:
        return True

    def reader_left(self, error: OSError) -> bool:
        return isinstance(error, BrokenPipeError)

    # The desktop

    def desktop(self) -> Desktop:
        raise NoDesktop("dshwatch cannot show notifications on this system")

    def autostart(self, service: Service) -> Autostart:
        raise RefusedError(
            "dshwatch has no service for this system: have it start `dshwatch daemon` at login"
        )
