"""The config file, and the settings that follow from it, the environment and the flags."""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from dshwatch.errors import UsageError, explain
from dshwatch.home.layout import Home

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class NotifyConfig(_Section, frozen=True):
    desktop: bool = True
    command: tuple[str, ...] = ()
    timeout_seconds: Seconds = 10


class JobsConfig(_Section, frozen=True):
    auto_run: bool = False


class ValidatorConfig(_Section, frozen=True):
    enabled: bool = True
    dsh: str | None = None


class DaemonConfig(_Section, frozen=True):
    sweep_seconds: Seconds = 600
    startup_budget_ms: Annotated[int, Meta(ge=0)] = 50
    log_level: Literal["debug", "info", "warning", "error"] = "info"


class CacheConfig(_Section, frozen=True):
    clamp_bytes: Positive = 4096
    fallback_words: Positive = 5
    fallback_bytes: Positive = 40
    max_orphan_fraction: Annotated[float, Meta(ge=0, le=1)] = 0.5
    force: bool = False
    threshold_bytes: Positive = 1 << 20


class Config(_Section, frozen=True):
    home: str | None = None
    sessions: str | None = None
    store: str | None = None
    notify: NotifyConfig = NotifyConfig()
    jobs: JobsConfig = JobsConfig()
    validator: ValidatorConfig = ValidatorConfig()
    daemon: DaemonConfig = DaemonConfig()
    cache: CacheConfig = CacheConfig()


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


def private_folder(path: Path) -> Path:
    """Create a folder of ours, and its missing parents, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
    return path


def read_config(path: Path, required: bool) -> Config:
    if not required and not path.exists():
        return Config()
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Config)
    except OSError as error:
        raise UsageError(explain(error)) from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise UsageError(f"{path}: {str(error).replace('`$.', '`')}") from error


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
    roots = Home(
        root,
        _resolve(sessions or config.sessions or str(root / "sessions")),
        _resolve(store or config.store or str(root / "storages")),
    )
    label = re.sub(r"[^A-Za-z0-9]+", "-", root.name).strip("-")[:24] or "home"
    name = f"{label}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"
    flags = ["--home", str(root)]
    for flag, value in (("--config", config_file), ("--sessions", sessions), ("--store", store)):
        flags += [flag, str(_resolve(value))] if value else []
    flags += ["--dsh", dsh] if dsh else []
    flags += ["--no-validator"] if no_validator else []
    state = xdg("STATE", ".local/state") / "dshwatch" / name
    return Settings(msgspec.structs.replace(config, validator=validator), roots, state, tuple(flags))
