"""Tells which agent presets no longer exist, where the home or the installed harness shows that."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from dshwatch.formats.traits import TRAITS
from dshwatch.harness.releases import find_program, release_order
from dshwatch.home.profiles import SHIPPED_PRESETS, Profile, config_of, read_profile, read_profiles
from dshwatch.problems.findings import Outcome
lazy from dshwatch.scan.scanner import Scanner

_RENAMED = {"code": "ptc"}
_FIRST_KNOWN, _LAST_KNOWN = release_order("0.1.2-alpha.1"), release_order("0.2.1-rc.2")
"""The releases that ship exactly `SHIPPED_PRESETS`. The last no longer reads presets from folders."""


def _names_in(folder: Path) -> set[str]:
    try:
        return {name.removesuffix(".patch.yml") for name in os.listdir(folder)}
    except OSError:
        return set()


def _declared(profiles: list[Profile], enabled: bool) -> list[object]:
    return [config_of(row).get("id") for one in profiles for row in one.plugins("agent-preset", enabled)]


class Presets:
    """Those that the web and desktop apps offer. The other profiles do not mind a session's preset."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner, root = scanner, scanner.home.root
        profiles = read_profiles(root)
        self._hosts = [one for one in profiles if one.plugins("agent-presets") or one.unfamiliar]
        self._hosts = self._hosts or [read_profile(root, "web")]
        self.declared = _declared(self._hosts, enabled=True)
        self._in_folders = _names_in(root / ".agent-presets")

    @functools.cached_property
    def _release(self) -> tuple[int, ...]:
        return release_order(self._scanner.harness.version or "")

    @functools.cached_property
    def _shipped(self) -> set[str] | None:
        """None if it cannot be told which presets come with the harness."""
        if not self._release:
            return set(SHIPPED_PRESETS) if any(one.has_manifest for one in self._hosts) else None
        if _FIRST_KNOWN <= self._release <= _LAST_KNOWN:
            return set(SHIPPED_PRESETS)
        for package in Path(os.path.realpath(find_program(self._scanner.settings) or "")).parents[:2]:
            for scope in (package / "node_modules/@deepseek-ai", package.parent):
                if names := _names_in(scope / "dsh-web-app/presets"):
                    return names
        return None

    @functools.cached_property
    def _all_known(self) -> bool:
        return all(type(name) is str for name in self.declared) and not any(
            one.unread
            or one.unfamiliar
            or any(config_of(row).get("roots") for row in one.plugins("agent-presets"))
            for one in self._hosts
        )

    def is_missing(self, name: str) -> bool:
        if name in self.declared or not self._all_known:
            return False
        if name in self._in_folders and self._release < _LAST_KNOWN:
            return False
        return name in _declared(self._hosts, enabled=False) or (
            self._shipped is not None and name not in self._shipped
        )

    def _is_renamed_on_opening(self, outcome: Outcome) -> bool:
        """The migration of an old log renames a retired preset, and before that, its release still had it."""
        traits = TRAITS.get(outcome.format)
        if outcome.preset not in _RENAMED or not traits or not traits.old_preset_names:
            return False
        return self._release[:3] != _FIRST_KNOWN[:3]

    def replacement(self, outcome: Outcome) -> str | None:
        """A preset to suggest, if the session's own is missing."""
        name = outcome.preset
        if not name or outcome.newer or not self.is_missing(name) or self._is_renamed_on_opening(outcome):
            return None
        return _RENAMED.get(name) or str(next(iter(self.declared), SHIPPED_PRESETS[0]))


def missing_presets(scanner: Scanner, outcomes: Iterable[Outcome]) -> dict[str, str]:
    """By the id of each session whose preset is gone, one that could take its place."""
    if not (with_preset := [outcome for outcome in outcomes if outcome.preset and outcome.id]):
        return {}
    presets = Presets(scanner)
    return {str(outcome.id): other for outcome in with_preset if (other := presets.replacement(outcome))}
