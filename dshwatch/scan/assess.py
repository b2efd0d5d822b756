"""Derives a session's severity from its raw findings and from what is true right now."""

import functools

from dshwatch.errors import DshwatchError, explain, own_failure
from dshwatch.formats.traits import TRAITS
from dshwatch.harness.installed import InstalledHarness
from dshwatch.history.losses import Loss
from dshwatch.history.mirror import Mirror
from dshwatch.home.layout import Folder, Listing, generation
from dshwatch.index import Index
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.scan.circumstances import Circumstances
from dshwatch.scan.entries import Entry
from dshwatch.scan.images import Images
from dshwatch.scan.prospects import Prospect, Prospects
from dshwatch.scan.report import Check, RepairPlan, Session, Severity, command_on, worst
from dshwatch.settings import Settings
from dshwatch.text import iso_time


class Assessor:
    def __init__(
        self, settings: Settings, listing: Listing, index: Index, harness: InstalledHarness, may_work: bool
    ) -> None:
        self._settings, self._listing, self._harness = settings, listing, harness
        self._circumstances = Circumstances(settings, harness)
        self.images = Images(settings.home, index)
        self.prospects = Prospects(settings, listing, index, harness, may_work)

    @functools.cached_property
    def _newest_in_home(self) -> int:
        names = {name for folder in self._listing.folders.values() for name in folder.names}
        return max(map(generation, names), default=0)

    def upgrade_is_evident(self, version: int) -> bool:
        return self._newest_in_home > version or bool(self._harness.reads(version + 1))

    def is_fault(self, finding: Finding) -> bool:
        """What we do not know is a fault only if the installed harness does not know it either."""
        return finding.is_fault and (not finding.unknown or self._harness.knows(finding.unknown) is False)

    def assess(self, folder: Folder, entry: Entry, live: bool | None, loss: Loss | None = None) -> Session:
        outcome, stamp, circumstances = entry.outcome, entry.stamp, self._circumstances
        session = Session(
            id=outcome.id or folder.id,
            path=folder.log,
            format=outcome.format,
            live=live,
            title=outcome.title,
            event_count=outcome.events,
            max_seq=outcome.events - 1,
            packed_rows=outcome.packed_rows,
            cwd=outcome.cwd,
            updated_at=iso_time(outcome.updated_at) or iso_time(stamp.modified / 1e6 if stamp else None),
            bytes=stamp.size if stamp else 0,
            parent=outcome.parent,
            subagent=outcome.subagent,
        )
        if outcome.findings or outcome.images:
            self._judge(session, folder, entry)
        if outcome.format in TRAITS and stamp:
            session.checks += circumstances.of_release(folder.log, outcome)
            session.checks += circumstances.of_folder(outcome)
            if outcome.refusal:
                session.checks += circumstances.of_refusals(session, outcome)
        if loss:
            session.checks.append(circumstances.of_loss(session, folder, loss))
        if session.checks:
            session.severity = worst(session.checks)
        return session

    def _judge(self, session: Session, folder: Folder, entry: Entry) -> None:
        outcome = entry.outcome
        faults = list(filter(self.is_fault, outcome.findings))
        try:
            prospect = self.prospects.of(folder, entry, self.is_fault) if faults else Prospect()
        except (OSError, DshwatchError) as error:
            prospect = Prospect(entry.steps, entry.obstacle)
            remark = f"its copies could not be looked through: {explain(error)}"
            session.checks.append(Check.of(Finding(Code.NOT_CHECKED, remark), "warning"))
        except Exception as error:
            session.checks.append(Check.of(Finding(Code.DSHWATCH_FAILED, own_failure(error)), "warning"))
            return
        session.obstacle, session.needs_consent = prospect.obstacle, prospect.needs_consent
        session.title, session.cwd = session.title or prospect.title, session.cwd or prospect.cwd
        images = self._judge_images(session, outcome)
        broken: Severity = "blocked" if session.obstacle else "repairable"
        older = command_on("restore", session.id, "--as-new", "--now")
        for finding in [*outcome.findings, *images]:
            if finding in faults or finding in images:
                offers_older = session.obstacle and prospect.has_older and finding.content_gone
                session.checks.append(Check.of(finding, broken, fix=older if offers_older else ()))
            elif check := self._mild(session, finding):
                session.checks.append(check)
        session.severity = worst(session.checks)
        if session.severity == "repairable":
            self._describe_plan(session, prospect, faults, images)
        if faults and not images and all(fault.upgrade_only for fault in faults):
            session.awaits_upgrade = not self.upgrade_is_evident(session.format)

    def _judge_images(self, session: Session, outcome: Outcome) -> list[Finding]:
        if not (unusable := self.images.unusable(outcome)):
            return []
        mirror, home = Mirror(self._settings), self._settings.home
        if not session.obstacle and not all(map(mirror.attachment, unusable)):
            session.obstacle = "an image is gone, and dshwatch has no copy of it"
        session.needs_consent |= any(trouble != "damaged" for trouble in unusable.values())
        detail = ", ".join(f"{home.image(digest)} is {unusable[digest]}" for digest in list(unusable)[:3])
        seqs = sorted(outcome.images[digest] for digest in unusable)[:50]
        return [Finding(Code.ATTACHMENT_MISSING, detail, count=len(unusable), seqs=seqs)]

    def _mild(self, session: Session, finding: Finding) -> Check | None:
        """What is no fault, or not for certain."""
        if finding.code == Code.NEWER_HARNESS:
            return None  # how much that matters depends on the installed harness
        if not finding.unknown:
            harmless = session.live is True and finding.problem.weight == "unfinished"
            return Check.of(finding, "info" if harmless else "warning")
        if self._harness.knows(finding.unknown):
            return None
        why = self._harness.why_no_say() or "the installed harness cannot tell"
        marks = command_on("repair", session.id, "--ignorable", finding.detail, "--now")
        remark = f"a newer harness may know it, and {why}"
        if finding.code != Code.UNKNOWN_EVENT_TYPE:
            return Check.of(finding, "warning", remark)
        return Check.of(finding, "warning", f"{remark}; mark it only if a plugin wrote it", fix=marks)

    def _describe_plan(
        self, session: Session, prospect: Prospect, faults: list[Finding], images: list[Finding]
    ) -> None:
        steps = [
            step for step in prospect.steps if not step.unknown or self._harness.knows(step.unknown) is False
        ]
        gone = [one for one in faults if prospect.first_action and one.log_is_not_enough]
        session.repair_plans = [
            *(RepairPlan(one.code, one.seqs, prospect.first_action) for one in gone),
            *(RepairPlan(step.code, step.seqs, CATALOGUE[step.code].repair) for step in steps),
            *(RepairPlan(one.code, one.seqs, one.problem.repair) for one in images),
        ]
        session.needs_consent |= any(step.unknown for step in steps)
