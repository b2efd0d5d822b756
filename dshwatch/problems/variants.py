"""The ways in which one problem shows, where a decision or the harness's error depends on the way."""

from enum import StrEnum, auto


class Variant(StrEnum):
    SEQS_SKIPPED = auto()
    SEQS_REUSED = auto()
    REPLY_REPLACES = auto()
    NO_LINE_END = auto()
