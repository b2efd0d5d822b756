"""The systemd user unit."""

import os
import subprocess
from pathlib import Path

from dshwatch.harness.installed import find_program
from dshwatch.platform import files
from dshwatch.settings import Settings, xdg

_UNIT = """\
[Unit]
Description=dshwatch: watches DeepSeek Harness sessions

[Service]
Type=notify
ExecStart={command}
{environment}Restart=on-failure
RestartSec=5
# A wrong config, or a second daemon for one home, does not get better by restarting.
RestartPreventExitStatus=2
WatchdogSec=120
Nice=19
CPUSchedulingPolicy=idle
IOSchedulingClass=idle
UMask=0077
# No ProtectSystem, PrivateTmp or the like: in a user unit they hide other processes' environment,
# which is how dshwatch tells what home a running harness uses.

[Install]
WantedBy=default.target
"""


def _quote(word: str) -> str:
    data = os.fsencode(word.replace("%", "%%"))
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return '"' + "".join(f"\\x{byte:02x}" for byte in data) + '"'
    return (
        '"'
        + "".join(f"\\x{ord(char):02x}" if char < " " or char in '"\\\x7f' else char for char in text)
        + '"'
    )


def render(command: str, environment: dict[str, str]) -> str:
    lines = "".join(f"Environment={_quote(f'{name}={value}')}\n" for name, value in environment.items())
    return _UNIT.format(command=command, environment=lines)


def _mark(settings: Settings) -> str:
    return f"# Written by `dshwatch service install` for {settings.state.name}\n"


def unit_path(settings: Settings) -> Path:
    """The first home gets the plain name, and any other one of its own."""
    folder = xdg("CONFIG", ".config") / "systemd/user"
    plain, own = folder / "dshwatch.service", folder / f"dshwatch-{settings.state.name}.service"
    taken = plain.exists() and not plain.read_text(errors="replace").startswith(_mark(settings))
    return own if taken or own.exists() else plain


def _systemctl(*commands: tuple[str, ...]) -> str:
    """Why it failed, or nothing."""
    try:
        for words in commands:
            subprocess.run(
                ["systemctl", "--user", *words], check=True, capture_output=True, text=True, timeout=120
            )
    except subprocess.CalledProcessError as error:
        return str(error.stderr).strip() or str(error)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return ""


def install(settings: Settings) -> tuple[Path, str]:
    """systemd lacks the shell's environment, so the unit records the home, `dsh` and the PATH."""
    program = find_program(settings)
    words = settings.command(
        *(("--dsh", program) if program and "--dsh" not in settings.flags else ()), "daemon"
    )
    command = " ".join([_quote(words[0]), *(_quote(word).replace("$", "$$") for word in words[1:])])
    environment = {
        name: os.environ[name]
        for name in ("PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
        if os.environ.get(name)
    }
    path = unit_path(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.replace(path, (_mark(settings) + render(command, environment)).encode())
    return path, _systemctl(("daemon-reload",), ("enable", path.name), ("restart", path.name))


def uninstall(settings: Settings) -> tuple[Path | None, str]:
    path = unit_path(settings)
    if not path.exists():
        return None, ""
    trouble = _systemctl(("disable", "--now", path.name))
    path.unlink()
    return path, trouble or _systemctl(("daemon-reload",))
