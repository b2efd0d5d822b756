"""What the repair and the salvage of one log have in common."""

import os
from pathlib import Path

from msgspec import structs

from dshwatch.errors import RefusedError
from dshwatch.history.mirror import Mirror
from dshwatch.jobs.candidate import Candidate, samples_of
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import mend_workspaces, reset_record
from dshwatch.jobs.intents import Repair, Salvage
from dshwatch.jobs.work import Work
from dshwatch.platform.files import stamp_of
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.planner import Plan
from dshwatch.scan.recovery import basis_for
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural


class Mending:
    def __init__(self, job: Repair | Salvage, scanner: Scanner, scratch: Path) -> None:
        self._job, self._scanner, self._salvage = job, scanner, isinstance(job, Salvage)
        self.log = log = Candidate(job, scanner, scratch)
        self._outside = scanner.assessor.prospects.outside
        self.basis = basis_for(log.folder, log.before, self._outside, scratch, self._salvage)
        log.content, log.after = Path(self.basis.path), self.basis.outcome
        self.plan = Plan()
        self.newcomers: list[Outcome] = []
        """Sessions that the job adds, and that belong in the sidebar."""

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
        return (
            not finding.upgrade_only or job.for_upgrade or assessor.upgrade_is_evident(self.log.before.format)
        )

    def _images(self) -> tuple[list[Change], frozenset[str]]:
        """The images that the mirror gives back, and the digests of those that it cannot."""
        home, mirror = self._scanner.home, Mirror(self._scanner.settings)
        changes, gone = [], set()
        for digest, trouble in self._scanner.assessor.images.unusable(self.basis.outcome).items():
            if trouble == "unreadable":
                raise RefusedError(f"{home.image(digest)} cannot be read")
            if copy := mirror.attachment(digest):
                self._require_consent(trouble != "damaged", "an image may have been removed on purpose")
                changes.append(Change(home.image(digest), copy, stamp_of(home.image(digest))))
            else:
                gone.add(digest)
        return changes, frozenset(gone)

    def _set_aside(self) -> Work:
        older = os.path.basename(self.basis.older)
        return Work(
            f"the harness will migrate {older} again; any turns from after that migration are gone",
            [self.log.replacement(None)],
            companions=lambda: reset_record(self._scanner.home, self.log.session_id),
        )

    def prepare(self) -> Work:
        basis, log = self.basis, self.log
        self._require_consent(basis.needs_consent, "what is missing may have been removed on purpose")
        if basis.older:
            return self._set_aside()
        if basis.damage_left and not self._salvage:
            raise RefusedError("it cannot be repaired without loss: part of it is in no copy")
        images, gone = self._images()
        hidden = any(one.hides_session for one in basis.outcome.faults)
        hints = self._outside.hints(log.folder, basis.outcome) if hidden else Hints()
        self.plan = plan = log.plan(self._wanted, structs.replace(hints, missing_images=gone), self._salvage)
        if plan.obstacle:
            how = "salvaged" if self._salvage else "repaired without loss"
            raise RefusedError(f"it cannot be {how}: {plan.obstacle}")
        done = [f"filled in from {' and '.join(basis.filled_from)}"] if basis.filled_from else []
        done += [f"{plural(len(images), 'image')} put back from the mirror"] if images else []
        if not plan.draft and not basis.filled_from:
            waits = any(one.upgrade_only for one in log.before.faults)
            idle = "its faults only matter for an upgrade" if waits else "there is nothing to repair"
            return Work("; ".join(done) or idle, images, events=log.before.events)
        if plan.steps and not self._salvage:
            done.append("mended " + ", ".join(dict.fromkeys(step.code for step in plan.steps)))
        return Work(
            "; ".join(done),
            [*images, log.replacement(log.content)],
            log.edits,
            companions=self._companions,
            samples=samples_of(log.content, log.after),
            details=[]
            if self._salvage
            else list(dict.fromkeys(CATALOGUE[step.code].repair for step in plan.steps)),
            events=log.after.events,
        )

    def _companions(self) -> list[Change]:
        home, draft, log = self._scanner.home, self.plan.draft, self.log
        log.require_unmigrated()
        disturbed = self._salvage or self.basis.filled_from or (draft and draft.disturbs_cache)
        record = reset_record(home, log.session_id) if disturbed else []
        returning = [log.after] if any(one.hides_session for one in log.before.faults) else []
        returning += self.newcomers
        return record + mend_workspaces(home, returning, Mirror(self._scanner.settings).earlier_workspaces())
