"""The LaunchAgent."""

import contextlib
import os
import sys
import time
from pathlib import Path
lazy import plistlib

from dshwatch.platform import files, shell
from dshwatch.platform.autostart import Plan, Supervised, Trouble, ask_system

assert sys.platform != "win32"

_UNLOAD_SECONDS = 25
"""launchd gives a service 20 s to end."""


class LaunchAgent(Supervised):
    @property
    def _label(self) -> str:
        return f"dshwatch.{self.service.name}"

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def entry(self) -> str:
        return str(Path.home() / "Library/LaunchAgents" / f"{self._label}.plist")

    @property
    def installed(self) -> bool:
        return os.path.exists(self.entry)

    @property
    def start_command(self) -> str:
        return shell.join(["launchctl", "bootstrap", self._domain, self.entry])

    def _unload(self) -> bool:
        """Whether it was loaded."""
        with contextlib.suppress(Trouble):
            ask_system("launchctl", "bootout", f"{self._domain}/{self._label}")
            return True
        return False

    def install(self, plan: Plan) -> None:
        agent = {
            "Label": self._label,
            "ProgramArguments": self.save(plan),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "Nice": 10,
            "LowPriorityIO": True,
            "Umask": 0o077,
        }
        Path(self.entry).parent.mkdir(parents=True, exist_ok=True)
        files.replace(Path(self.entry), plistlib.dumps(agent))
        # `bootout` returns before the old service has gone, and until then `bootstrap` fails.
        deadline = time.monotonic() + (_UNLOAD_SECONDS if self._unload() else 0)
        ask_system("launchctl", "enable", f"{self._domain}/{self._label}")
        while True:
            try:
                return ask_system("launchctl", "bootstrap", self._domain, self.entry)
            except Trouble:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.25)

    def uninstall(self) -> None:
        self._unload()
        files.remove(Path(self.entry))
        files.remove(self.service.folder / self.PLAN)
