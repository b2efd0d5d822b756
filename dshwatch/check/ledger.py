"""Where rules record what they find."""

from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding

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
        self._found: dict[str, dict[tuple[str, str], Finding]] = {}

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
        novel: str = "",
    ) -> None:
        problem = CATALOGUE[code]
        if problem.follows and self.doubt and (self.doubt != "log" or problem.follows == "log"):
            return
        varieties = self._found.setdefault(code, {})
        key = (detail[:200], writer[:80])
        if key not in varieties and len(varieties) >= _MAX_VARIETIES and not (novel and len(varieties) < 200):
            key = ("and others", "")
        if (finding := varieties.get(key)) is None:
            migration = self.version < NEWEST_FORMAT and (problem.upgrade if upgrade is None else upgrade)
            novel = novel if self.version == NEWEST_FORMAT else ""
            finding = varieties[key] = Finding(code, *key, migration, novel)
        row, seq = at or self.here
        if not finding.rows or finding.rows[-1] != row:
            finding.count += 1
            finding.rows.append(row)
            finding.seqs += [seq] if row else []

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
        return [finding for varieties in self._found.values() for finding in varieties.values()]
