"""Paths as they are stored: relative to the home, so that they still hold once it has moved."""

import functools
import os
from pathlib import Path

from msgspec import Struct, structs

from dshwatch.home.layout import Home
from dshwatch.home.roots import find_roots, holds_anything
from dshwatch.settings import Settings
from dshwatch.state import former_roots, stored_path


class Roots(Struct, frozen=True, omit_defaults=True):
    """The sessions and storages roots that a job or a backup is for, as stored paths."""

    sessions: str
    storages: str
    named: bool = False
    """The user named them with a flag, so they hold even while they are missing."""


class Places:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._home = settings, settings.home
        named = bool({"--sessions", "--store"} & set(settings.flags))
        self.roots = Roots(self.stored(self._home.sessions), self.stored(self._home.storages), named)
        self._homes = {self.roots: self._home}

    @functools.cached_property
    def _former(self) -> list[Path]:
        return former_roots(self._settings.state)

    def stored(self, path: Path | str) -> str:
        return stored_path(Path(path), self._home.root)

    def _absolute(self, stored: str) -> Path:
        """Format 1 stored whole paths, which may be from before the home moved."""
        path = self._home.root / stored
        if os.path.isabs(stored) and not path.is_relative_to(self._home.root):
            for root in self._former:
                if path.is_relative_to(root):
                    return self._home.root / path.relative_to(root)
        return path

    def roots_around(self, folder: str) -> Roots:
        """For format 1, which did not store them: the roots of the session in this folder."""
        sessions = self.stored(self._absolute(folder).parent.parent)
        return structs.replace(self.roots, sessions=sessions)

    def home_of(self, roots: Roots | None) -> Home:
        """The home with these roots. One that is gone is taken to have moved to the present one."""
        if roots is None:
            return self._home
        if roots not in self._homes:
            present = (self._home.sessions, self._home.storages)
            then = [Path(os.path.realpath(self._absolute(one))) for one in (roots.sessions, roots.storages)]
            fixed = roots.named and not self.roots.named
            now = tuple(
                old if fixed or holds_anything(old) else new for old, new in zip(then, present, strict=True)
            )
            self._homes[roots] = self._home if now == present else find_roots(self._home.root, *now)
        return self._homes[roots]

    def settings_for(self, roots: Roots | None) -> Settings:
        home = self.home_of(roots)
        if home is self._home:
            return self._settings
        flags = (*self._settings.flags, "--sessions", str(home.sessions), "--store", str(home.storages))
        return structs.replace(self._settings, home=home, flags=flags)

    def path(self, stored: str, roots: Roots | None = None) -> str:
        """Where a stored path is today."""
        home = self.home_of(roots)
        for then, now in ((roots.sessions, home.sessions), (roots.storages, home.storages)) if roots else ():
            if stored.startswith(f"{then}/"):
                return f"{now}{stored[len(then) :].replace('/', os.sep)}"
        path = self._absolute(stored)
        if roots and os.path.isabs(stored) and (relative := self.stored(path)) != stored:
            return self.path(relative, roots)
        return str(path)
