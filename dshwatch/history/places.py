"""Paths as they are stored: relative to the home, so that they still hold once it has moved."""

from msgspec import Struct


class Roots(Struct, frozen=True):
    """The sessions and storages roots that a job or a backup is for, as stored paths."""

    sessions: str
    storages: str
