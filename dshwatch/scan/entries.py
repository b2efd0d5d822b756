"""What the index remembers of one log."""

import time

from msgspec import Struct, field

from dshwatch.platform.files import Stamp
from dshwatch.problems.findings import Outcome, Step

_ROLLBACK_SECONDS = 60


class Entry(Struct, omit_defaults=True):
    stamp: Stamp | None
    """None if the file could not be read, so that it is tried again."""
    outcome: Outcome
    steps: list[Step] = field(default_factory=list)
    obstacle: str = ""
    """Why its faults cannot all be repaired."""
    guessed: bool = False
    """Whether `steps` and `obstacle` are from the codes alone, or from before the last append."""
    committed: int = 0
    """The events that are sure to stay: the harness takes back an append that fails."""
    lost: int = 0
    """How many it had, while it has fewer."""

    def detect_loss(self, before: "Entry | None", own_inode: int | None) -> None:
        """Notice lost events. `own_inode` is that of the last file which one of our jobs put there."""
        if before is None or before.outcome.format != self.outcome.format:
            return
        if not self.stamp or not before.stamp:
            self.committed, self.lost = max(self.committed, before.committed), before.lost
            return
        ours = self.stamp.inode == own_inode != before.stamp.inode
        had = max(before.committed, before.lost)
        if not ours and self.outcome.events < had:
            self.lost = had


def committed_events(stamp: Stamp, events: int, before_last_append: int) -> int:
    return events if time.time() - stamp.modified / 1e9 > _ROLLBACK_SECONDS else before_last_append
