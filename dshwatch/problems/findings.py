"""What checking a log comes to. None of it holds conversation text, but for the title and a refusal."""

from typing import Literal

from msgspec import Struct, field, structs

from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.problem import Problem
from dshwatch.problems.variants import Variant


class Unknown(Struct, frozen=True, array_like=True):
    """Something in a format that still grows, which we do not know and a newer harness might."""

    kind: Literal["type", "member", "value", "use"]
    """Loading shows whether a harness knows an event type, member or value. Only a turn shows a `use`."""
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Finding(Struct, frozen=True, omit_defaults=True):
    """All occurrences of one fault."""

    code: Code
    detail: str = ""
    """For people. Decisions read `variant`."""
    writer: str = ""
    """The plugin or tool that wrote the row, where the log tells."""
    upgrade_only: bool = False
    """Only a migration refuses it."""
    unknown: Unknown | None = None
    count: int = 0
    seqs: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    """Line numbers, with the header as 0."""
    variant: Variant | None = None
    quote: str | None = None
    """What the harness says of this very fault, in place of its catalogue row's text. Empty if unknown."""
    only_in_use: bool = False
    """Whatever its catalogue row says, this one loads, and fails only when it is used."""

    @property
    def problem(self) -> Problem:
        return CATALOGUE[self.code]

    @property
    def is_fault(self) -> bool:
        return self.problem.weight == "fault"

    @property
    def error(self) -> str:
        """What the harness says."""
        return self.problem.error.partition(" / ")[0] if self.quote is None else self.quote

    @property
    def shows_on_load(self) -> bool:
        """Whether the newest harness is sure to refuse the log on merely loading it."""
        return self.is_fault and self.problem.shows_on_load and not self.only_in_use

    @property
    def shows_on_load_unmigrated(self) -> bool:
        """Whether a release that writes the log's own, older format is sure to."""
        return self.shows_on_load and self.problem.old_releases_check and not self.upgrade_only

    @property
    def hides_session(self) -> bool:
        own = self.variant.way.hides_session if self.variant else None
        return self.problem.hides_session if own is None else own

    @property
    def content_gone(self) -> bool:
        own = self.variant.way.content_gone if self.variant else None
        return self.problem.content_gone if own is None else own

    @property
    def log_is_not_enough(self) -> bool:
        """Whether mending it may take something from outside the log."""
        return self.content_gone or self.hides_session

    def brief(self) -> Finding:
        """A copy that is small enough to keep."""
        return structs.replace(self, seqs=self.seqs[:50], rows=self.rows[:50])


class Step(Struct, omit_defaults=True):
    """One part of a repair plan."""

    code: Code
    seqs: list[int]
    upgrade_only: bool = False
    unknown: Unknown | None = None


class Role(Struct, frozen=True, array_like=True):
    """How a subagent was started. Its parent's catalog and its own descriptor must agree on it."""

    mode: str
    label: int | None
    """A checksum, since the model words the label."""


class Child(Struct, frozen=True):
    """What a parent's catalog says of one subagent."""

    id: str
    created_at: int
    seq: int
    role: Role


class Refusal(Struct, frozen=True, omit_defaults=True):
    """The provider refused the last turn for its content."""

    error: str
    """The provider's words, which may quote the conversation."""
    ends: list[int]
    """The `turn/end` of each turn that was refused since the last reply or `hide`."""
    suspects: list[int]
    """The messages that may be the cause and are still shown, likeliest first."""
    recurred: bool = False
    """The same error came before the last `hide`, which therefore did not help."""

    def is_stuck(self, mended_through: int = 0) -> bool:
        """Refusals among the first `mended_through` events are from before a repair, and do not count."""
        return sum(end >= mended_through for end in self.ends) >= (1 if self.recurred else 2)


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
    created_at: int | None = None
    updated_at: int | None = None
    """The time of the last row, or else of the header, in milliseconds."""
    parent: str | None = None
    seeded: bool = False
    """It is a fork, and begins with rows of its parent's."""
    folder: str | None = None
    """Where its next turn would run: the last change of directory, or else `cwd`."""
    preset: str | None = None
    """The last one selected, or else the header's."""
    children: list[Child] = field(default_factory=list)
    """In a format that migrates, its own subagents. The migration compares each with that child's header."""
    role: Role | None = None
    """From its own descriptor, if it has exactly one that a migration reads."""
    attachments: list[str] = field(default_factory=list)
    """The digest of every image or file that any row uses."""
    refusal: Refusal | None = None
    newer: list[str] = field(default_factory=list)
    """What it holds that only a later release writes. Then nothing unknown in it is a fault."""

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_fault]

    @property
    def content_gone(self) -> bool:
        return any(fault.content_gone for fault in self.faults)
