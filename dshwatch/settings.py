"""The settings that follow from the config file, the environment and the flags."""

import atexit
import os
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from dshwatch import platform
from dshwatch.config import Config, ValidatorConfig, read_config
from dshwatch.errors import UsageError
from dshwatch.home.layout import Home
from dshwatch.home.roots import find_roots
from dshwatch.platform import files, folders
from dshwatch.state import state_folder
lazy from dshwatch.home.discovery import find_homes
lazy from dshwatch.platform import shell
lazy from dshwatch.platform.autostart import Autostart, Service

_DEFAULT_HOME = "~/.dsh"


class _Places(Struct, frozen=True):
    """The folders as the user named them, with no link followed."""

    home: str
    sessions: str | None = None
    store: str | None = None

    def find(self) -> tuple[Home, Path]:
        """The home, and our state folder for it."""
        named = (_resolve(one) if one else None for one in (self.sessions, self.store))
        home = find_roots(_resolve(self.home), *named)
        spellings = (*home.spellings, self.sessions or os.path.join(self.home, "sessions"))
        state = state_folder(folders.state(), home.root, home.sessions)
        return msgspec.structs.replace(home, spellings=spellings), state


class Settings(Struct, frozen=True):
    config: Config
    home: Home
    state: Path
    """This home's private folder: index, queue, backups and audit record."""
    flags: tuple[str, ...]
    """The flags that give another dshwatch process these same settings."""
    config_file: Path | None = None
    """Where the config is, or would be."""
    home_was_named: bool = True
    places: _Places | None = None

    def reloaded(self) -> Settings:
        """With the roots found anew, since the harness's config or a link may have moved them."""
        home, state = (self.places or _Places(str(self.home.root))).find()
        flags = ("--home", _as_typed(self.places.home), *self.flags[2:]) if self.places else self.flags
        return msgspec.structs.replace(self, home=home, state=state, flags=flags)

    def command(self, *words: str) -> list[str]:
        return [sys.executable, "-P", "-m", "dshwatch", *self.flags, *words]

    def service(self) -> Autostart:
        """This home's daemon as a service of the system, whether or not it is installed."""
        return platform.current.autostart(Service(self.state.name, self.state))

    def remedy(self, error: PermissionError) -> str:
        """The command that gets back a file of the home or of our state, as after `sudo`, or nothing."""
        denied = Path(os.path.abspath(os.fsdecode(error.filename or os.sep)))
        for root in (self.home.root, self.home.sessions, self.state.parent):
            if denied.is_relative_to(root) and os.path.isdir(root):
                return files.fix_access_command(root, [str(denied)])
        return ""

    def require_known(self) -> None:
        """For commands on our own state, which outlives the home."""
        if not any(
            files.exists(self.state / name) for name in ("jobs.db", "backups", "quarantine", "mirror")
        ):
            self.require_home()

    def require_home(self) -> None:
        """A mistyped home must never look like a clean one."""
        home = self.home
        if files.is_folder(home.sessions):
            return
        if not self.home_was_named and not files.is_folder(home.root):
            error = UsageError(
                f"found no DeepSeek Harness sessions, in {home.root} or in a desktop app's folder"
            )
            error.add_note("If they are elsewhere, name the harness's home with --home or $DSH_HOME.")
            error.add_note("To see what dshwatch does, on made-up sessions, run:")
            error.add_note("  dshwatch demo")
            raise error
        if not files.is_folder(home.root):
            raise UsageError(f"{home.root} is not a folder; name the harness's home with --home or $DSH_HOME")
        if home.sessions != (usual := home.root / "sessions"):
            by_user = self.places and self.places.sessions
            who = "--sessions or dshwatch's config" if by_user else "the harness's config or a link"
            error = UsageError(f"{home.sessions} is not a folder, but {who} puts the sessions there")
            if any(usual.glob("*/*")):
                error.add_note(f"There are sessions in {usual}. To check those, name it with --sessions.")
            raise error
        if not any(files.exists(path) for path in (home.storages, home.root / "profiles")):
            raise UsageError(f"{home.root} is not a harness home: it has no sessions folder")


def _resolve(path: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _absolute(path: str) -> str:
    return str(Path(os.path.expanduser(path)).absolute())


def _as_typed(path: str) -> str:
    """Where locks go by name, the way that the user spells a path may be the harness's way too."""
    return (
        os.path.abspath(os.path.expanduser(path)) if platform.current.locks_by_name else str(_resolve(path))
    )


def _found_home(config_file: Path) -> str:
    homes = find_homes(folders.state())
    if len(homes) > 1:
        error = UsageError(f"found {len(homes)} harness homes. Name one, or set `home` in {config_file}")
        for home in homes:
            error.add_note("  " + shell.join(["dshwatch", "--home", home, "scan"]))
        raise error
    return homes[0] if homes else _DEFAULT_HOME


def load_settings(
    *,
    config_file: str | None = None,
    home: str | None = None,
    sessions: str | None = None,
    store: str | None = None,
    dsh: str | None = None,
    no_validator: bool = False,
    find_home: bool = True,
) -> Settings:
    """Without `find_home`, as for a command that needs none, a home that is not named is ~/.dsh."""
    atexit.register(platform.current.give_back, folders.state())  # on macOS, sudo keeps $HOME
    path = Path(config_file).expanduser() if config_file else folders.config_file()
    config = read_config(path, required=bool(config_file))
    validator = ValidatorConfig(config.validator.enabled and not no_validator, dsh or config.validator.dsh)
    named = home or os.environ.get("DSH_HOME", "").strip() or config.home
    typed = named or (_found_home(path) if find_home else _DEFAULT_HOME)
    places = _Places(
        _absolute(typed),
        *(one and _absolute(one) for one in (sessions or config.sessions, store or config.store)),
    )
    flags = ["--home", _as_typed(typed)]
    for flag, value in (("--config", config_file), ("--sessions", sessions), ("--store", store)):
        flags += [flag, _as_typed(value)] if value else []
    if dsh:  # a service runs in another folder
        flags += ["--dsh", _absolute(dsh) if os.path.dirname(dsh) else dsh]
    flags += ["--no-validator"] if no_validator else []
    config = msgspec.structs.replace(config, validator=validator)
    return Settings(config, *places.find(), tuple(flags), path, bool(named), places)
