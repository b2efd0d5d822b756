"""The harness's profiles, and the plugin rows that each one's config layers add up to.

Later layers patch earlier ones: the bundles that the profile's package.json names, the profile's own
cordis.patch.yml, then the home's. Last come the files that `--patch` names, which only a running
harness shows.
"""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
lazy import copy

from msgspec import Struct, field
lazy import yaml

from dshwatch.home.documents import read_document
from dshwatch.platform.files import open_regular

PATCH_NAME = "cordis.patch.yml"
MANIFEST_NAME = "package.json"
MAX_CONFIG = 1 << 20
VENDOR = "@deepseek-ai/dsh-"
SHIPPED_PRESETS = ("standard", "ptc", "minimal", "cordis")
Row = dict[str, Any]


class Expression(Struct, frozen=True):
    """A `!!js` value, which only the harness can evaluate."""

    source: str


def _row(row_id: str, plugin: str, **config: object) -> Row:
    return {"id": row_id, "name": VENDOR + plugin, "config": config}


_SESSIONS, _STORAGES = Expression("dshHomePath('sessions')"), Expression("dshHomePath('storages')")
_BUNDLE_ROWS: dict[str, list[Row]] = {
    "base": [
        _row("session-persistence-jsonl", "session-persistence-jsonl", root=_SESSIONS),
        _row("attachment-local", "attachment-local"),
        _row("storage-json", "storage-json", root=_STORAGES),
        _row("storage-domain", "storage-domain", backend="json"),
    ],
    "sdk-minimal": [
        _row("sessions", "session-persistence-jsonl", root=_SESSIONS, compression="none"),
        _row("attachment-local", "attachment-local"),
    ],
    "web-app": [
        _row("agent-presets", "agent-presets"),
        *(_row(f"preset-{one}", "agent-preset", id=one) for one in SHIPPED_PRESETS),
    ],
    "acp-app": [],
    "sdk-app": [],
    "headless": [],
}
"""Of the bundles that come with the harness, and so lie outside the home, the rows that concern us."""
SHIPPED_PROFILES = {
    "desktop": ("base", "web-app"),
    "web": ("base", "web-app"),
    "headless": ("base", "headless"),
    "acp": ("base", "acp-app"),
    "sdk": ("base", "sdk-app"),
    "sdk-minimal": ("sdk-minimal",),
}
"""With their bundles, and with those first in which people usually keep their conversations."""
_OUR_SUBJECTS = (b"session", b"storage", b"attachment", b"preset")


class Profile(Struct):
    name: str
    rows: list[Row] = field(default_factory=list)
    has_manifest: bool = False
    implied: bool = False
    """The home does not have it yet."""
    unread: list[str] = field(default_factory=list)
    """Why its rows may not be the real ones."""
    blank: list[Path] = field(default_factory=list)
    """Patch files without even an empty list, which the harness refuses."""
    unfamiliar: bool = False
    """It has a bundle of the harness's makers that we do not know."""

    def plugins(self, name: str, enabled: bool = True) -> list[Row]:
        """The rows of one of the harness's own plugins. One that an expression may disable is enabled."""
        return [row for row, on in _flatten(self.rows) if on == enabled and row.get("name") == VENDOR + name]

    def plugin_names(self) -> list[str]:
        return [str(row.get("name")) for row, enabled in _flatten(self.rows) if enabled]


def config_of(row: Row) -> Row:
    config = row.get("config")
    return config if type(config) is dict else {}


def _flatten(rows: list[Any]) -> list[tuple[Row, bool]]:
    """Each row, those inside groups too, with whether it is enabled."""
    found, seen = [], set()
    pending = [(row, True) for row in rows]
    for row, enabled in pending:
        if type(row) is dict and id(row) not in seen:  # YAML aliases can repeat a row without end
            seen.add(id(row))
            enabled = enabled and row.get("disabled") not in ("true", "True", "TRUE")
            found.append((row, enabled))
            if row.get("group") and type(row.get("config")) is list:
                pending += [(member, enabled) for member in row["config"]]
    return found


