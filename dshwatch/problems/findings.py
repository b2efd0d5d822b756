"""What a check finds, and the ledger in which rules record it."""

from msgspec import Struct, field, structs

from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code


class Finding(Struct, omit_defaults=True):
    """All occurrences of one fault. It never holds conversation text."""

    code: Code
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

    code: Code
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
