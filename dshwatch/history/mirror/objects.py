"""The mirror's whole files: attachments and workspace.json. Each has its checksum in its name."""

import contextlib
import hashlib
import os
from pathlib import Path

from dshwatch.home.layout import Home
from dshwatch.platform import files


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
        return self._mirror / f"workspace.{hashlib.sha256(data).hexdigest()[:16]}.json"

    def _workspace_paths(self) -> list[Path]:
        return list(self._mirror.glob("workspace.*.json"))

    def workspaces(self) -> bytes | None:
        for path in self._workspace_paths():
            with contextlib.suppress(OSError), files.open_regular(path) as file:
                if self._workspace_path(data := file.read()) == path:
                    return data
        return None

    def set_workspaces(self, data: bytes) -> None:
        if self.workspaces() != data:
            files.private_folder(self._mirror)
            files.replace(self._workspace_path(data), data)
        for path in set(self._workspace_paths()) - {self._workspace_path(data)}:
            files.remove(path)
