"""The settings that follow from the config file, the environment and the flags."""

import os
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from dshwatch.config import Config, ValidatorConfig, read_config
from dshwatch.errors import UsageError
from dshwatch.home.layout import Home
from dshwatch.home.roots import find_roots
from dshwatch.state import state_folder


class Settings(Struct, frozen=True):
    config: Config
    home: Home
    state: Path
    """This home's private folder: index, queue, backups and audit record."""
    flags: tuple[str, ...]
    """The flags that give another dshwatch process these same settings."""

    def command(self, *words: str) -> list[str]:
        return [sys.executable, "-P", "-m", "dshwatch", *self.flags, *words]

    def require_known(self) -> None:
        """For commands on our own state, which outlives the home."""
        if not any((self.state / name).exists() for name in ("jobs.db", "backups", "quarantine")):
            self.require_home()

    def require_home(self) -> None:
        """A mistyped home must never look like a clean one."""
        home = self.home
        if home.sessions.is_dir():
            return
        if not home.root.is_dir() or home.sessions != home.root / "sessions":
            missing = home.sessions if home.root.is_dir() else home.root
            raise UsageError(f"{missing} is not a folder; name the harness's home with --home or $DSH_HOME")
        if not any(path.exists() for path in (home.storages, home.root / "profiles")):
            raise UsageError(f"{home.root} is not a harness home: it has no sessions folder")


def xdg(kind: str, default: str) -> Path:
    named = os.environ.get(f"XDG_{kind}_HOME", "")
    return Path(named) if os.path.isabs(named) else Path.home() / default


def _resolve(path: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def load_settings(
    *,
    config_file: str | None = None,
    home: str | None = None,
    sessions: str | None = None,
    store: str | None = None,
    dsh: str | None = None,
    no_validator: bool = False,
) -> Settings:
    path = (
        Path(config_file).expanduser() if config_file else xdg("CONFIG", ".config") / "dshwatch/config.toml"
    )
    config = read_config(path, required=bool(config_file))
    validator = ValidatorConfig(config.validator.enabled and not no_validator, dsh or config.validator.dsh)
    root = _resolve(home or os.environ.get("DSH_HOME", "").strip() or config.home or "~/.dsh")
    named = (sessions or config.sessions, store or config.store)
    roots = find_roots(root, *(_resolve(one) if one else None for one in named))
    flags = ["--home", str(root)]
    for flag, value in (("--config", config_file), ("--sessions", sessions), ("--store", store)):
        flags += [flag, str(_resolve(value))] if value else []
    flags += ["--dsh", dsh] if dsh else []
    flags += ["--no-validator"] if no_validator else []
    state = state_folder(xdg("STATE", ".local/state") / "dshwatch", root)
    return Settings(msgspec.structs.replace(config, validator=validator), roots, state, tuple(flags))
