"""Sets the installed harness's verdict on every log beside ours."""

import contextlib

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.formats.traits import NEWEST_FORMAT, TRAITS
from dshwatch.harness.probe import ProbeError, Sample
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.scan.report import Check, Report, Session
from dshwatch.scan.scanner import Progress, Scanner

_BATCH = 200
"""How many logs are copied at once, and loaded by one start of the harness."""


def _disagreement(scanner: Scanner, session: Session, refusal: str) -> str:
    outcome = scanner.entries[session.path].outcome
    if refusal:
        return "" if session.broken or outcome.newer else f"it refuses the log: {refusal[:300]}"
    faults = filter(scanner.assessor.is_fault, outcome.findings)
    migrates = scanner.harness.reads(NEWEST_FORMAT)
    certain = any(one.shows_on_load if migrates else one.shows_on_load_unmigrated for one in faults)
    return "it loads the log" if certain else ""


def verify(diagnosis: Diagnosis, report: Report, progress: Progress | None = None) -> None:
    """Add a check for each disagreement."""
    scanner = diagnosis.scanner
    samples = [
        Sample(session.path, session.id, entry.outcome.cwd, session.format, parent=session.parent)
        for session in report.sessions
        if (entry := scanner.entries[session.path]).stamp and entry.outcome.id and session.format in TRAITS
        # Such a log would make the harness refuse its parent too.
        if not any(finding.problem.breaks_listing for finding in entry.outcome.findings)
    ]
    refusals: dict[str, str] = {}
    with contextlib.suppress(ProbeError):  # `verified` says how far it came
        for at in range(0, len(samples) or 1, _BATCH):
            if progress:
                progress(at, len(samples))
            refusals |= scanner.harness.refusals(samples[at : at + _BATCH])
    for session in report.sessions:
        if session.path in refusals and (detail := _disagreement(scanner, session, refusals[session.path])):
            session.add(Check.of(Finding(Code.HARNESS_DISAGREES, detail), "warning"))
    diagnosis.note_validator(report)
    report.verified = len(refusals)
