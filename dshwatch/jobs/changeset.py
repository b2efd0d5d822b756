"""A job's whole effect as one journalled set of file changes, backed up first."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct, structs

from dshwatch.errors import RefusedError
from dshwatch.history import audit, own_writes
from dshwatch.history.backups import Backups
from dshwatch.history.losses import Losses
from dshwatch.history.manifest import Backup, Saved, link_mark, mark_of
from dshwatch.history.timeline import timeline
from dshwatch.home.guard import Guard
from dshwatch.home.layout import LOCK_NAME, Listing, generation, read_folder, session_of
from dshwatch.jobs import journal
from dshwatch.jobs.intents import Salvage
from dshwatch.jobs.journal import Journal
from dshwatch.platform import files
from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.settings import Settings

_CHECK_SECONDS = 0.1
"""How long the guard's answer holds. A harness takes far longer than this to start and open a session."""


class Change(Struct):
    path: Path
    content: files.Content | None
    """None removes the file, or the symlink."""
    expected: Stamp | None
    """The file as the plan saw it, or None if it was not there."""
    mode: int | None = None
    """By default that of the file it replaces."""
    companion: bool = False
    link: str | None = None
    """Instead of content: where a symlink is to point."""

    @property
    def removes(self) -> bool:
        return self.content is None and self.link is None

    def was_made_meanwhile(self) -> bool:
        """By an earlier job of the same batch, as when two sessions lack the same image."""
        if not isinstance(self.content, Path) or stamp_of(self.path) == self.expected:
            return False
        return mark_of(self.path) == mark_of(self.content)


