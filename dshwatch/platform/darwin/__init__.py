"""macOS. It imports on Linux too, where its tests run."""

import errno
import os
import sys
from collections.abc import Mapping
from pathlib import Path
lazy import fcntl

# ruff: noqa: E402 - mypy must see this assertion before the imports that follow
assert sys.platform != "win32"

lazy from platformdirs.macos import MacOS

from dshwatch.platform.posix import Posix
lazy from dshwatch.platform.autostart import Autostart, Service
lazy from dshwatch.platform.darwin.autostart import LaunchAgent
lazy from dshwatch.platform.darwin.desktop import NotificationCenter
lazy from dshwatch.platform.notices import Desktop

F_FULLFSYNC = 51


class Darwin(Posix):
    def flush(self, descriptor: int) -> None:
        """Here `fsync` stops at the drive's cache. It is all that network and some foreign volumes offer."""
        try:
            fcntl.fcntl(descriptor, F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL):
                raise
            os.fsync(descriptor)

    def own_folders(self) -> tuple[Path, Path]:
        folders = MacOS("dshwatch")
        return folders.user_config_path, folders.user_state_path / "state"

    def application_data(self, environment: Mapping[str, str], user_folder: str) -> str:
        return os.path.join(user_folder, "Library", "Application Support")

    def is_system_program(self, program: str) -> bool:
        return program.startswith(("/System/", "/usr/libexec/", "/usr/sbin/"))

    def desktop(self) -> Desktop:
        return NotificationCenter()

    def autostart(self, service: Service) -> Autostart:
        return LaunchAgent(service)
