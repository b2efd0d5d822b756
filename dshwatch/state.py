"""Where dshwatch keeps what it knows of one home, also once that home has moved.

Nothing in the home says whose it is. Its state folder does, with the beginnings of a few logs to know it by.
"""

import contextlib
import hashlib
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.home.layout import generation
from dshwatch.platform import files

_OWNER = "home.json"
_SAMPLES, _SAMPLE_BYTES = 8, 4096
_SAMPLE_AGAIN_SECONDS = 86400


class _Sample(Struct, array_like=True):
    path: str
    """Relative to the home, if it lies in it."""
    size: int
    sha256: str
    """Of its first `size` bytes, which an append leaves as they are."""

    def is_in(self, root: Path) -> bool:
        try:
            return files.hash_of(root / self.path, self.size) == self.sha256
        except OSError:
            return False


class _Owner(Struct):
    root: str
    identity: list[int] = field(default_factory=list)
    """The device and inode of the home's folder, which a rename keeps."""
    former: list[str] = field(default_factory=list)
    samples: list[_Sample] = field(default_factory=list)
    version: int = 1


class _OldFile(Struct):
    path: str
    sha256: str | None = None
    size: int = 0
    after: str | None = None
    after_size: int = 0


class _OldManifest(Struct):
    files: list[_OldFile]


def _name(root: Path) -> str:
    label = re.sub(r"[^A-Za-z0-9]+", "-", root.name).strip("-")[:24] or "home"
    return f"{label}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"


def stored_path(path: Path, root: Path) -> str:
    """Relative to the home if it lies in it, and with `/` on every system."""
    text, prefix = str(path), os.path.join(root, "")
    return (text[len(prefix) :] if text.startswith(prefix) else text).replace(os.sep, "/")


def _identity(root: Path) -> list[int]:
    try:
        status = root.stat()
    except OSError:
        return []
    return [status.st_dev, status.st_ino]


def _owner(folder: Path) -> _Owner | None:
    try:
        with files.open_regular(folder / _OWNER) as file:
            return jsontext.load_as(file.read(), _Owner)
    except OSError, ValueError:
        return None


def _owner_by_backups(folder: Path) -> _Owner | None:
    """For a folder without `home.json`. Manifests of format 1 hold whole paths, which name the home."""
    owner = None
    for manifest in sorted(folder.glob("*/[0-9]*/manifest.json"), reverse=True)[:_SAMPLES]:
        with contextlib.suppress(OSError, ValueError):
            for one in jsontext.load_as(manifest.read_bytes(), _OldManifest).files[:_SAMPLES]:
                root = next((up for up in Path(one.path).parents if _name(up) == folder.name), None)
                digest, size = (one.after, one.after_size) if one.after else (one.sha256, one.size)
                if root and digest and size:
                    owner = owner or _Owner(str(root))
                    owner.samples.append(_Sample(stored_path(Path(one.path), root), size, digest))
    return owner


def _sample(root: Path, sessions: Path) -> Iterator[_Sample]:
    for folder, _, names in os.walk(sessions):
        for name in [name for name in names if generation(name) >= 0][:1]:
            with contextlib.suppress(OSError), files.open_regular(path := Path(folder, name)) as file:
                digest, size = files.fingerprint(file, _SAMPLE_BYTES)
                if size:
                    yield _Sample(stored_path(path, root), size, digest)


def _record(folder: Path, owner: _Owner, root: Path, sessions: Path) -> None:
    """A home that is gone, or emptied, is remembered as it was."""
    if owner.root != str(root):
        owner.former, owner.root = [owner.root, *(one for one in owner.former if one != str(root))], str(root)
    if samples := list(itertools.islice(_sample(root, sessions), _SAMPLES)):
        owner.samples, owner.identity = samples, _identity(root)
    elif not owner.samples and not os.path.isdir(sessions):
        return  # it may be no home at all
    with contextlib.suppress(OSError):  # a state folder that cannot be written can still be read
        for abandoned in files.private_folder(folder).glob(f"{_OWNER}.*"):
            files.remove(abandoned)
        with files.create_private(temporary := folder / f"{_OWNER}.{os.getpid()}") as file:
            file.write(jsontext.dumps(owner))
        files.swap(temporary, folder / _OWNER)


def remember_home(state: Path, root: Path, sessions: Path) -> None:
    """Note anew what the home looks like: after jobs have changed its logs, and now and then in a daemon."""
    if (owner := _owner(state) or _Owner(str(root))).root == str(root):
        _record(state, owner, root, sessions)


def former_roots(state: Path) -> list[Path]:
    owner = _owner(state)
    return [Path(one) for one in owner.former] if owner else []


def _has_moved_to(root: Path, owner: _Owner) -> bool:
    """A copy is told from a move by its original, which is still there."""
    if os.path.realpath(owner.root) == str(root):
        return True
    inside = [one for one in owner.samples if not os.path.isabs(one.path)]
    found = sum(one.is_in(root) for one in inside)
    if owner.identity == _identity(root):  # a new folder can get the inode of a deleted one
        return found > 0 or (not inside and not os.path.exists(owner.root))
    return found > 0 and 2 * found >= len(inside) and not any(Path(owner.root).glob("*"))


def _is_out_of_date(folder: Path, owner: _Owner, root: Path) -> bool:
    stamp = files.stamp_of(folder / _OWNER)
    return (
        stamp is None
        or abs(time.time() - stamp.modified / 1e9) > _SAMPLE_AGAIN_SECONDS
        or not any(one.is_in(root) for one in owner.samples[:2])
        or owner.identity != _identity(root)
    )


def _find(parent: Path, root: Path) -> tuple[Path, _Owner | None]:
    usual = parent / _name(root)
    owner = _owner(usual)
    if owner.root == str(root) if owner else os.path.isdir(usual):
        return usual, owner
    folders = sorted(parent.glob("*")) if os.access(parent, os.R_OK) else []
    owners = {folder: known for folder in folders if (known := _owner(folder) or _owner_by_backups(folder))}
    for folder, known in owners.items():
        if known.root == str(root):
            return folder, known
    for folder, known in owners.items():
        if _has_moved_to(root, known) if os.path.isdir(root) else str(root) in known.former:
            return folder, known
    names = (usual.with_name(f"{usual.name}-{number}") for number in itertools.count(2))
    return next(one for one in itertools.chain([usual], names) if one not in owners), None


def state_folder(parent: Path, root: Path, sessions: Path) -> Path:
    """The private folder, in `parent`, of the home at the resolved path `root`.

    It keeps its name when the home moves, so that a daemon that has it open is not disturbed.
    """
    folder, owner = _find(parent, root)
    if os.path.isdir(root) and (not owner or owner.root != str(root) or _is_out_of_date(folder, owner, root)):
        _record(folder, owner or _Owner(str(root)), root, sessions)
    return folder
