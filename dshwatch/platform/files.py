"""Durable file operations."""

import contextlib
import errno
import hashlib
import io
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO
lazy import shutil

from msgspec import Struct

from dshwatch import platform

Content = bytes | Path
ANCHOR_BYTES = 64
"""The mirror stores checksums of so many bytes."""
_READ_AHEAD = 4096
"""Most reads are either large, or of a few bytes at some offset. The default is 128 KiB."""
_INODE_RANGE = 2**63 - 25
"""A prime. ReFS has file ids of 128 bits, which neither SQLite nor MessagePack stores."""


def reading(content: Content) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else open_regular(content)


def blocks(file: BinaryIO, limit: int | None = None) -> Iterator[bytes]:
    while block := file.read(1 << 20 if limit is None else min(limit, 1 << 20)):
        limit = None if limit is None else limit - len(block)
        yield block


def fingerprint(file: BinaryIO, limit: int | None = None) -> tuple[str, int]:
    """The SHA-256 and size of a file, or of its first `limit` bytes."""
    digest, size = hashlib.sha256(), 0
    for block in blocks(file, limit):
        digest.update(block)
        size += len(block)
    return digest.hexdigest(), size


def anchor_of(file: BinaryIO, size: int) -> int:
    """The checksum of the last bytes before `size`. While it holds, the file has most likely only grown."""
    file.seek(max(0, size - ANCHOR_BYTES))
    return zlib.crc32(file.read(min(size, ANCHOR_BYTES)))


def hash_of(path: Path, limit: int | None = None) -> str | None:
    """None if there is no such file."""
    try:
        with open_regular(path) as file:
            return fingerprint(file, limit)[0]
    except FileNotFoundError:
        return None


def create_private(path: Path) -> BinaryIO:
    return open(
        os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o600), "wb"
    )


def sync(file: BinaryIO) -> None:
    file.flush()
    platform.current.flush(file.fileno())


def sync_folder(path: Path) -> None:
    platform.current.flush_folder(path)


def swap(temporary: Path, path: Path) -> None:
    """Rename a file or folder in one step, over any file there. A scanner's brief hold is waited out."""
    platform.current.swap(temporary, path)


def remove(path: Path) -> None:
    """Remove a file, if it is there. A scanner's brief hold is waited out."""
    with contextlib.suppress(FileNotFoundError):
        platform.current.remove(path)


def remove_folder(path: Path) -> None:
    """Remove an empty folder. A scanner's brief hold is waited out."""
    platform.current.remove_folder(path)


def remove_tree(path: Path, ignore_errors: bool = False) -> None:
    """Remove a folder of ours with all that is in it, if it is there. No link is followed."""
    shutil.rmtree(path, ignore_errors=True)
    # What is left is read-only or held, on Windows, or else gives its error now.
    with contextlib.suppress(OSError if ignore_errors else FileNotFoundError):
        if path.is_symlink():
            remove(path)
            return
        with os.scandir(path) as listing:
            entries = list(listing)
        for entry in entries:
            (remove_tree if entry.is_dir() and not is_link(entry) else remove)(Path(entry.path))
        remove_folder(path)


def _mode_of(path: Path) -> int:
    try:
        return os.stat(path).st_mode
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL):
            raise
        return 0


def exists(path: Path) -> bool:
    """Raises where it may not or cannot look. `Path.exists` and its kin say no, as if nothing were there."""
    return bool(_mode_of(path))


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode_of(path))


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode_of(path))


def is_absolute(path: str) -> bool:
    """As the harness sees it. To Node on Windows `/project` is absolute, and to `os.path.isabs` it is not."""
    return path.startswith(("/", os.sep)) or os.path.isabs(path)


def is_link(entry: os.DirEntry[str]) -> bool:
    """Whether the harness takes it for a symlink, as it does a junction on Windows."""
    return platform.current.is_link(entry)


def give_to_owner(path: Path) -> None:
    """What root creates in a user's home must stay that user's."""
    platform.current.copy_owner(path, path.parent.stat())


def nearest_folder(path: Path) -> Path:
    """`path`, or the first folder above it that exists. On Windows even the drive may be gone."""
    return path if os.path.isdir(path) else next(filter(os.path.isdir, path.absolute().parents), path)


def free_bytes(path: Path) -> int:
    """On the disk that holds `path`, or would."""
    return shutil.disk_usage(nearest_folder(path)).free


def can_access(path: str | Path, write: bool = False, folder: bool | None = None) -> bool:
    """Whether this user may read a file or list a folder, and with `write` also change it.

    Saying whether it is a `folder` saves a system call.
    """
    folder = os.path.isdir(path) if folder is None else folder
    return platform.current.can_access(os.fspath(path), write, folder)


def fix_access_command(path: str | Path, denied: Sequence[str] = ()) -> str:
    """What to type to get back a file or folder with all that is in it, of which `denied` was refused."""
    return platform.current.fix_access_command(os.fspath(path), denied or [os.fspath(path)])


def same_name(one: str, other: str) -> bool:
    """Whether two paths are equal, or differ only in case on a file system that ignores it."""
    if one == other or one.casefold() != other.casefold():
        return one == other
    try:
        return os.path.samestat(os.lstat(one), os.lstat(other))
    except OSError:
        return False


def temporary_for(path: Path) -> Path:
    """One per folder, and a name that the harness takes for neither a log nor a record."""
    return path.with_name(".dshwatch.tmp")


def write_temporary(
    path: Path, content: Content, mode: int = 0o600, owner: os.stat_result | None = None
) -> Path:
    """Write what is to replace `path` beside it, all the way to the disk. A rename then swaps it in whole."""
    temporary = temporary_for(path)
    remove(temporary)
    with reading(content) as source, create_private(temporary) as file:
        file.writelines(blocks(source))
        os.chmod(temporary, mode)
        if owner:
            platform.current.copy_owner(temporary, owner)
        sync(file)
    return temporary


def replace(path: Path, content: Content) -> None:
    """After a crash at any point, `path` holds either its old bytes or all of the new."""
    swap(write_temporary(path, content), path)
    sync_folder(path.parent)


def open_regular(path: str | os.PathLike[str]) -> BinaryIO:
    """Open for reading, without waiting on a FIFO or keeping others from writing or deleting the file."""
    descriptor = platform.current.open_to_read(os.fspath(path))
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", os.fspath(path))
    return open(descriptor, "rb", _READ_AHEAD)


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """Changes whenever a file does."""

    inode: int
    size: int
    modified: int
    changed: int
    """0 on Windows, where stat's `ctime` is the time of creation."""

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        """Not for the stat of a `DirEntry`, which on Windows lacks the inode and may be out of date."""
        if platform.current.has_change_time:
            return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return cls(status.st_ino % _INODE_RANGE, status.st_size, status.st_mtime_ns, 0)


def stamp_of(path: str | Path) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None


def private_folder(path: Path) -> Path:
    """Create a folder of ours, and its missing parents, for this user alone."""
    if not path.is_dir():
        if path.parent != path:  # a drive that is not there
            private_folder(path.parent)
        try:
            platform.current.make_private_folder(path)
        except FileExistsError:
            if not path.is_dir():
                raise
    return path


def home_folder(path: Path) -> None:
    """Create a folder in the harness's home, and its missing parents, as the harness's user would."""
    if not path.is_dir():
        if path.parent != path:
            home_folder(path.parent)
        path.mkdir(platform.current.home_folder_mode)
        give_to_owner(path)
        sync_folder(path.parent)
