"""What a scan reports. These Structs are the documented JSON."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.text import plural

Severity = Literal["info", "healthy", "warning", "repairable", "blocked"]
SEVERITIES: tuple[Severity, ...] = ("healthy", "warning", "repairable", "blocked")
BROKEN = ("repairable", "blocked")


class Check(Struct, rename="camel"):
    code: Code
    severity: Severity
    message: str
    seqs: list[int] = field(default_factory=list)
    """The first 50."""
    count: int = 1
    harness_error: str = ""
    writer: str = ""
    upgrade_only: bool = False
    path: str = ""
    fix: list[str] = field(default_factory=list)
    """The words after `dshwatch` of the command that clears it, where a plain `repair` does not."""
    needs_consent: bool = False
    """Only a command that names it clears it, never `repair --all` or the daemon."""

    @classmethod
    def of(cls, finding: Finding, severity: Severity, remark: str = "", path: str = "") -> "Check":
        problem = CATALOGUE[finding.code]
        details = "; ".join(filter(None, (finding.detail, remark)))
        message = f"{problem.explanation} ({details})" if details else problem.explanation
        return cls(
            finding.code,
            severity,
            message,
            finding.seqs,
            finding.count or 1,
            problem.error,
            finding.writer,
            finding.upgrade,
            path,
        )


class RepairPlan(Struct):
    code: Code
    seqs: list[int]
    action: str


class Session(Struct, rename="camel"):
    id: str
    path: str
    format: int
    live: bool
    severity: Severity
    title: str | None
    event_count: int
    max_seq: int
    packed_rows: int
    checks: list[Check]
    repair_plans: list[RepairPlan]
    obstacle: str = ""
    """Why it is blocked."""
    awaits_upgrade: bool = False
    """It opens today, will not survive an upgrade, and no newer harness is evident."""
    needs_consent: bool = False
    """Its plan marks or removes something in v4 that we do not know, which the daemon never queues."""
    cwd: str | None = None
    """Its project folder."""
    updated_at: str | None = None
    bytes: int = 0
    parent: str | None = None
    subagent: bool = False
    archived: bool = False
    deleted: bool = False
    """Only the mirror has it, and `path` is where it lay."""

    @property
    def broken(self) -> bool:
        return self.severity in BROKEN


class Store(Struct):
    severity: Severity = "healthy"
    checks: list[Check] = field(default_factory=list)


class Report(Struct):
    home: str
    validator: str
    """The version of the harness that was consulted, or UNAVAILABLE and why."""
    store: Store
    sessions: list[Session]
    verified: int | None = None
    """With --verify, how many logs the installed harness judged."""

    @property
    def broken(self) -> bool:
        return self.store.severity in BROKEN or any(session.broken for session in self.sessions)


def worst(checks: Iterable[Check]) -> Severity:
    present = {check.severity for check in checks}
    return next((severity for severity in reversed(SEVERITIES) if severity in present), "healthy")


def health_line(severities: Iterable[Severity], pending: int | None, total: int = 0) -> str:
    """With a `total` above the number of severities, the line is marked as partial."""
    counts = Counter(severities)
    known = counts.total()
    line = f"dshwatch: {plural(max(known, total), 'session')}: " + ", ".join(
        f"{counts[name]} {name}" for name in SEVERITIES
    )
    return (
        line + ("" if pending is None else f"; {plural(pending, 'job')} pending") + partial_mark(known, total)
    )


def partial_mark(done: int, total: int) -> str:
    return f" (partial scan: {done} of {total})" if done < total else ""
