"""The daemon's private copy of every log. `Mirror` reads it, and the daemon's `Copier` writes it."""

from dshwatch.history.mirror.reading import Deleted, Mirror, Status

__all__ = ["Deleted", "Mirror", "Status"]