def read_config_file(path: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        with open_regular(path) as file:
            data = file.read(MAX_CONFIG + 1)
    except FileNotFoundError, NotADirectoryError:
        return None
    if len(data) > MAX_CONFIG:
        raise ValueError("it is larger than 1 MiB")
    return data


def _bare(data: bytes) -> bytes:
    return re.sub(rb"#[^\r\n]*|\s", b"", data)


@functools.lru_cache(maxsize=32)
def _parse(data: bytes) -> list[Row]:
    if _bare(data) in (b"", b"[]"):  # as the harness creates it, which spares importing yaml
        return []

    class Loader(yaml.BaseLoader):
        """Every scalar is text, because the harness does not read `no` or a date as YAML 1.1 would."""

    Loader.add_constructor("tag:yaml.org,2002:js", lambda _, node: Expression(str(node.value)))
    try:
        patches = yaml.load(data, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("it is not YAML" + (f", near line {mark.line + 1}" if mark else "")) from error
    if type(patches) is not list or any(type(patch) is not dict for patch in patches):
        raise ValueError("it is not a list of patches")
    return patches


class _Composer:
    """Applies patches as the harness's loader does: a member that a patch names is replaced whole."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._by_id: dict[str, Row] = {}

    def _insert(self, rows: list[Any], into: list[Row]) -> None:
        into += (rows := copy.deepcopy(rows))
        self._by_id |= {row["id"]: row for row, _ in _flatten(rows) if type(row.get("id")) is str}

    def _apply(self, patch: Row) -> None:
        target = self._by_id.get(str(patch.get("id", "")))
        if type(patch.get("insert")) is list:
            if "id" not in patch:
                self._insert(patch["insert"], self._profile.rows)
            elif target and target.get("group"):
                target["config"] = list(target["config"]) if type(target.get("config")) is list else []
                self._insert(patch["insert"], target["config"])
        elif target and patch.get("name") in (None, "", target.get("name")):
            target |= {key: value for key, value in patch.items() if key != "name"}

    def apply_file(self, path: Path, of_bundle: bool = False) -> None:
        try:
            if (data := read_config_file(path)) is None:
                return
            if not of_bundle and not _bare(data):
                self._profile.blank.append(path)
            if not of_bundle or any(word in data for word in _OUR_SUBJECTS):
                for patch in _parse(data):
                    self._apply(patch)
        except (OSError, ValueError, RecursionError) as error:
            self._profile.unread.append(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}")

    def apply_bundle(self, name: str, folder: Path) -> None:
        if name.startswith(VENDOR):
            if (rows := _BUNDLE_ROWS.get(name.removeprefix(VENDOR))) is not None:
                self._profile.rows += (rows := [dict(row) for row in rows])
                self._by_id |= {row["id"]: row for row in rows}
            else:
                self._profile.unfamiliar |= not name.startswith(VENDOR + "experimental-")
            return
        for package in (folder / "node_modules" / name, folder.parent / "node_modules" / name):
            if declared := _manifest_member(package, "bundle", "patch"):
                for file in declared if type(declared) is list else [declared]:
                    self.apply_file(package / str(file), of_bundle=True)
                return
        self._profile.unread.append(f"the bundle {name} of the profile {folder.name} is not in the home")


def _manifest_member(folder: Path, section: str, member: str) -> Any:
    """`dsh.<section>.<member>` of the folder's package.json, or None."""
    try:
        document = read_document(read_config_file(folder / MANIFEST_NAME) or b"{}")
        return document and document.value["dsh"][section][member]
    except OSError, ValueError, LookupError, TypeError:
        return None


def read_profile(root: Path, name: str, patches: Sequence[Path] = ()) -> Profile:
    """One that has no usable list of bundles gets those with which the harness would create it."""
    folder, profile = root / "profiles" / name, Profile(name)
    bundles = _manifest_member(folder, "profile", "bundles")
    profile.has_manifest = type(bundles) is list
    if not profile.has_manifest:
        bundles = [VENDOR + bundle for bundle in SHIPPED_PROFILES.get(name, ("base",))]
    composer = _Composer(profile)
    for bundle in bundles:
        composer.apply_bundle(str(bundle), folder)
    for path in (folder / PATCH_NAME, root / PATCH_NAME, *patches):
        composer.apply_file(path)
    return profile


def _is_there(path: Path) -> bool:
    """Also if it lies in a folder that this user may not look into."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def profile_names(root: Path) -> list[str]:
    """The shipped profiles come first."""
    try:
        names = os.listdir(root / "profiles")
    except OSError:
        return []
    found = {
        name
        for name in names
        if name != "node_modules"
        and any(_is_there(root / "profiles" / name / file) for file in (MANIFEST_NAME, PATCH_NAME))
    }
    return [name for name in SHIPPED_PROFILES if name in found] + sorted(found - SHIPPED_PROFILES.keys())


def read_profiles(root: Path, patches: Sequence[Path] = ()) -> list[Profile]:
    """If the home has no shipped profile yet, the one that `dsh web` would create comes first."""
    names = profile_names(root)
    profiles = [read_profile(root, name, patches) for name in names]
    if not SHIPPED_PROFILES.keys() & set(names):
        profiles.insert(0, read_profile(root, "web", patches))
        profiles[0].implied = True
    return profiles
