"""A job's whole effect as one journalled set of file changes, backed up first."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.errors import RefusedError, UsageError
from dshwatch.history import audit
from dshwatch.history.backups import Backup, Backups, Saved
from dshwatch.home.guard import Guard, running
from dshwatch.home.layout import LOCK_NAME, generation
from dshwatch.index import Index
from dshwatch.platform import files, locks
from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.scan.scanner import OWN_INODES
from dshwatch.settings import Settings


class Change(Struct):
    path: Path
    content: files.Content | None
    """None removes the file."""
    expected: Stamp | None
    """The file as the plan saw it, or None if it was not there."""
    mode: int | None = None
    """By default that of the file it replaces."""
    companion: bool = False


class _Journal(Struct):
    backup: str
    record: audit.Record
    version: int = 1


class Writer:
    def __init__(self, settings: Settings, guard: Guard, index: Index) -> None:
        self._home, self._state, self._guard, self._index = settings.home, settings.state, guard, index
        self._backups = Backups(settings.state)
        self._journal = settings.state / "journal.json"

    def _is_session_folder(self, folder: Path) -> bool:
        return folder.parent.parent == self._home.sessions

    @contextlib.contextmanager
    def locking(self, paths: list[Path]) -> Iterator[None]:
        """Hold the harness's own lock on every session that these files belong to."""
        with contextlib.ExitStack() as stack:
            for folder in sorted({path.parent for path in paths}):
                if self._is_session_folder(folder) and folder.is_dir():
                    lock = folder / LOCK_NAME
                    existed = lock.exists()
                    try:
                        stack.enter_context(locks.exclusive(lock))
                    except BlockingIOError:
                        raise running(f"a process holds {lock}") from None
                    if not existed:
                        _adopt(lock)
            yield

    def commit(self, changes: list[Change], backup: Backup, record: audit.Record) -> None:
        """Make the changes and audit them. The caller then records the job as done and calls `settled`."""
        with self.locking([change.path for change in changes]):
            for change in changes:
                _confirm(change)
            record.backup, record.files = backup.id, [str(change.path) for change in changes]
            files.replace(self._journal, jsontext.dumps(_Journal(backup.id, record)))
            with self._backups.creating(backup) as folder:
                backup.files = [self._back_up(one, folder, number) for number, one in enumerate(changes)]
            checked = float("-inf")
            for change, saved in zip(changes, backup.files, strict=True):
                if time.monotonic() - checked > 0.5:
                    self._guard.check()
                    checked = time.monotonic()
                self._put(
                    change.path, change.content, saved.mode if change.mode is None else change.mode, change
                )
            self._tidy(backup)
        audit.append(self._state, record)

    def settled(self) -> None:
        self._journal.unlink(missing_ok=True)

    def _back_up(self, change: Change, folder: Path, number: int) -> Saved:
        saved = (
            self._backups.save(change.path, folder, number) if change.expected else Saved(str(change.path))
        )
        saved.companion = change.companion
        if change.content is not None:
            with files.reading(change.content) as file:
                saved.after, saved.after_size = files.fingerprint(file)
        return saved

    def _put(
        self, path: Path, content: files.Content | None, mode: int, change: Change | None = None
    ) -> None:
        temporary = None
        if content is not None:
            _make_folder(path.parent)
            temporary = files.write_temporary(
                path, content, mode, (path if path.exists() else path.parent).stat()
            )
            if generation(str(path)) >= 0:
                self._index.put(OWN_INODES, {str(path): temporary.stat().st_ino})
        if change:
            _confirm(change)
        if temporary:
            os.replace(temporary, path)
        else:
            path.unlink(missing_ok=True)
        if path.parent != self._home.records:  # there can be thousands of those: `_tidy` syncs them at once
            files.sync_folder(path.parent)

    def _tidy(self, backup: Backup) -> None:
        """Remove our temporary files, and the session folders that we emptied."""
        for folder in sorted({Path(saved.path).parent for saved in backup.files}, reverse=True):
            if not folder.is_dir():
                continue
            files.temporary_for(folder / "any").unlink(missing_ok=True)
            files.sync_folder(folder)
            while self._home.sessions in folder.parents and set(os.listdir(folder)) <= {LOCK_NAME}:
                (folder / LOCK_NAME).unlink(missing_ok=True)
                folder.rmdir()
                folder = folder.parent
                files.sync_folder(folder)

    def recover(self, scratch: Path) -> audit.Record | None:
        """Settle a change set that was broken off. Return its record if it had been made in full."""
        try:
            journal = jsontext.load_as(self._journal.read_bytes(), _Journal)
            backup = self._backups.get(journal.backup)
        except FileNotFoundError:
            return None
        except UsageError:  # it ended before its backup was complete, and so before any change
            self.settled()
            return None
        except (ValueError, RefusedError) as error:
            message = f"an interrupted job left no usable journal: {error}"
            audit.append(self._state, audit.Record("recover", "failed", message))
            for root in (self._home.sessions, self._home.storages):
                for temporary in root.rglob(files.temporary_for(self._journal).name):
                    temporary.unlink()
            self.settled()
            return None
        record = journal.record
        with self.locking([Path(saved.path) for saved in backup.files]):
            made = [saved for saved in backup.files if _was_made(saved)]
            paths = {saved.path for saved in made}
            whole = backup.applied and all(one.path in paths or one.companion for one in backup.files)
            if not whole:
                self._backups.mark_rolled_back(backup)
                for saved in reversed(made):
                    if files.hash_of(path := Path(saved.path)) == saved.after:  # not if it has grown since
                        content = self._backups.content(backup, saved, scratch) if saved.sha256 else None
                        self._put(path, content, saved.mode)
            self._tidy(backup)
        if not whole:
            record = audit.Record(
                record.action, "rolled back", "broken off", record.job, record.session, backup.id
            )
        if not any(
            (one.backup, one.outcome) == (backup.id, record.outcome) for one in audit.read(self._state)
        ):
            audit.append(self._state, record)
        if not whole:
            self.settled()
        return record if whole else None


def _was_made(saved: Saved) -> bool:
    """Also if the harness has appended to the new file since."""
    path = Path(saved.path)
    if (
        saved.sha256 != saved.after
        and files.hash_of(path, saved.size) == saved.sha256
        and saved.size > saved.after_size
    ):
        return False  # the old file, of which the new one is only the beginning
    return files.hash_of(path, saved.after_size) == saved.after


def _confirm(change: Change) -> None:
    if change.path.is_symlink():
        raise RefusedError(f"{change.path} is a symlink, which replacing it would break")
    if stamp_of(change.path) != change.expected:
        raise RefusedError(
            f"{change.path} changed while the job was being prepared; nothing was written to it"
        )


def _adopt(path: Path) -> None:
    """What root creates in a user's home must stay that user's."""
    if os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700)
        _adopt(folder)
        files.sync_folder(folder.parent)
