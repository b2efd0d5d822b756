"""What the harness's own config says of its store: where things lie, and how logs are encoded."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from dshwatch.home.layout import Home, Listing, is_compressed, is_same_folder
from dshwatch.home.profiles import Expression, Profile, Row, config_of, read_profile, read_profiles
from dshwatch.platform import files

_LITERAL = r"""'[^'\\]*'|"[^"\\]*"|`[^`\\$]*`"""
_COMPRESSED = {"zstd": True, "none": False}


class Storage(Struct):
    """Where and how one profile stores things. None is what cannot be known."""

    profile: Profile
    sessions: Path | None
    spelling: str | None
    """Of the sessions root, with no link followed."""
    compressed: bool | None
    storages: Path | None
    attachments: Path | None
    cache_backend: str
    keeps_logs: bool
    sqlite: bool
    unclear: list[str]


class StoreSettings(Struct):
    """What the profiles that share one sessions root say together."""

    compressed: bool | None
    """None if they disagree, or a value cannot be known."""
    configured: bool
    """Whether any profile has this root. If none has, the encoding is merely that of the first profile."""
    contested: bool = False
    """A profile that the home does not have, such as `web`, would write the other encoding here."""
    sqlite: bool = False
    unclear: list[str] = field(default_factory=list)
    other_roots: dict[Path, str] = field(default_factory=dict)
    """Where other profiles keep their sessions, each with the name of one."""


def _evaluate(value: object, root: Path) -> str | None:
    """Of expressions, only a string and `dshHomePath` with strings can be known."""
    if not isinstance(value, Expression):
        return value if type(value) is str else None
    source = value.source.strip()
    if re.fullmatch(_LITERAL, source):
        return source[1:-1]
    if re.fullmatch(rf"dshHomePath\(\s*(?:(?:{_LITERAL})\s*(?:,\s*)?)*\)", source):
        segments = [found[1:-1] for found in re.findall(_LITERAL, source)]
        return os.path.normpath(os.sep.join([str(root), *segments]))
    return None


class _Reader:
    def __init__(self, root: Path, profile: Profile) -> None:
        self._root, self._profile = root, profile
        self.unclear = list(profile.unread)

    def _give_up(self, row: Row, key: str, why: str) -> None:
        self.unclear.append(f"in the profile {self._profile.name}, `{key}` of {row.get('id')} {why}")

    def text(self, row: Row, key: str, default: str | None = None) -> str | None:
        config = row.get("config")
        value = config if isinstance(config, Expression) else config_of(row).get(key)
        if isinstance(row.get("disabled"), Expression):
            self._give_up(row, "disabled", "is an expression that only the harness can work out")
        elif value in (None, "", "~", "null") and (value != "~" or key != "dshHome"):
            if default is None:
                self._give_up(row, key, "is missing: a patch replaces the whole `config`, so repeat it there")
            return default
        elif not isinstance(config, Expression) and (text := _evaluate(value, self._root)) is not None:
            return text
        else:
            self._give_up(row, key, "is an expression that only the harness can work out")
        return None

    def folder(self, row: Row, key: str, default: str | None = None) -> str | None:
        text = self.text(row, key, default)
        if text and key == "dshHome":
            text = os.path.expanduser(text)
        if text and (not files.is_absolute(text) or "\0" in text):
            self._give_up(row, key, "is not a full path on this system")
            return None
        return os.path.normpath(text) if text else None

    def compressed(self, row: Row) -> bool | None:
        name = self.text(row, "compression", "zstd")
        if name is not None and name not in _COMPRESSED:
            self._give_up(row, "compression", "is neither zstd nor none")
        return _COMPRESSED.get(name or "")


def _resolved(path: str | None) -> Path | None:
    return Path(os.path.realpath(path)) if path else None


