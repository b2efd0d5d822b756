"""Prepares the reversal of all that one job changed."""

import os
from pathlib import Path

from msgspec import structs

from dshwatch.errors import RefusedError
from dshwatch.history.backups import Backups
from dshwatch.history.manifest import Saved, mark_of
from dshwatch.home.layout import Listing, generation, read_folder
from dshwatch.jobs.changeset import Change, as_before
from dshwatch.jobs.companions import reset_records
from dshwatch.jobs.consent import FORCE, Consent
from dshwatch.jobs.intents import Reclaim, Undo
from dshwatch.jobs.putting_back import cwd_of, fit, follow, moves_after, newer_turns, replace_log, work_since
from dshwatch.jobs.work import GoneError, Work, find_folder
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural


class _Undoing:
    def __init__(self, job: Undo, scanner: Scanner, scratch: Path) -> None:
        self.job, self.scanner, self.scratch = job, scanner, scratch
        self.backups = Backups(scanner.settings)
        if not self.backups.find(job.source):
            raise RefusedError(f"its backup {job.source} has been deleted")
        self.backup, self.consent = self.backups.get(job.source), Consent(job)
        self.moves = moves_after(scanner.settings.state, self.backup)
        written = sorted((one.path for one in self.backup.files if one.after), key=generation)
        self._newest = {os.path.dirname(path): generation(path) for path in written}
        self.logs = self.backup.logs()
        self.refitted: set[str] = set()
        """Sessions whose log goes back in another form, which their old cache record does not describe."""
        self.grown: set[str] = set()
        """Sessions whose log the harness has written to since, and so perhaps their cache record too."""
        self.skipped = 0

    def _before(self, saved: Saved) -> Change:
        return as_before(self.backups, self.backup, saved, self.scratch)

    def _moved(self, saved: Saved) -> RefusedError:
        return RefusedError(
            f"{saved.folder_id} has been moved to another project folder since; undo that first"
        )

    def _rewritten_log(self, saved: Saved) -> list[Change]:
        folder = find_folder(self.scanner, os.path.dirname(saved.path), saved.folder_id)
        if not folder and not self.job.force:
            raise GoneError(
                f"{saved.folder_id} has been deleted; `dshwatch restore` or --force brings it back"
            )
        change, old = self._before(saved), self.backups.folder(self.backup) / saved.stored
        if self.moves or (folder and folder.path != os.path.dirname(saved.path)):
            place, own = "/".join(Path(saved.path).parts[-3:]), self.scratch / f"fitted-{saved.stored}"
            fitted = fit(self.scanner, old, place, self.moves, own, folder=folder)
            change = fitted.change(saved.mode)
            self.refitted |= set() if fitted.exact else {saved.folder_id}
        if not folder:
            return [change]
        if saved.superseded or not self._is_newest_written(saved):
            return [change]
        return replace_log(change, folder, self.consent, work_since(folder.log, old, saved, self.scratch))

    def _is_newest_written(self, saved: Saved) -> bool:
        """Of the files that the job wrote in one folder, the newest answers for the session's work."""
        return generation(saved.path) == self._newest[os.path.dirname(saved.path)]

    def _added_log(self, saved: Saved, now: str | None) -> list[Change]:
        folder = read_folder(os.path.dirname(saved.path), Listing())
        if now is None:
            if self.moves and not folder and find_folder(self.scanner, "", saved.folder_id):
                raise self._moved(saved)
            return []
        if now != saved.after:
            self._require_no_newer_work(saved.path, saved)
        if not folder or folder.log == saved.path or saved.superseded or not self._is_newest_written(saved):
            return [self._before(saved)]
        # What a migration has made of it since would stay behind as a second session with its id.
        self._require_no_newer_work(folder.log, saved)
        return replace_log(self._before(saved), folder, self.consent, 0)

    def _require_no_newer_work(self, log: str, added: Saved) -> None:
        origins = (one for one in self.logs.get(added.folder_id, []) if not one.after)
        origin = next((one for one in origins if generation(one.path) == generation(added.path)), None)
        old = self.backups.verified(self.backup, origin) if origin else None
        if newer := work_since(log, old, added, self.scratch):
            self.consent.require(Path(log), lambda: f"{added.folder_id}: {newer_turns(newer)}")

    def _other_file(self, saved: Saved, now: str | None) -> list[Change]:
        path, untouched = Path(saved.path), now == saved.after
        own_record = saved.companion and path.parent == self.scanner.home.records  # its seqs go with the log
        if not untouched and not own_record:
            if (
                saved.companion
                or self.backup.reason == Reclaim().kind
                or self._is_rewritten_by_harness(saved)
            ):
                self.skipped += 1
                return []
            self.consent.require(path, lambda: f"{path} has changed since; {FORCE}")
        change = self._before(saved)
        if saved.is_log and isinstance(change.content, Path):
            cwd = cwd_of(change.content)
            if follow(cwd, self.moves) != cwd:
                raise self._moved(saved)
        return [change]

    def _is_rewritten_by_harness(self, saved: Saved) -> bool:
        """A `workspace.json` that the job only brought back now belongs to the harness again."""
        return saved.before is None and Path(saved.path) == self.scanner.home.workspaces

    def changes_for(self, saved: Saved) -> list[Change]:
        now = mark_of(Path(saved.path))
        if saved.is_log and saved.after and now not in (saved.before, saved.after):
            self.grown.add(saved.folder_id)
        if saved.is_log and saved.after and saved.before is None:
            return self._added_log(saved, now)
        if now == saved.before:
            return []
        if saved.is_log and saved.after and saved.sha256:
            return self._rewritten_log(saved)
        return self._other_file(saved, now)


def prepare(job: Undo, scanner: Scanner, scratch: Path) -> Work:
    undoing = _Undoing(job, scanner, scratch)
    home, backup = scanner.home, undoing.backup
    changes = {one.path: one for saved in reversed(backup.files) for one in undoing.changes_for(saved)}
    for session_id in undoing.refitted:
        changes.pop(home.record(session_id) or home.records, None)
    ordered = sorted(changes.values(), key=lambda change: (not change.companion, change.removes))
    message = (
        f"reverses job {backup.job} ({backup.reason})" if changes else f"job {backup.job} is undone already"
    )
    if undoing.skipped:
        message += f", but for {plural(undoing.skipped, 'file')} that the harness has rewritten"

    def companions() -> list[Change]:
        stale = sorted(undoing.grown | undoing.refitted)
        return (
            [change for change in reset_records(home, stale) if change.path not in changes] if stale else []
        )

    losses = [structs.replace(loss, number=0, told=True) for loss in backup.ended_losses]
    return Work(message, ordered, companions=companions, losses=losses, discards=undoing.consent.discards)
