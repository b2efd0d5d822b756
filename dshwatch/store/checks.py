"""Builds the checks of the store."""

from collections.abc import Sequence

from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.scan.report import Check, Severity


def store_check(
    code: Code,
    severity: Severity,
    path: object,
    detail: str = "",
    fix: Sequence[str] = (),
    quote: str | None = None,
) -> Check:
    """`fix` is the dshwatch command that clears it where `repair --all` does not, as the user must choose."""
    check = Check.of(Finding(code, str(path), quote=quote), severity, detail, str(path))
    check.fix, check.needs_consent = ["dshwatch", *fix, "--now"] if fix else [], bool(fix)
    return check
