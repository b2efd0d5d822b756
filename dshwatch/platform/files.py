"""Durable file operations."""

import errno
import hashlib
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

Content = bytes | Path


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
    os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def temporary_for(path: Path) -> Path:
    """One per folder, and a name that the harness takes for neither a log nor a record."""
    return path.with_name(".dshwatch.tmp")


def write_temporary(
    path: Path, content: Content, mode: int = 0o600, owner: os.stat_result | None = None
) -> Path:
    """Write what is to replace `path` beside it, all the way to the disk. A rename then swaps it in whole."""
    temporary = temporary_for(path)
    temporary.unlink(missing_ok=True)
    with reading(content) as source, create_private(temporary) as file:
        file.writelines(blocks(source))
        os.chmod(temporary, mode)
        if owner and os.geteuid() == 0:
            os.chown(temporary, owner.st_uid, owner.st_gid)
        sync(file)
    return temporary


def replace(path: Path, content: Content) -> None:
    """After a crash at any point, `path` holds either its old bytes or all of the new."""
    os.replace(write_temporary(path, content), path)
    sync_folder(path.parent)


def open_regular(path: str | os.PathLike[str]) -> BinaryIO:
    """Open for reading without ever waiting on a FIFO or a device."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", os.fspath(path))
    return open(descriptor, "rb")


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """Changes whenever a file does."""

    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamp_of(path: str | Path) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None


def private_folder(path: Path) -> Path:
    """Create a folder of ours, and its missing parents, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
    return path
