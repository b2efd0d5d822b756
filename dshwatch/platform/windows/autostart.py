"""The value under the user's `Run` key, which needs no administrator."""

import contextlib
import subprocess
import sys
import time
import winreg
from pathlib import Path

lazy import psutil

from dshwatch.errors import RefusedError, explain
from dshwatch.platform import children, files, locks
from dshwatch.platform.autostart import Plan, Supervised, Trouble, ask_system
from dshwatch.platform.windows import api

assert sys.platform == "win32"

_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_LONGEST_COMMAND = 260
_STOP_SECONDS = 10


def _windowless_python() -> str:
    windowless = Path(sys.executable).with_name("pythonw.exe")
    return str(windowless) if windowless.exists() else sys.executable


class RunKey(Supervised):
    @property
    def _value(self) -> str:
        return f"dshwatch-{self.service.name}"

    @property
    def entry(self) -> str:
        return rf"HKEY_CURRENT_USER\{_KEY}\{self._value}"

    @property
    def installed(self) -> bool:
        with contextlib.suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _KEY) as key:
            return bool(winreg.QueryValueEx(key, self._value))
        return False

    def _set(self, command: str | None) -> None:
        if api.is_packaged():  # only another program reaches the key that Windows reads
            verb, data = ("add", ["/d", command]) if command else ("delete", [])
            try:
                ask_system(
                    api.system_program("reg.exe"), verb, rf"HKCU\{_KEY}", "/v", self._value, *data, "/f"
                )
            except Trouble as trouble:
                raise RefusedError(f"{self.entry} cannot be changed, because {trouble}") from trouble
            return
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _KEY) as key:
            if command:
                winreg.SetValueEx(key, self._value, 0, winreg.REG_SZ, command)
            else:
                winreg.DeleteValue(key, self._value)

    def _stop(self) -> None:
        """The daemon ends with its supervisor."""
        if pid := locks.holder(self.service.folder / self.LOCK):
            try:
                supervisor = psutil.Process(pid)
                family = [supervisor, *supervisor.children()]
                supervisor.kill()
                psutil.wait_procs(family, timeout=_STOP_SECONDS)
            except psutil.NoSuchProcess:
                return
            except psutil.Error as error:
                raise Trouble(f"the running service (pid {pid}) cannot be stopped") from error
            time.sleep(0.2)  # Windows frees the locks of a killed process a moment later

    def install(self, plan: Plan) -> None:
        words = self.save(plan, _windowless_python())
        command = subprocess.list2cmdline(words)
        if len(command) > _LONGEST_COMMAND:
            raise RefusedError(
                f"Windows starts no command of over {_LONGEST_COMMAND} characters at logon, and this is one: "
                f"{command}. Install dshwatch in a folder with a shorter path"
            )
        self._set(command)
        self._stop()
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        try:
            try:  # some terminals end all that was started in them when they close
                children.start(
                    words, cwd=Path.home(), creationflags=subprocess.CREATE_BREAKAWAY_FROM_JOB, **quiet
                )
            except PermissionError:
                children.start(words, cwd=Path.home(), **quiet)
        except OSError as error:
            raise Trouble(explain(error)) from error

    def uninstall(self) -> None:
        self._set(None)
        files.remove(self.service.folder / self.PLAN)
        self._stop()
