"""Sets the installed harness's verdict on every log beside ours."""

import re

from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.harness.probe import ProbeError, Sample
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.scan.report import BROKEN, Check, Report, Session, worst
from dshwatch.scan.scanner import Scanner
from dshwatch.store.placement import PLACEMENT_CODES

_SHOW_ONLY_LATER = (
    Code.LONE_SURROGATE,
    Code.CONTENT_UNSENDABLE,
    Code.ATTACHMENT_MISSING,
    Code.COMPACTION_SPLITS_CALL,
    Code.FRAME_DAMAGED,
    Code.ROW_UNREADABLE,
    Code.SEQ_GAP,
    *PLACEMENT_CODES,
)
"""Faults that loading may not show: the next request fails, or the end of the log is dropped in silence."""
_BEFORE_V4_TOO = (Code.TOOL_CALL_ID_REPEATED, Code.TOOL_CALL_UNANSWERED)
_USED_LATER = r"\.(content|tools\[\]|inserted\[\]\.role)"
_BATCH = 200
"""The harness lists the whole store for each old log that it opens."""


def _should_refuse(session: Session, migrates: bool) -> bool:
    hidden = _SHOW_ONLY_LATER if migrates else _SHOW_ONLY_LATER + _BEFORE_V4_TOO
    faults = [check for check in session.checks if check.severity in BROKEN and check.code not in hidden]
    if session.format > 2:  # these formats leave content and tools to the next request
        faults = [check for check in faults if not re.search(_USED_LATER, check.message)]
    return any(migrates or not check.upgrade_only for check in faults)


def verify(scanner: Scanner, report: Report) -> None:
    """Add a check for each disagreement."""
    outcomes = {one.path: scanner.entries[one.path] for one in report.sessions if one.format <= NEWEST_FORMAT}
    sessions = [one for one in report.sessions if one.path in outcomes and outcomes[one.path].stamp]
    samples = [Sample(one.path, one.id, outcomes[one.path].outcome.cwd, one.format) for one in sessions]
    # These break the listing, and with it the opening of every other old log.
    alone = {
        one.path for one in sessions if any(check.code == Code.RETIRED_HEADER_FIELD for check in one.checks)
    }
    samples = [one for one in samples if one.path not in alone and outcomes[one.path].outcome.id]
    refusals: dict[str, str] = {}
    try:
        for at in range(0, len(samples) or 1, _BATCH):
            refusals |= scanner.harness.refusals(samples[at : at + _BATCH])
    except ProbeError:
        pass  # the report's validator line says why
    migrates = scanner.harness.reads(NEWEST_FORMAT)
    for session in sessions:
        refusal = refusals.get(session.path)
        if refusal and not session.broken:
            session.checks.append(
                Check.of(Finding(Code.HARNESS_DISAGREES, f"it refuses the log: {refusal[:300]}"), "warning")
            )
        elif refusal == "" and _should_refuse(session, migrates):
            session.checks.append(Check.of(Finding(Code.HARNESS_DISAGREES, "it loads the log"), "warning"))
        session.severity = worst(session.checks)
    scanner.note_validator(report)
    report.verified = len(refusals)
