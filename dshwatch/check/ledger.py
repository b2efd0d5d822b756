"""Where rules record what they find."""

from typing import Any

from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Unknown
from dshwatch.problems.variants import Variant

_MAX_VARIETIES = 12
"""Findings of one code with different details. Past that they are counted together."""


Place = tuple[int, int]
"""A line number and a seq."""


class Ledger:
    __slots__ = ("_found", "doubt", "row", "seq", "version")

    def __init__(self, version: int) -> None:
        self.version = version
        self.row = 0
        self.seq = 0
        self.doubt = ""
        """`turn` or `log` while damage makes rules of that reach unreliable; `both` right after a hole."""
        self._found: dict[Code, dict[Any, tuple[list[int], list[int]]]] = {}

    @property
    def here(self) -> Place:
        return self.row, self.seq

    def report(
        self,
        code: Code,
        detail: str = "",
        *,
        at: Place | None = None,
        writer: str = "",
        upgrade: bool | None = None,
        unknown: Unknown | None = None,
        variant: Variant | None = None,
        only_in_use: bool = False,
    ) -> None:
        problem = CATALOGUE[code]
        if problem.follows and self.doubt and (self.doubt != "log" or problem.follows == "log"):
            return
        varieties = self._found.setdefault(code, {})
        migration = self.version < NEWEST_FORMAT and (problem.upgrade_only if upgrade is None else upgrade)
        unknown = unknown if self.version == NEWEST_FORMAT else None
        key = (detail[:200], writer[:80], migration, unknown, variant, only_in_use)
        if (
            key not in varieties
            and len(varieties) >= _MAX_VARIETIES
            and not (unknown and len(varieties) < 200)
        ):
            key = (
                "and others",
                "",
                migration,
                unknown and Unknown(unknown.kind, "others"),
                variant,
                only_in_use,
            )
        rows, seqs = varieties.setdefault(key, ([], []))
        row, seq = at or self.here
        if not rows or rows[-1] != row:
            rows.append(row)
            seqs += [seq] if row else []

    def suppress_followups(self, hole: bool = False) -> None:
        """A row is unusable or missing: do not blame the rows after it for that."""
        self.doubt = "both" if hole or self.doubt in ("log", "both") else "turn"

    def new_turn(self) -> None:
        self.doubt = "log" if self.doubt in ("log", "both") else ""

    def fork(self) -> "Ledger":
        """An empty ledger for what holds only as long as the log ends here."""
        ledger = Ledger(self.version)
        ledger.row, ledger.seq = self.here
        ledger.doubt = "log" if self.doubt in ("log", "both") else ""
        return ledger

    def findings(self) -> list[Finding]:
        return [
            Finding(code, *key[:4], len(rows), seqs[:], rows[:], key[4], "", key[5])
            for code, varieties in self._found.items()
            for key, (rows, seqs) in varieties.items()
        ]
