"""Prepares the repair or salvage of one log."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from dshwatch import jsontext
from dshwatch.cache import records
from dshwatch.errors import RefusedError
from dshwatch.formats.lines import Json, Line
from dshwatch.harness.probe import Sample
from dshwatch.history.backups import Backups
from dshwatch.home.layout import Folder, is_compressed, project_key
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import mend_workspaces, reset_record
from dshwatch.jobs.queue import Job
from dshwatch.jobs.work import Work, locate
from dshwatch.logs.follow import Follower, check_file
from dshwatch.logs.read import raw_lines, source_of
from dshwatch.logs.write import write_log
from dshwatch.platform import files
from dshwatch.platform.files import private_folder
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.repair.engine.draft import Draft, Edit
from dshwatch.repair.engine.planner import plan
from dshwatch.repair.salvage.holes import OTHER_BRANCH
from dshwatch.scan.scanner import Scanner
from dshwatch.store.placement import hides
from dshwatch.text import plural
from dshwatch.transcript import export


class _Mending:
    def __init__(self, job: Job, scanner: Scanner, scratch: Path) -> None:
        self.job, self.scanner, self.folder = job, scanner, locate(job, scanner)
        self.path = self.folder.log
        self.candidate = private_folder(scratch) / os.path.basename(self.path)
        follower = Follower(self.path)
        follower.advance()
        self.stamp, self.before = follower.reader.stamp, follower.outcome()
        self.after = self.before
        self.session_id = self.before.id or self.folder.id
        self.edits: list[Edit] = []
        scanner.harness.learn({self.path: self.before})

    def wanted(self, finding: Finding) -> bool:
        job, assessor = self.job, self.scanner.assessor
        if finding.code == Code.UNKNOWN_EVENT_TYPE and finding.detail in job.ignorable:
            return True
        if not assessor.is_fault(finding):
            return False
        if finding.novel and job.by_daemon:
            raise RefusedError(
                "it holds something that a newer harness may know; `dshwatch repair` sets that aside"
            )
        return not finding.upgrade or job.for_upgrade or assessor.upgrade_is_evident(self.before.format)

    def check(self, draft: Draft, version: int) -> Outcome:
        """What is checked is the very file that will be swapped in."""
        self.edits = []
        write_log(draft(self.edits.append), self.path, self.candidate, is_compressed(self.path))
        self.after = check_file(str(self.candidate))
        return self._with_missing_images(self.after)

    def _with_missing_images(self, outcome: Outcome) -> Outcome:
        if self.scanner.assessor.missing_images(outcome):
            outcome.findings.append(Finding(Code.ATTACHMENT_MISSING))
        return outcome

    def prepare(self, hints: Json | None) -> Work:
        source = source_of(self.path, by_frame=True)
        before = self._with_missing_images(self.before)
        result = plan(source, before, self.session_id, wanted=self.wanted, check=self.check, hints=hints)
        if result.obstacle:
            raise RefusedError(f"it is blocked: {result.obstacle}")
        if (draft := result.draft) is None:
            waits = any(one.upgrade for one in before.faults)
            return Work("its faults only matter for an upgrade" if waits else "there is nothing to repair")
        home, after = self.scanner.home, self.after

        def companions() -> list[Change]:
            if locate(self.job, self.scanner).log != self.path:
                raise RefusedError("the harness migrated it while the job was being prepared")
            record = reset_record(home, self.session_id) if draft.disturbs_cache or hints is not None else []
            return record + (mend_workspaces(home, [after], companion=True) if hides(before) else [])

        # With something unknown left in, a refusal by the harness would say nothing about the repair.
        sample = (
            None
            if any(one.novel for one in after.faults)
            else Sample(str(self.candidate), self.session_id, after.cwd, after.format)
        )
        codes = ", ".join(dict.fromkeys(step.code for step in result.steps))
        return Work(
            codes,
            [Change(Path(self.path), self.candidate, self.stamp)],
            self.edits,
            sample,
            companions,
        )


def prepare_repair(job: Job, scanner: Scanner, scratch: Path) -> Work:
    return _Mending(job, scanner, scratch).prepare(None)


def prepare_salvage(job: Job, scanner: Scanner, scratch: Path) -> Work:
    mending = _Mending(job, scanner, scratch)
    hints = {"missing_images": list(scanner.assessor.missing_images(mending.before))}
    work = mending.prepare(hints if mending.before.cwd else hints | _working_folder(scanner, mending.folder))
    if not work.changes:
        return work
    notes = list(_losses(mending.before, work.edits)) or ["nothing is gone"]
    if branch := [Line(jsontext.dumps(edit.removed)) for edit in work.edits if edit.reason == OTHER_BRANCH]:
        text = "".join(export.as_markdown(branch, "The other branch", mending.session_id)).encode()
        path = (
            scanner.settings.state
            / "exports"
            / f"{os.path.basename(mending.folder.path)[:200]}-job-{job.id}.md"
        )
        notes.append(
            f"the other branch {'is' if job.id else 'will be'} exported to {path if job.id else path.parent}"
        )
        if job.id:
            files.replace(private_folder(path.parent) / path.name, text)
    work.message = "; ".join([*notes, *_fuller_copies(scanner, mending)])
    return work


def _losses(before: Outcome, edits: list[Edit]) -> Iterator[str]:
    yield from (f"undecodable: {one.detail}" for one in before.findings if one.code == Code.FRAME_DAMAGED)
    yield from (f"gone: {edit.reason}" for edit in edits if edit.action == "lose")
    removed: dict[str, list[Edit]] = {}
    for edit in edits:
        if edit.action == "remove" or "kept as text" in edit.reason:
            removed.setdefault(edit.reason, []).append(edit)
    for reason, rows in removed.items():
        seqs = [str(edit.seq) for edit in rows if edit.seq is not None]
        where = f", seq {', '.join(seqs[:8])}{' and on' if len(seqs) > 8 else ''}" if seqs else ""
        yield f"moved to the audit record: {plural(len(rows), 'row')} ({reason}{where})"


def _fuller_copies(scanner: Scanner, mending: _Mending) -> Iterator[str]:
    """Copies that are whole where this log is not."""
    backups = Backups(scanner.settings.state)
    damage = min((one.seqs[0] for one in mending.before.faults if one.seqs), default=mending.before.events)
    for backup in reversed(backups.all()):
        with contextlib.suppress(OSError, RefusedError):
            if saved := backup.log_of(mending.session_id):
                outcome = check_file(str(backups.verified(backup, saved)))
                whole = not any(
                    one.code in (Code.SEQ_GAP, Code.FRAME_DAMAGED, Code.ROW_UNREADABLE)
                    for one in outcome.findings
                )
                if whole and outcome.events > damage:
                    kind = "checkpoint" if backup.reason == "checkpoint" else "backup"
                    yield f"{kind} {backup.id} has the first {outcome.events} events whole"
                    return


def _working_folder(scanner: Scanner, folder: Folder) -> Json:
    """For a lost header: the session's cache record tells, and so does any log in the same project."""
    project = Path(folder.path).parent
    if project.name == project_key(None):
        return {"cwd": None}

    def candidates() -> Iterator[object]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            yield jsontext.loads(records.read(scanner.home.record(folder.id) or "")[0])["record"]["identity"][
                "cwd"
            ]
        for log in project.glob("*/session*.jsonl*"):
            with contextlib.suppress(OSError):
                yield Line(next(raw_lines(str(log)), b"")).row.get("cwd")

    return next(
        (
            {"cwd": cwd}
            for cwd in candidates()
            if type(cwd) is str and cwd and project_key(cwd) == project.name
        ),
        {},
    )
