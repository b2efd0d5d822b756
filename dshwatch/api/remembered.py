"""Tells which session a person means, among those in the home and those that only our history knows."""

import contextlib
import os
from collections.abc import Iterable

from dshwatch.errors import UsageError
from dshwatch.history.copies import Copies
from dshwatch.home.layout import Listing
from dshwatch.settings import Settings


def match_id(wanted: str, ids: Iterable[str]) -> str | None:
    """An exact match, else the one id that starts so."""
    found = sorted({one for one in ids if wanted and one.startswith(wanted)})
    if len(found) > 1 and wanted not in found:
        raise UsageError(f"{wanted} matches {len(found)} sessions: {', '.join(found[:5])}")
    return found[0] if found else None


def session_named(name: str, listing: Listing, copies: Copies, others: Iterable[str] = ()) -> str:
    """By its id, the start of that, or the path of its log or folder."""
    catalogue = copies.backups.catalogue()
    ids = {folder.id for folder in listing.folders.values()} | catalogue.logs.keys() | set(others)
    if name in ids or copies.mirror.versions(name):
        return name
    if found := match_id(name, [*ids, *copies.mirror.missing(listing)]):
        return found
    path = os.path.realpath(os.path.expanduser(name))
    if folder := listing.folders.get(path) or listing.folders.get(os.path.dirname(path)):
        return folder.id
    complaint = f"no session {name} in {copies.mirror.settings.home.sessions} or among its copies"
    raise UsageError("; ".join([complaint, *(one.complaint for one in catalogue.damaged)]))


def id_to_read(settings: Settings, name: str) -> str:
    """For commands that only read, which also take a part of an id or words from a title.

    A name that fits no session comes back as it is, since a backup or the audit log may still know it.
    """
    from dshwatch.api.diagnosis import Diagnosis
    from dshwatch.api.naming import SeveralMatchError

    diagnosis = Diagnosis(settings)
    try:
        with contextlib.suppress(UsageError):
            return session_named(name, diagnosis.scanner.listing, Copies(settings))
        return diagnosis.find([name], loosely=True)[0].id
    except SeveralMatchError:
        raise
    except UsageError:
        return name