def _storage_of(root: Path, profile: Profile) -> Storage:
    reader = _Reader(root, profile)
    logs, files, images, domain = (
        next(reversed(profile.plugins(name)), None)
        for name in ("session-persistence-jsonl", "storage-json", "attachment-local", "storage-domain")
    )
    sessions = reader.folder(logs, "root") if logs else None
    compressed = reader.compressed(logs) if logs else None
    known = logs and sessions and not profile.unread
    storages = reader.folder(files, "root") if files else None
    images_home = reader.folder(images, "dshHome", str(root)) if images else str(root)
    backends = config_of(domain or {})
    routes = backends.get("routes")
    backend = (routes if type(routes) is dict else {}).get("session_projcache") or backends.get("backend")
    return Storage(
        profile,
        _resolved(sessions),
        sessions,
        compressed if known else None,
        _resolved(storages),
        _resolved(images_home and os.path.join(images_home, "attachments")),
        _evaluate(backend or "json", root) or "a backend that an expression names",
        keeps_logs=bool(logs or profile.unread or profile.unfamiliar),
        sqlite=any("persistence" in name and "sqlite" in name for name in profile.plugin_names()),
        unclear=reader.unclear,
    )


def storages_of(root: Path, patches: Sequence[Path] = ()) -> list[Storage]:
    """One for each profile, the most likely first."""
    return [_storage_of(root, profile) for profile in read_profiles(root, patches)]


def sharing(storages: list[Storage], sessions: Path) -> list[Storage]:
    """The profiles that keep their logs in `sessions`, or may do so."""
    found = [one for one in storages if one.keeps_logs and _may_be(one.sessions, sessions)]
    if any(one.profile.has_manifest and one.sessions for one in found):  # then no need to imagine another
        return [one for one in found if not one.profile.implied]
    return found


def _may_be(configured: Path | None, path: Path) -> bool:
    return configured is None or is_same_folder(configured, path)


def store_settings(home: Home) -> StoreSettings:
    """Read afresh, because a long-lived process outlives edits of the config."""
    storages = storages_of(home.root)
    shared = sharing(storages, home.sessions)
    encodings = {one.compressed: one.profile.name for one in reversed(shared or storages[:1])}
    settings = StoreSettings(next(iter(encodings)) if len(encodings) == 1 else None, configured=bool(shared))
    settings.unclear = list(dict.fromkeys(reason for one in shared for reason in one.unclear))
    if True in encodings and False in encodings:
        settings.unclear.append(
            f"the profile {encodings[True]} compresses its logs and {encodings[False]} does not, in the same "
            "folder; only one of them can open it, so give the other its own `root`"
        )
    blank = dict.fromkeys(path for one in storages for path in one.profile.blank)
    settings.unclear += [
        f"{path} holds no list, so the harness does not start; put [] in it" for path in blank
    ]
    if settings.compressed is False:
        usual = _storage_of(home.root, read_profile(home.root, "web"))
        settings.contested = bool(usual.compressed) and _may_be(usual.sessions, home.sessions)
    settings.sqlite = any(one.sqlite for one in shared or storages) or os.path.exists(
        home.sessions / ".segments" / "sessions.sqlite"
    )
    if not settings.sqlite and not any(one.keeps_logs or not one.profile.rows for one in storages):
        settings.unclear.append("no profile keeps its sessions in log files, so these may be out of date")
    for one in storages:
        if one.sessions and not one.profile.implied and not _may_be(one.sessions, home.sessions):
            settings.other_roots.setdefault(one.sessions, one.profile.name)
    return settings


def prevailing_encoding(listing: Listing) -> bool:
    """Whether most sessions are compressed. It tells which logs are the odd ones, and converts none."""
    kinds = [set(map(is_compressed, folder.names)) for folder in listing.folders.values()]
    return kinds.count({True}) >= kinds.count({False})


def writes_compressed(home: Home, listing: Listing) -> bool:
    """The encoding for a log that joins the store: that of all the others, or else the configured one."""
    present = {is_compressed(name) for folder in listing.folders.values() for name in folder.names}
    if len(present) == 1:
        return present.pop()
    configured = store_settings(home).compressed
    return prevailing_encoding(listing) if configured is None else configured


def foreign_backend(home: Home) -> str | None:
    """The name of the projection cache's backend, if it is not JSON files."""
    for storage in storages_of(home.root):
        if storage.cache_backend != "json" and _may_be(storage.storages, home.storages):
            return storage.cache_backend
    if home.storages.is_file():
        return home.storages.name
    databases = (path for pattern in ("*.db", "*.sqlite*") for path in home.storages.glob(pattern))
    has_records = home.records.is_dir()
    return next((path.name for path in databases if not has_records or "projcache" in path.name), None)
