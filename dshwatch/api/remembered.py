"""Tells which session a person means, among those in the home and those that only our history knows."""

from collections.abc import Iterable
from pathlib import Path

from dshwatch.api.naming import SeveralMatchError
from dshwatch.errors import UsageError
from dshwatch.history.copies import Copies
from dshwatch.home.layout import Listing, walk
from dshwatch.settings import Settings
lazy from dshwatch.api.diagnosis import Diagnosis


def match_id(wanted: str, ids: Iterable[str]) -> str | None:
    """An exact match, else the one id that starts so."""
    found = sorted({one for one in ids if wanted and one.startswith(wanted)})
    if len(found) > 1 and wanted not in found:
        raise UsageError(f"{wanted} matches {len(found)} sessions: {', '.join(found[:5])}")
    return found[0] if found else None


def session_named(
    name: str, listing: Listing, copies: Copies, others: Iterable[str] = (), loosely: bool = False
) -> str:
    """By its id, the start of that, or the path of its log or folder."""
    catalogue = copies.backups.catalogue()
    ids = {folder.id for folder in listing.folders.values()} | catalogue.logs.keys() | set(others)
    if name in ids or copies.mirror.versions(name):
        return name
    if found := match_id(name, [*ids, *copies.mirror.missing(listing)]):
        return found
    settings = copies.mirror.settings
    try:
        (session,) = Diagnosis(settings).find([name], loosely)
    except SeveralMatchError:
        raise
    except UsageError as error:
        unreadable = [*(one.complaint for one in catalogue.damaged), copies.mirror.trouble]
        raise UsageError("; ".join(filter(None, [str(error), *unreadable]))) from None
    if not Path(session.path).is_relative_to(settings.home.sessions):
        raise UsageError(f"{name} does not lie in {settings.home.sessions}")
    return session.id


def id_to_read(settings: Settings, name: str) -> str:
    """For commands that only read, which also take a part of an id or words from a title.

    A name that fits no session comes back as it is, since a backup or the audit log may still know it.
    """
    try:
        return session_named(name, walk(settings.home.sessions), Copies(settings), loosely=True)
    except SeveralMatchError:
        raise
    except UsageError:
        return name
