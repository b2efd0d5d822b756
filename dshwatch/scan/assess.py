"""Derives a session's severity from its raw findings and from what is true right now."""

import functools

from dshwatch.harness.installed import InstalledHarness
from dshwatch.home.layout import Folder, Home, Listing, generation
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.scan.entries import Entry
from dshwatch.scan.report import Check, RepairPlan, Session, Severity, worst


class Assessor:
    def __init__(self, home: Home, listing: Listing, opinion: InstalledHarness) -> None:
        self._home, self._listing, self._harness = home, listing, opinion

    @functools.cached_property
    def _newest_in_home(self) -> int:
        names = {name for folder in self._listing.folders.values() for name in folder.names}
        return max(map(generation, names), default=0)

    def upgrade_is_evident(self, version: int) -> bool:
        return self._newest_in_home > version or self._harness.reads(version + 1)

    def is_fault(self, finding: Finding) -> bool:
        """What we do not know in v4 is a fault only if the installed harness does not know it either."""
        return finding.is_fault and (not finding.novel or self._harness.knows(finding.novel) is False)

    def missing_images(self, outcome: Outcome) -> dict[str, int]:
        return {
            digest: seq for digest, seq in outcome.images.items() if not self._home.image(digest).exists()
        }

    def assess(self, folder: Folder, entry: Entry, live: bool) -> Session:
        outcome = entry.outcome
        identity, events = outcome.id or folder.id, outcome.events
        session = Session(
            identity,
            folder.log,
            outcome.format,
            live,
            "healthy",
            outcome.title,
            events,
            events - 1,
            outcome.packed_rows,
            [],
            [],
        )
        if outcome.findings or outcome.images or entry.lost:
            self._judge(session, entry)
        return session

    def _judge(self, session: Session, entry: Entry) -> None:
        findings = list(entry.outcome.findings)
        if entry.lost:
            findings.append(Finding(Code.EVENTS_LOST, f"{entry.lost} then, {session.event_count} now"))
        faults = list(filter(self.is_fault, findings))
        if entry.obstacle and faults and len(faults) < len(entry.outcome.faults) and not entry.guessed:
            from dshwatch.scan.examine import examine

            entry = examine(session.path, self.is_fault)  # the obstacle may lie in what is no fault after all
        session.obstacle = entry.obstacle if faults else ""
        if missing := self.missing_images(entry.outcome):
            paths = ", ".join(str(self._home.image(digest)) for digest in list(missing)[:3])
            findings.append(
                Finding(
                    Code.ATTACHMENT_MISSING, paths, count=len(missing), seqs=sorted(missing.values())[:50]
                )
            )
            faults.append(findings[-1])
            session.obstacle = session.obstacle or "an image is gone"
        broken: Severity = "blocked" if session.obstacle else "repairable"
        for finding in findings:
            if finding in faults:
                session.checks.append(Check.of(finding, broken))
            elif not finding.novel:
                unfinished = session.live and CATALOGUE[finding.code].weight == "unfinished"
                session.checks.append(Check.of(finding, "info" if unfinished else "warning"))
            elif self._harness.knows(finding.novel) is None:
                why = self._harness.cannot_judge_v4() or "the installed harness cannot tell"
                session.checks.append(Check.of(finding, "warning", f"a newer harness may know it, and {why}"))
        session.severity = worst(session.checks)
        steps = [step for step in entry.steps if not step.novel or self._harness.knows(step.novel) is False]
        if session.severity == "repairable":
            session.repair_plans = [
                RepairPlan(step.code, step.seqs, CATALOGUE[step.code].repair) for step in steps
            ]
            session.needs_consent = any(step.novel for step in steps)
        if faults and all(fault.upgrade for fault in faults):
            session.awaits_upgrade = not self.upgrade_is_evident(session.format)
