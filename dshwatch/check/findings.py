"""What a check finds, and the ledger in which rules record it."""

from msgspec import Struct, field, structs

from dshwatch.check.catalogue import CATALOGUE, NEWEST_FORMAT

_MAX_VARIETIES = 12
"""Findings of one code with different details. Past that they are counted together."""


class Finding(Struct, omit_defaults=True):
    """All occurrences of one fault. It never holds conversation text."""

    code: str
    detail: str = ""
    writer: str = ""
    """The plugin or tool that wrote the row, where the log tells."""
    upgrade: bool = False
    """Only a migration refuses it."""
    novel: str = ""
    """What we do not know in a v4 log, where a newer harness might."""
    count: int = 0
    seqs: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    """Line numbers, with the header as 0."""

    @property
    def is_fault(self) -> bool:
        return CATALOGUE[self.code].weight == "fault"

    def brief(self) -> "Finding":
        """A copy that is small enough to keep."""
        return structs.replace(self, seqs=self.seqs[:50], rows=[])


class Step(Struct, omit_defaults=True):
    """One part of a repair plan."""

    code: str
    seqs: list[int]
    upgrade: bool = False
    novel: str = ""


class Outcome(Struct, omit_defaults=True):
    """What checking a log, or the part of it so far, came to."""

    format: int
    id: str | None = None
    """From the header, if that can be read."""
    cwd: str | None = None
    subagent: bool = False
    title: str | None = None
    events: int = 0
    packed_rows: int = 0
    findings: list[Finding] = field(default_factory=list)
    images: dict[str, int] = field(default_factory=dict)
    """The digests of the images that the model is still shown, each with a seq that shows it."""

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_fault]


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
        code: str,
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

    def shake(self, hole: bool = False) -> None:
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
