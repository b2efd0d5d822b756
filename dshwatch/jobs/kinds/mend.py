"""What the repair and the salvage of one log have in common."""

import os
from pathlib import Path

from msgspec import structs

from dshwatch.errors import RefusedError
from dshwatch.harness.probe import Sample
from dshwatch.history.mirror import Mirror
from dshwatch.home.layout import is_compressed
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import mend_workspaces, reset_record
from dshwatch.jobs.intents import Repair, Salvage
from dshwatch.jobs.work import Work, locate
from dshwatch.logs.follow import Follower, check_file
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder, stamp_of
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.repair.engine.draft import Draft, Edit
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.planner import Plan, plan
from dshwatch.scan.recovery import basis_for
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural


class Mending:
    def __init__(self, job: Repair | Salvage, scanner: Scanner, scratch: Path) -> None:
        self._job, self._scanner, self._salvage = job, scanner, isinstance(job, Salvage)
        self.folder = locate(job, scanner)
        self.log = self.folder.log
        follower = Follower(self.log)
        follower.advance()
        self._stamp, self.before = follower.reader.stamp, follower.outcome()
        if unchecked := [one for one in self.before.findings if one.problem.unchecked]:
            raise RefusedError(f"it is never changed: {unchecked[0].problem.explanation}")
        self._outside = scanner.assessor.prospects.outside
        self.basis = basis_for(self.folder, self.before, self._outside, scratch, self._salvage)
        self.after = self.basis.outcome
        self.session_id = self.after.id or self.folder.id
        self._candidate = private_folder(scratch) / os.path.basename(self.log)
        self._edits: list[Edit] = []
        self.plan = Plan()
        self.newcomers: list[Outcome] = []
        """Sessions that the job adds, and that belong in the sidebar."""
        scanner.harness.learn({self.log: self.before})

    def _require_consent(self, needed: object, what: str) -> None:
        if needed and self._job.by_daemon:
            raise RefusedError(f"{what}, so only `dshwatch repair` does that")

    def _wanted(self, finding: Finding) -> bool:
        job, assessor = self._job, self._scanner.assessor
        if finding.code == Code.UNKNOWN_EVENT_TYPE and finding.detail in job.ignorable:
            return True
        if not assessor.is_fault(finding):
            return False
        self._require_consent(finding.unknown, "it would set aside something that a newer harness may know")
        return not finding.upgrade_only or job.for_upgrade or assessor.upgrade_is_evident(self.before.format)

    def _check(self, draft: Draft, version: int) -> Outcome:
        """What is checked is the very file that will be swapped in."""
        self._edits = []
        write_log(draft(self._edits.append), self.basis.path, self._candidate, is_compressed(self.log))
        self.after = check_file(str(self._candidate))
        return self.after

    def _images(self) -> tuple[list[Change], frozenset[str]]:
        """The images that the mirror gives back, and the digests of those that it cannot."""
        home, mirror = self._scanner.home, Mirror(self._scanner.settings)
        changes, gone = [], set()
        for digest, trouble in self._scanner.assessor.images.unusable(self.basis.outcome).items():
            if copy := mirror.attachment(digest):
                self._require_consent(trouble != "damaged", "an image may have been removed on purpose")
                changes.append(Change(home.image(digest), copy, stamp_of(home.image(digest))))
            elif trouble == "unreadable":
                raise RefusedError(f"{home.image(digest)} cannot be read")
            else:
                gone.add(digest)
        return changes, frozenset(gone)

    def _set_aside(self) -> Work:
        older = os.path.basename(self.basis.older)
        return Work(
            f"the harness will migrate {older} again; any turns from after that migration are gone",
            [Change(Path(self.log), None, self._stamp)],
            companions=lambda: reset_record(self._scanner.home, self.session_id),
        )

    def prepare(self) -> Work:
        basis = self.basis
        self._require_consent(basis.needs_consent, "what is missing may have been removed on purpose")
        if basis.older:
            return self._set_aside()
        if basis.damage_left and not self._salvage:
            raise RefusedError("it cannot be repaired without loss: part of it is in no copy")
        images, gone = self._images()
        hidden = any(one.hides_session for one in basis.outcome.faults)
        hints = self._outside.hints(self.folder, basis.outcome) if hidden else Hints()
        self.plan = result = plan(
            source_of(basis.path, by_frame=True),
            basis.outcome,
            self.session_id,
            wanted=self._wanted,
            check=self._check,
            hints=structs.replace(hints, missing_images=gone),
            salvage=self._salvage,
            # TEMP prove=lambda *_: lost_messages(source_of(basis.path), source_of(str(self._candidate))),
        )
        if result.obstacle:
            how = "salvaged" if self._salvage else "repaired without loss"
            raise RefusedError(f"it cannot be {how}: {result.obstacle}")
        done = [f"filled in from {' and '.join(basis.filled_from)}"] if basis.filled_from else []
        done += [f"{plural(len(images), 'image')} put back from the mirror"] if images else []
        if not result.draft and not basis.filled_from:
            waits = any(one.upgrade_only for one in self.before.faults)
            idle = "its faults only matter for an upgrade" if waits else "there is nothing to repair"
            return Work("; ".join(done) or idle, images, events=self.before.events)
        done += (
            []
            if self._salvage
            else filter(None, [", ".join(dict.fromkeys(step.code for step in result.steps))])
        )
        content = self._candidate if result.draft else Path(basis.path)
        self.after = self.after if result.draft else basis.outcome
        changes = [*images, Change(Path(self.log), content, self._stamp)]
        return Work(
            "; ".join(done),
            changes,
            self._edits if result.draft else [],
            companions=self._companions,
            samples=self.samples(content, self.after),
            events=self.after.events,
        )

    def samples(self, content: Path, outcome: Outcome) -> list[Sample]:
        """With something unknown left in, a refusal by the harness would say nothing about the repair."""
        if outcome.newer or any(one.unknown for one in outcome.faults):
            return []
        return [Sample(str(content), outcome.id or self.session_id, outcome.cwd, outcome.format)]

    def _companions(self) -> list[Change]:
        home, draft = self._scanner.home, self.plan.draft
        if locate(self._job, self._scanner).log != self.log:
            raise RefusedError("the harness migrated it while the job was being prepared")
        disturbed = self._salvage or self.basis.filled_from or (draft and draft.disturbs_cache)
        record = reset_record(home, self.session_id) if disturbed else []
        returning = [self.after] if any(one.hides_session for one in self.before.faults) else []
        returning += self.newcomers
        return record + (mend_workspaces(home, returning, companion=True) if returning else [])