class Writer:
    def __init__(self, settings: Settings, guard: Guard) -> None:
        self._home, self._state, self._guard = settings.home, settings.state, guard
        self.backups, self._checked = Backups(settings), float("-inf")

    def _is_session_folder(self, folder: Path) -> bool:
        return folder.parent.parent == self._home.sessions and folder.is_dir() and not folder.is_symlink()

    def holding(self, folders: Iterable[Path]) -> contextlib.AbstractContextManager[object]:
        """Hold the harness's own lock on each of these folders that is a session's."""
        return self._guard.holding([one for one in set(folders) if self._is_session_folder(one)])

    def _confirm_place(self, path: Path) -> None:
        """Elsewhere, no lock would be taken and no guard would look."""
        home = self._home
        if generation(path.name) >= 0 and not path.is_relative_to(home.sessions):
            raise RefusedError(f"{path} is not in {home.sessions}; name its sessions root with --sessions")

    def commit(
        self, changes: list[Change], backup: Backup, entry: Journal, advance: Callable[[float], None]
    ) -> None:
        """Make the changes and audit them. The caller then records the job as done, and ends the journal.

        `advance` is told the share that is done.
        """
        with self.holding(change.path.parent for change in changes):
            for change in changes:
                self._confirm_place(change.path)
                _confirm(change)
            entry.record.files = [self.backups.places.stored(change.path) for change in changes]
            journal.write(self._state, entry)
            with self.backups.creating(backup) as folder:
                for number, change in enumerate(changes):
                    backup.files.append(self._back_up(change, folder, number))
                    advance(number / len(changes) / 2)
            for number, (change, saved) in enumerate(zip(changes, backup.files, strict=True)):
                if time.monotonic() - self._checked > _CHECK_SECONDS:
                    self._guard.check()
                    self._checked = time.monotonic()
                self._put(change, saved.mode if change.mode is None else change.mode, entry.record)
                advance(0.5 + number / len(changes) / 2)
            self._tidy(backup)
        self._conclude(entry)

    def _conclude(self, entry: Journal) -> None:
        Losses(self._state).save(*entry.losses)
        audit.append(self._state, entry.record)

    def _back_up(self, change: Change, folder: Path, number: int) -> Saved:
        exists = change.expected or change.path.is_symlink()
        saved = self.backups.save(change.path, folder, number) if exists else Saved(str(change.path))
        saved.companion = change.companion
        if saved.is_log and (beside := read_folder(str(change.path.parent), Listing())):
            saved.superseded = generation(beside.log) > generation(saved.path)
        if change.link is not None:
            saved.after = link_mark(change.link)
        elif change.content is not None:
            with files.reading(change.content) as file:
                saved.after, saved.after_size = files.fingerprint(file)
        return saved

    def _put(self, change: Change, mode: int, record: audit.Record | None = None) -> None:
        path, temporary = change.path, None
        if not change.removes:
            files.home_folder(path.parent)
        try:
            if change.content is not None:
                owner = (path if path.exists() else path.parent).stat()
                temporary = files.write_temporary(path, change.content, mode, owner)
            if generation(path.name) >= 0:
                events = record.events if record and record.session == session_of(path) else 0
                salvage = record is not None and record.action == Salvage().kind
                own_writes.note(self._state, path, temporary, events or 0, salvage)
            _confirm(change)
            if temporary:
                files.swap(temporary, path)
            elif os.path.lexists(path):
                files.remove(path)
        except BaseException:
            with contextlib.suppress(OSError):
                files.remove(files.temporary_for(path))
            raise
        if change.link is not None:
            path.symlink_to(change.link, target_is_directory=(path.parent / change.link).is_dir())
        if path.parent != self._home.records and path.parent.is_dir():  # `_tidy` syncs all records at once
            files.sync_folder(path.parent)

    def _tidy(self, backup: Backup) -> None:
        """Remove the session folders that we emptied."""
        for folder in sorted({Path(saved.path).parent for saved in backup.files}, reverse=True):
            if not folder.is_dir():
                continue
            if folder == self._home.records:
                files.sync_folder(folder)
            while self._home.sessions in folder.parents and set(os.listdir(folder)) <= {LOCK_NAME}:
                files.remove(folder / LOCK_NAME)
                files.remove_folder(folder)
                folder = folder.parent
                files.sync_folder(folder)

    def settle(self, entry: Journal, backup: Backup, scratch: Path) -> bool:
        """End a change set that was broken off: as done if it had been made in full, else by rolling back."""
        folders = {Path(saved.path).parent for saved in backup.files}
        with self.holding(folders):
            for folder in filter(Path.is_dir, folders):
                files.remove(files.temporary_for(folder / "any"))
            made = [saved for saved in backup.files if _was_made(saved)]
            paths = {saved.path for saved in made}
            whole = backup.applied and all(one.path in paths or one.companion for one in backup.files)
            if not whole:
                self.backups.rewrite(structs.replace(backup, applied=False))
                for saved in reversed(made):
                    if mark_of(Path(saved.path)) == saved.after:  # not if it has grown since
                        self._put(as_before(self.backups, backup, saved, scratch), saved.mode)
            self._tidy(backup)
        old = entry.record
        record = (
            old
            if whole
            else audit.Record(old.action, "rolled back", "broken off", old.job, old.session, backup.id)
        )
        if (backup.id, record.outcome) not in timeline(self._state).endings:
            self._conclude(entry if whole else Journal(backup.id, record))
        return whole

    def remove_temporaries(self) -> None:
        """For when no journal says where they are."""
        for root in (self._home.sessions, self._home.storages, self._home.attachments):
            for temporary in root.rglob(files.temporary_for(root).name):
                files.remove(temporary)


def as_before(backups: Backups, backup: Backup, saved: Saved, scratch: Path) -> Change:
    """The change that makes a file what it was before its job."""
    path = Path(saved.path)
    content = backups.content(backup, saved, scratch) if saved.sha256 else None
    return Change(path, content, stamp_of(path), saved.mode, saved.companion, saved.link)


def _was_made(saved: Saved) -> bool:
    """Also if the harness has appended to the new file since."""
    path = Path(saved.path)
    if (
        saved.sha256 != saved.after
        and saved.size > saved.after_size
        and mark_of(path, saved.size) == saved.sha256
    ):
        return False  # the old file, of which the new one is only the beginning
    return mark_of(path, saved.after_size) == saved.after


def _confirm(change: Change) -> None:
    if change.content is not None and change.path.is_symlink():
        raise RefusedError(f"{change.path} is a symlink, which replacing it would break")
    if stamp_of(change.path) != change.expected:
        raise RefusedError(
            f"{change.path} changed while the job was being prepared; nothing was written to it"
        )
