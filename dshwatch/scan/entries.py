"""What the index remembers of one log."""

from msgspec import Struct, field

from dshwatch.platform.files import Stamp
from dshwatch.problems.findings import Outcome, Step


class Entry(Struct, omit_defaults=True):
    stamp: Stamp | None
    """None if the file could not be checked, so that it is tried again."""
    outcome: Outcome
    steps: list[Step] = field(default_factory=list)
    obstacle: str = ""
    """Why its faults cannot all be repaired from the log alone."""
    guessed: bool = False
    """Whether `steps` and `obstacle` are from the codes alone, or from before the last append."""
    committed: int = 0
    """The events before the last append, which the harness takes back if it fails."""
    anchor: int = 0
    """A checksum of the file's last bytes, which tells later whether it has only grown."""


def fault_kinds(outcome: Outcome) -> set[tuple[str, str]]:
    """What stays the same while a broken log merely grows."""
    return {(fault.code.value, fault.detail) for fault in outcome.faults}
