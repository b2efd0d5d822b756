"""Having the system start a command now and at each logon, and again after a crash."""

import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.platform import files

NO_RESTART = 2
"""The exit code for a wrong config or a second daemon, which does not get better by restarting."""


class Service(Struct, frozen=True):
    name: str
    """It tells one home's service from another's."""
    folder: Path
    """A private folder, for its log and its plan."""


class Plan(Struct, frozen=True):
    """A service lacks the shell's environment, so this has what it needs of that."""

    words: list[str]
    environment: dict[str, str]
    version: int = 1


class Trouble(Exception):
    """The entry was written or removed, but the system could not be told."""


class Autostart(ABC):
    def __init__(self, service: Service) -> None:
        self.service = service

    @property
    @abstractmethod
    def entry(self) -> str:
        """The file or registry value that makes the system start it."""

    @property
    @abstractmethod
    def installed(self) -> bool: ...

    @property
    @abstractmethod
    def log(self) -> str:
        """Its log's path, or the command that shows it."""

    @property
    def start_command(self) -> str:
        """What to type if `install` had trouble, or nothing."""
        return ""

    @abstractmethod
    def install(self, plan: Plan) -> None:
        """Write the entry, and start or restart the service."""

    @abstractmethod
    def uninstall(self) -> None: ...


class Supervised(Autostart):
    """For systems that bound no log or restart nothing. They start `supervisor`, which does both."""

    PLAN, LOG, LOCK = "service.json", "daemon.log", "service.lock"

    @property
    def log(self) -> str:
        return str(self.service.folder / self.LOG)

    def save(self, plan: Plan, python: str = sys.executable) -> list[str]:
        """Return the supervisor's command."""
        files.replace(files.private_folder(self.service.folder) / self.PLAN, jsontext.dumps(plan))
        return [python, "-P", "-m", "dshwatch.platform.supervisor", str(self.service.folder)]


def ask_system(*words: str) -> None:
    """Run the service manager's command."""
    try:
        subprocess.run(
            words,
            check=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=330,
        )
    except subprocess.CalledProcessError as error:
        raise Trouble(f"{words[0]} failed: {error.stderr.strip() or error}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Trouble(f"{words[0]} does not run: {error}") from error
