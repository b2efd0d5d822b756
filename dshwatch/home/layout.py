"""Where the harness keeps things, and what one walk of its sessions folder finds."""

import functools
import os
import re
from pathlib import Path

from msgspec import Struct, field

from dshwatch.platform.base import LOCK_NAME as LOCK_NAME
from dshwatch.platform.files import is_link

_UNSAFE = re.compile(r"[^A-Za-z0-9._-]")
_HAS_RECORD = re.compile(r"[A-Za-z0-9_-]+")
_LOG_NAME = re.compile(r"session(?:\.v([1-9][0-9]{0,14}))?\.jsonl(\.zstd)?")


class Home(Struct, frozen=True, dict=True):
    root: Path
    sessions: Path
    storages: Path
    moved_attachments: Path | None = None
    attachments_known: bool = True
    """False if the harness's config does not tell where they are, so that a missing one proves nothing."""
    spellings: tuple[str, ...] = ()
    """Other ways in which the sessions root is spelt, with no link followed. Windows names locks by them."""

    @property
    def attachments(self) -> Path:
        return self.moved_attachments or self.root / "attachments"

    @functools.cached_property
    def records(self) -> Path:
        return self.storages / "session_projcache" / "sessions"

    @property
    def single_file_cache(self) -> Path:
        return self.storages / "session_projcache.json"

    @property
    def workspaces(self) -> Path:
        return self.storages / "workspace.json"

    def record(self, session_id: str) -> Path | None:
        """Where a session's cache record belongs. Some ids get none."""
        return self.records / f"{session_id}.json" if _HAS_RECORD.fullmatch(session_id) else None

    def image(self, digest: str) -> Path:
        return self.attachments / "v1" / "objects" / digest[:2] / digest

    def folder(self, cwd: str | None, session_id: str) -> str:
        """The folder in which the harness expects the log with this header."""
        return f"{self.sessions}{os.sep}{project_key(cwd)}{os.sep}{escape_id(session_id)}"


class Folder(Struct, gc=False):
    """A session's folder and the log names in it. Paths are strings: there can be thousands."""

    path: str
    names: list[str]
    lock: int = 0
    """The inode of its session.lock, or 0."""

    @property
    def id(self) -> str:
        return unescape_id(self.path.rpartition(os.sep)[2])

    @property
    def log(self) -> str:
        """The highest generation, which is the only one that the harness reads."""
        name = self.names[0] if len(self.names) == 1 else max(self.names, key=lambda n: (generation(n), n))
        return self.path + os.sep + name


class Listing(Struct):
    folders: dict[str, Folder] = field(default_factory=dict)
    flat_logs: list[str] = field(default_factory=list)
    """Logs directly in a project folder."""
    unreadable: dict[str, str] = field(default_factory=dict)
    unlisted: list[str] = field(default_factory=list)
    """Places that the harness passes over but that may hold a log: symlinks, renamed logs."""
    locks: dict[int, str] = field(default_factory=dict)


def _units(found: re.Match[str]) -> str:
    return "~" + found[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper()


def _escape(text: str) -> str:
    return _UNSAFE.sub(_units, text)


def escape_id(session_id: str) -> str:
    return "~002E" * len(session_id) if session_id in (".", "..") else _escape(session_id)


def unescape_id(name: str) -> str:
    def text(found: re.Match[str]) -> str:
        return bytes.fromhex(found[0].replace("~", "")).decode("utf-16-be", "surrogatepass")

    return re.sub(r"(?:~[0-9A-F]{4})+", text, name) if "~" in name else name


def session_of(log: str | Path) -> str:
    """The id that the folder of a log is named for."""
    return unescape_id(os.path.basename(os.path.dirname(log)))


@functools.lru_cache(maxsize=1024)
def project_key(cwd: str | None) -> str:
    if cwd is None:
        return "_no-cwd"
    readable = _escape(re.sub(r"[/\\:]+", "-", cwd)).lstrip("-") or "root"
    return f"--{readable[:251]}--"


def is_same_folder(one: str | Path, other: str | Path) -> bool:
    """Also through a symlink, or on a file system that ignores case."""
    try:
        return one == other or os.path.samefile(one, other)
    except OSError, ValueError:
        return False


def files_in(folder: str) -> list[str]:
    """Everything that moves with a session's folder."""
    found = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    return [path for path in found if os.path.basename(path) != LOCK_NAME]


def log_name(version: int, compressed: bool) -> str:
    return f"session{f'.v{version}' if version else ''}.jsonl{'.zstd' if compressed else ''}"


def generation(path: str) -> int:
    """The format version in a log's name, or -1 if it is not a log's name."""
    found = _LOG_NAME.fullmatch(os.path.basename(path))
    return int(found[1] or 0) if found else -1


def is_compressed(path: str) -> bool:
    return path.endswith(".zstd")


def _entries(path: str, listing: Listing) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(path))  # which closes it
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:
        listing.unreadable[path] = error.strerror or "cannot be read"
    return []


_is_log_name = functools.lru_cache(maxsize=64)(_LOG_NAME.fullmatch)


def read_folder(path: str, listing: Listing) -> Folder | None:
    """Bring one session folder up to date in `listing`."""
    folder = Folder(path, [])
    for entry in _entries(path, listing):
        if (name := entry.name) == LOCK_NAME:
            folder.lock = entry.inode()
            listing.locks[folder.lock] = entry.path
        elif _is_log_name(name):
            folder.names.append(name)
        elif ".jsonl" in name:
            listing.unlisted.append(entry.path)
    if not folder.names:
        listing.folders.pop(path, None)
        return None
    listing.folders[path] = folder
    return folder


def walk(sessions: Path) -> Listing:
    """List the store as the harness does, which follows no symlink below the root."""
    listing = Listing()
    for project in _entries(str(sessions), listing):
        if is_link(project):
            listing.unlisted.append(project.path)
            continue
        for entry in _entries(project.path, listing):
            if is_link(entry):
                listing.unlisted.append(entry.path)
            elif entry.is_dir():
                read_folder(entry.path, listing)
            elif entry.is_file() and entry.name.endswith((".jsonl", ".jsonl.zstd")):
                listing.flat_logs.append(entry.path)
    return listing
