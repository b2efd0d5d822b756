"""Takes one session out of every backup, also out of those that hold many."""

import contextlib
import hashlib
import os
from pathlib import Path

from msgspec import structs
lazy import zstandard

from dshwatch import jsontext
from dshwatch.errors import RefusedError
from dshwatch.history.backups import Backups
from dshwatch.history.manifest import NAME, Backup, Saved
from dshwatch.history.timeline import timeline
from dshwatch.logs.compare import header_of
from dshwatch.platform import files
from dshwatch.settings import Settings

ACTION = "forget"


def is_record(path: Path) -> bool:
    """Of the projection cache, in whichever storages root."""
    return path.parts[-3:-1] == ("session_projcache", "sessions")


def _without(value: dict[str, object], session_id: str) -> dict[str, object]:
    """A table of the cache that older harnesses keep in one file, which has a member for each session."""
    return {name: member for name, member in value.items() if name != session_id}


class Erasure:
    def __init__(self, settings: Settings, session_id: str, attachments: set[str], scratch: Path) -> None:
        """`attachments` are the digests of those that the session uses."""
        self._settings, self._session, self._scratch = settings, session_id, scratch
        self._attachments, self._backups = attachments, Backups(settings)
        self.touched: set[str] = set()
        """The backups that held something of the session."""

    def _has_its_header(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            return ".jsonl" in path.name and header_of(str(path)).get("id") == self._session
        return False

    def _is_its(self, backup: Backup, saved: Saved) -> bool:
        path = Path(saved.path)
        if ".jsonl" in path.name:
            stored = self._backups.folder(backup) / saved.stored
            return saved.folder_id == self._session or (bool(saved.sha256) and self._has_its_header(stored))
        return path.name in self._attachments or (is_record(path) and path.stem == self._session)

    def _without_its_part(self, backup: Backup, saved: Saved) -> Saved | None:
        """None if the session's part cannot be told from the rest, which then goes too."""
        if not saved.sha256 or os.path.basename(saved.path) != self._settings.home.single_file_cache.name:
            return saved
        try:
            data = self._backups.content(backup, saved, self._scratch).read_bytes()
            if jsontext.dumps(self._session) not in data:
                return saved
            document = jsontext.loads(data)
            document["tables"] = {
                name: _without(one, self._session) for name, one in document["tables"].items()
            }
        except RefusedError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
            return None
        kept = jsontext.stringify(document)
        digest = hashlib.sha256(kept).hexdigest()
        stored = f"{digest[:16]}.json.zst"
        files.replace(self._backups.folder(backup) / stored, zstandard.ZstdCompressor().compress(kept))
        return structs.replace(saved, stored=stored, sha256=digest, size=len(kept))

    def _sweep(self, backup: Backup) -> None:
        """Remove the files that its manifest does not name, also if an earlier attempt was cut short."""
        folder, named = (
            self._backups.folder(backup),
            {saved.stored.partition("/")[0] for saved in backup.files},
        )
        for name in set(os.listdir(folder)) - named - {NAME}:
            (files.remove_tree if (folder / name).is_dir() else files.remove)(folder / name)

    def _thin(self, backup: Backup) -> bool:
        """Returns False if nothing is left of it."""
        kept = [
            other
            for saved in backup.files
            if not self._is_its(backup, saved) and (other := self._without_its_part(backup, saved))
        ]
        if kept != backup.files:
            self.touched.add(backup.id)
            if not kept:
                return False
            self._backups.rewrite(backup := structs.replace(backup, files=kept))
        if backup.id in self.touched or not backup.session:
            self._sweep(backup)
        return True

    def run(self) -> None:
        self._backups.remove_partial()
        catalogue = self._backups.catalogue()
        doomed = [
            self._backups.folder(backup)
            for backup in catalogue.backups
            if backup.session == self._session or not self._thin(backup)
        ]
        past = timeline(self._settings.state)
        others = {deed.backup for deed in past.deeds if deed.session not in (None, self._session)}
        for damaged in catalogue.damaged:
            its = [path for path in damaged.folder.glob("*/*") if self._has_its_header(path)]
            # Without a manifest, nothing tells whose a cache record is.
            if damaged.folder.name not in others:
                its += damaged.folder.glob("*.json.zst")
            if any(deed.backup == damaged.folder.name for deed in past.by_session.get(self._session, [])):
                doomed.append(damaged.folder)
            elif its:
                self.touched.add(damaged.folder.name)
                for path in its:
                    files.remove(path)
        self.touched |= {folder.name for folder in doomed}
        self._backups.delete(dict.fromkeys(doomed, self._session), ACTION)
