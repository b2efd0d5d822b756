"""The mirror's whole files: attachments and workspace.json. Each has its checksum in its name."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dshwatch.home.layout import Home
from dshwatch.platform import files

_LAST, _EARLIER = "workspace.*.json", "workspace-until.*.json"


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def attachment_root(home: Home) -> Path:
    """The folder that holds `objects`, `file-objects` and `files`."""
    return home.image("00").parents[2]


def places_in(home: Home, digest: str) -> list[str]:
    """Where the home has this attachment: as an image, as a file, and under each name of that file."""
    root, shard = attachment_root(home), f"{digest[:2]}/{digest}"
    places = [f"objects/{shard}", f"file-objects/{shard}"]
    with contextlib.suppress(OSError):
        places += [f"files/{shard}/{name}" for name in sorted(os.listdir(root / "files" / shard))]
    return [place for place in places if os.path.isfile(root / place)]


class Objects:
    def __init__(self, mirror: Path) -> None:
        self._mirror, self.folder = mirror, mirror / "attachments"

    def attachment(self, digest: str) -> Path | None:
        with contextlib.suppress(OSError):
            if files.hash_of(path := self.folder / digest) == digest:
                return path
        return None

    def add_attachment(self, digest: str, source: Path) -> bool:
        """False if `source` is not what its digest says."""
        path = files.private_folder(self.folder) / digest
        temporary = files.write_temporary(path, source)
        if files.hash_of(temporary) != digest:
            files.remove(temporary)
            return False
        files.swap(temporary, path)
        return True

    def _workspace_path(self, data: bytes) -> Path:
        return self._mirror / f"workspace.{_checksum(data)}.json"

    def _intact(self, paths: Iterable[Path]) -> Iterator[bytes]:
        for path in paths:
            with contextlib.suppress(OSError), files.open_regular(path) as file:
                if path.name.endswith(f".{_checksum(data := file.read())}.json"):
                    yield data

    def workspaces(self) -> bytes | None:
        return next(self._intact(self._mirror.glob(_LAST)), None)

    def earlier_workspaces(self) -> Iterator[bytes]:
        """Newest first."""
        return self._intact(sorted(self._mirror.glob(_EARLIER), reverse=True))

    def set_workspaces(self, data: bytes, lists_more: Callable[[bytes, bytes], bool]) -> None:
        """The last one becomes an earlier one if it `lists_more` sessions, which may yet be restored."""
        if (last := self.workspaces()) != data:
            files.private_folder(self._mirror)
            if last and lists_more(last, data):
                files.replace(self._mirror / f"workspace-until.{time.time_ns()}.{_checksum(last)}.json", last)
            files.replace(self._workspace_path(data), data)
        for path in set(self._mirror.glob(_LAST)) - {self._workspace_path(data)}:
            files.remove(path)

    def expire_workspaces(self, before: float) -> None:
        for path in self._mirror.glob(_EARLIER):
            if (stamp := files.stamp_of(path)) and stamp.modified / 1e9 <= before:
                files.remove(path)
