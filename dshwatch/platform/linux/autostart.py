"""The systemd user unit."""

import os
import re
from functools import cached_property
from pathlib import Path

from dshwatch.platform import files, folders
from dshwatch.platform.autostart import NO_RESTART, Autostart, Plan, ask_system

_UNIT = """\
[Unit]
Description=dshwatch: watches DeepSeek Harness sessions

[Service]
Type=notify
ExecStart={command}
{environment}Restart=on-failure
RestartSec=5
# A wrong config, or a second daemon for one home, does not get better by restarting.
RestartPreventExitStatus={no_restart}
TimeoutStartSec=300
WatchdogSec=120
# Low priority, but not CPUSchedulingPolicy=idle: beside one busy program that leaves too little to start.
Nice=10
CPUSchedulingPolicy=batch
IOSchedulingClass=idle
UMask=0077
# No ProtectSystem, PrivateTmp or the like: in a user unit they hide other processes' environment,
# which is how dshwatch tells what home a running harness uses.

[Install]
WantedBy=default.target
"""


def _quote(word: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in os.fsencode(found[0]))

    return '"' + re.sub('[\x00-\x1f"\\\\\x7f\udc80-\udcff]', escape, word.replace("%", "%%")) + '"'


def _command(words: list[str]) -> str:
    if re.search(
        "[\x00-\x1f\"'\\\\$*?[\x7f\udc80-\udcff]", words[0]
    ):  # systemd refuses such a program's path
        words = ["/bin/sh", "-c", 'exec "$0" "$@"', *words]
    return " ".join(_quote(word).replace("$", "$$") for word in words)


def render(command: str, environment: dict[str, str]) -> str:
    lines = "".join(f"Environment={_quote(f'{name}={value}')}\n" for name, value in environment.items())
    return _UNIT.format(command=command, environment=lines, no_restart=NO_RESTART)


def _systemctl(*words: str) -> None:
    ask_system("systemctl", "--user", *words)


class UserUnit(Autostart):
    @property
    def _mark(self) -> bytes:
        return f"# Written by `dshwatch service install` for {self.service.name}\n".encode()

    @cached_property
    def _path(self) -> Path:
        """The first home gets the plain name, and any other one of its own."""
        folder = folders.xdg("CONFIG", ".config") / "systemd/user"
        plain, own = folder / "dshwatch.service", folder / f"dshwatch-{self.service.name}.service"
        taken = plain.exists() and not plain.read_bytes().startswith(self._mark)
        return own if taken or own.exists() else plain

    @property
    def entry(self) -> str:
        return str(self._path)

    @property
    def installed(self) -> bool:
        return self._path.exists()

    @property
    def log(self) -> str:
        return f"journalctl --user -u {self._path.name}"

    @property
    def start_command(self) -> str:
        return f"systemctl --user enable --now {self._path.name}"

    def install(self, plan: Plan) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(self._path, self._mark + render(_command(plan.words), plan.environment).encode())
        _systemctl("daemon-reload")
        _systemctl("enable", self._path.name)
        _systemctl("restart", self._path.name)

    def uninstall(self) -> None:
        try:
            _systemctl("disable", "--now", self._path.name)
        finally:
            files.remove(self._path)
        _systemctl("daemon-reload")
