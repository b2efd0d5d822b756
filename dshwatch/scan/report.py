"""What a scan reports. These Structs are the documented JSON."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.problems.problem import Problem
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
    """The words of a command that deals with it, where a plain `dshwatch repair` does not."""
    needs_consent: bool = False
    """Only a command that names it clears it, never `repair --all` or the daemon."""

    @classmethod
    def of(
        cls, finding: Finding, severity: Severity, remark: str = "", path: str = "", fix: Iterable[str] = ()
    ) -> Check:
        explanation = finding.problem.explanation
        details = "; ".join(filter(None, (finding.detail, remark)))
        return cls(
            finding.code,
            severity,
            f"{explanation} ({details})" if details else explanation,
            finding.seqs,
            finding.count or 1,
            finding.error,
            finding.writer,
            finding.upgrade_only,
            path,
            list(fix),
        )

    @property
    def problem(self) -> Problem:
        return CATALOGUE[self.code]

    @property
    def broken(self) -> bool:
        return self.severity in BROKEN


class RepairPlan(Struct):
    code: Code
    seqs: list[int]
    action: str


class Session(Struct, rename="camel", kw_only=True):
    id: str
    path: str
    format: int
    live: bool | None = False
    """None where this system cannot tell."""
    severity: Severity = "healthy"
    title: str | None = None
    event_count: int = 0
    max_seq: int = -1
    packed_rows: int = 0
    checks: list[Check] = field(default_factory=list)
    repair_plans: list[RepairPlan] = field(default_factory=list)
    obstacle: str = ""
    """Why it is blocked."""
    awaits_upgrade: bool = False
    """It opens today, will not survive an upgrade, and no newer harness is evident."""
    needs_consent: bool = False
    """Its plan touches what we do not know, or brings back what may have been removed on purpose."""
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

    def check(self, code: Code) -> Check | None:
        return next((check for check in self.checks if check.code == code), None)

    def add(self, check: Check) -> None:
        """Take on a check that was made outside its log."""
        self.checks.append(check)
        self.severity = worst(self.checks)
        if not check.broken:
            return
        self.awaits_upgrade = self.awaits_upgrade and check.upgrade_only
        if self.severity == "repairable":
            self.repair_plans.insert(0, RepairPlan(check.code, [], check.problem.repair))
        else:
            self.repair_plans, self.obstacle = [], self.obstacle or "that takes a step of your own"


class Store(Struct):
    severity: Severity = "healthy"
    checks: list[Check] = field(default_factory=list)

    @property
    def stopping(self) -> list[Check]:
        """The checks because of which the harness opens no session at all."""
        return [check for check in self.checks if check.broken and check.problem.stops_store]


class Report(Struct):
    home: str
    validator: str
    """The version of the harness that was consulted, or UNAVAILABLE and why."""
    store: Store
    sessions: list[Session]
    verified: int | None = None
    """With --verify, how many logs the installed harness judged."""
    deleted: int = 0
    """How many deleted sessions the mirror can still bring back."""

    @property
    def broken(self) -> bool:
        return self.store.severity in BROKEN or any(session.broken for session in self.sessions)


def command_on(verb: str, session_id: str, *more: str) -> tuple[str, ...]:
    """The words of a command on one session. In `more`, any further arguments come before the flags."""
    if not session_id.startswith("-"):
        return "dshwatch", verb, session_id, *more
    flags = next((at for at, word in enumerate(more) if word.startswith("-")), len(more))
    return "dshwatch", verb, *more[flags:], "--", session_id, *more[:flags]


def worst(checks: Iterable[Check]) -> Severity:
    present = {check.severity for check in checks}
    return next((severity for severity in reversed(SEVERITIES) if severity in present), "healthy")


def health_line(
    counts: Counter[Severity], pending: int | None, total: int = 0, store: Store | None = None
) -> str:
    """With a `total` above that of the counts, the line is marked as partial."""
    known = counts.total()
    parts = [
        f"dshwatch: {plural(max(known, total), 'session')}: "
        + ", ".join(f"{counts[name]} {name}" for name in SEVERITIES)
    ]
    if pending is not None:
        parts.append(f"{plural(pending, 'job')} pending")
    if store and (faults := [one for one in store.checks if one.broken and not one.problem.mended_with_log]):
        codes = ", ".join(dict.fromkeys(check.code for check in store.stopping or faults))
        parts.append(
            f"{'the harness can open none of them' if store.stopping else 'the store is broken'}: {codes}"
        )
    return "; ".join(parts) + partial_mark(known, total)


def partial_mark(done: int, total: int) -> str:
    return f" (partial scan: {done} of {total})" if done < total else ""
