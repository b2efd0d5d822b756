"""What a salvage can give up, and how that is said."""

from collections import Counter
from enum import Enum


class Loss(Enum):
    """Each is worded for one, and for several."""

    BYTES = "part of the file cannot be read", "{:,} parts of the file cannot be read"
    EVENTS = "1 event is missing from the conversation", "{:,} events are missing from the conversation"
    HEADER = ("the session's first line was lost, and is rebuilt",)
    IMAGE = "an image is gone, and a note stands for it", "{:,} images are gone, and notes stand for them"
    RETOLD = (
        "a message that fits nowhere is kept as a note",
        "{:,} messages that fit nowhere are kept as notes",
    )
    SET_ASIDE = (
        "a damaged record is moved to the audit record",
        "{:,} damaged records are moved to the audit record",
    )
    FORK = ("it no longer tells which part it inherited from another session",)
    BRANCH = (
        "what was written in one more window is kept only in the audit record and the backup",
        "what was written in {:,} more windows is kept only in the audit record and the backup",
    )
    WINDOW = (
        "in one place the log does not tell which window went on, so the likelier was taken",
        "in {:,} places the log does not tell which window went on, so the likelier was taken",
    )


def summarise(losses: Counter[Loss]) -> list[str]:
    return [loss.value[-(losses[loss] > 1)].format(losses[loss]) for loss in Loss if losses[loss]]
