"""What is known of a session from outside its log."""

from msgspec import UNSET, Struct, UnsetType


class Hints(Struct, frozen=True, kw_only=True):
    """Facts from its cache record, its parent's log, its folder or a copy. None is ever guessed."""

    cwd: str | UnsetType | None = UNSET
    """The project folder, or None if the session is known to have none."""
    created_at: int | None = None
    parent: str | None = None
    subagent: bool = False
    delegation_depth: int | None = None
    unlisted: bool = False
    """No parent's catalog names it, so no migration will compare its creation time with anything."""
    missing_images: frozenset[str] = frozenset()
    """The digests of images whose files are gone."""
