"""What keeps the owner of a log that loads from going on with all that it held."""

import functools
import os
from collections.abc import Iterator

from dshwatch.harness.installed import InstalledHarness
from dshwatch.history.losses import Loss
from dshwatch.home.layout import Folder
from dshwatch.platform import files
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.scan.report import Check, Session, command_on
from dshwatch.settings import Settings
from dshwatch.text import iso_time, local_time, plural
lazy from dshwatch.history.copies import Copies, earlier_files


class Circumstances:
    def __init__(self, settings: Settings, harness: InstalledHarness) -> None:
        self._settings, self._harness = settings, harness
        self._folders: dict[str, bool] = {}

    @functools.cached_property
    def _copies(self) -> Copies:
        return Copies(self._settings)

    def _exists(self, folder: str) -> bool:
        if folder not in self._folders:
            self._folders[folder] = files.is_absolute(folder) and os.path.isdir(folder)
        return self._folders[folder]

    def of_folder(self, outcome: Outcome) -> Iterator[Check]:
        """Where a directory that the session changed to is gone, the harness falls back to the header's."""
        cwd = outcome.cwd
        if cwd and not self._exists(cwd) and not self._exists(outcome.folder or cwd):
            fix = ("dshwatch", "rebind", "folder", cwd, "NEW", "--now")
            finding, remark = Finding(Code.PROJECT_FOLDER_MISSING, cwd), ""
            if not files.is_absolute(cwd):
                finding = Finding(Code.PROJECT_FOLDER_MISSING, cwd, quote="")
                remark = "it is another system's path, so the harness does not open the session"
            yield Check.of(finding, "warning", remark, fix=fix)
        elif cwd is None and outcome.id and not outcome.subagent and not outcome.faults:
            fix = ("dshwatch", "rebind", "folder", "", "NEW", "--now")
            yield Check.of(Finding(Code.NO_PROJECT_FOLDER), "warning", fix=fix)

    def of_refusals(self, session: Session, outcome: Outcome) -> Iterator[Check]:
        """A broken log collects refusals too, and those from before its repair prove nothing."""
        refusal = outcome.refusal
        if not refusal or session.broken or not refusal.is_stuck():
            return
        if refusal.is_stuck(self._copies.mended_through(session.id)):
            seqs = refusal.suspects[:50]
            finding = Finding(Code.SESSION_STUCK, count=len(refusal.suspects), seqs=seqs, quote=refusal.error)
            fix = command_on("hide", session.id, str(seqs[0]), "--dry-run") if seqs else ()
            yield Check.of(finding, "warning", fix=fix)

    def of_loss(self, session: Session, folder: Folder, loss: Loss) -> Check:
        what = f"{plural(loss.missing, 'event')} of {loss.events} went missing"
        what = "text in it was overwritten" if loss.altered else what
        finding = Finding(Code.EVENTS_LOST, f"{what} by {local_time(loss.time)}")
        if session.broken:
            return Check.of(finding, "warning")
        kept = any(
            copy.id == loss.copy or (copy.time <= loss.time and copy.size > session.bytes)
            for copy in self._copies.of(folder.id)
        )
        last_used = session.updated_at if session.event_count and session.updated_at else ""
        if not kept and not any(older.time >= last_used for older in earlier_files(folder)):
            return Check.of(finding, "warning", "dshwatch knows of no copy that has them")
        went_on = session.event_count > loss.left or last_used > (iso_time(loss.updated_at) or last_used)
        beside = ["--as-new"] if went_on or loss.altered else []
        return Check.of(finding, "warning", fix=command_on("restore", session.id, *beside, "--now"))

    def of_release(self, path: str, outcome: Outcome) -> Iterator[Check]:
        """A release later than the installed one wrote it. That matters only if this one cannot open it."""
        harness = self._harness
        too_old = harness.reads(outcome.format) is False
        if not outcome.newer and not too_old:
            return
        refused = too_old or harness.opens_newer(path, outcome) is False
        detail = ", ".join(outcome.newer[:3]) or f"format v{outcome.format}"
        remark = f"the installed harness, {harness.version}, cannot open it: upgrade that" if refused else ""
        errors = (one.error for one in outcome.findings if refused and one.code == Code.NEWER_HARNESS)
        finding = Finding(Code.NEWER_HARNESS, detail, quote=next(errors, ""))
        yield Check.of(finding, "warning" if refused else "info", remark)
