"""Lists the mirror's pieces in a new catalog, after the one that named them was lost or damaged."""

import itertools
import os
import time

from dshwatch.history.mirror.catalog import Version
from dshwatch.history.mirror.pieces import Name, crc_of, prefix_for
from dshwatch.history.mirror.reading import Mirror
from dshwatch.home.layout import walk
from dshwatch.platform import files


def _chain(last: Name, siblings: dict[str, Name], size: int) -> list[tuple[str, int]] | None:
    """The pieces of the version that ends with all of `last`. None if one is gone."""
    chain, piece = [(last.file, size)], last
    while piece.follows:
        if len(chain) > len(siblings) or piece.follows[0] not in siblings:
            return None
        length, piece = piece.follows[1], siblings[piece.follows[0]]
        chain.append((piece.file, length))
    return chain[::-1]


def _identity(mirror: Mirror, first: str, log_name: str) -> tuple[str, str] | None:
    """The session and place that a header tells of."""
    match mirror.pieces.header(first):
        case {"type": "session", "id": str(session), **rest} if first.startswith(prefix_for(session)):
            cwd, home = rest.get("cwd"), mirror.settings.home
            folder = home.folder(cwd if type(cwd) is str else None, session)
            return session, "/".join([*folder.split(os.sep)[-2:], log_name])
    return None


def _versions(mirror: Mirror, names: list[Name]) -> list[Version]:
    """One for each piece of a session, oldest first. None at all if a piece cannot be placed."""
    siblings, found = {name.token: name for name in names}, []
    for name in names:
        stamp = files.stamp_of(mirror.pieces.path(name.file))
        chain = _chain(name, siblings, stamp.size) if stamp else None
        if not stamp or not chain or not (identity := _identity(mirror, chain[0][0], name.log)):
            return []
        version = Version(session=identity[0], place=identity[1], pieces=chain, stamp=stamp, judged=True)
        size, version.crc = crc_of(mirror.pieces.blocks(chain))
        if size != version.size:
            return []
        version.anchor, version.written = mirror.pieces.anchor(version), stamp.modified / 1e9
        version.touched = mirror.pieces.last_change(version) or 0
        found.append(version)
    return sorted(found, key=lambda one: one.stamp.modified)


def adopt_pieces(mirror: Mirror) -> None:
    """Each becomes an earlier version as of now. The latest of a session that is gone is its deleted log."""
    catalog, now = mirror.catalog, time.time()
    unnamed = set(mirror.pieces.names()) - {name for one in catalog.every() for name, _ in one.pieces}
    if not (names := list(filter(None, map(Name.of, sorted(unnamed))))):
        return
    present = {folder.id for folder in walk(mirror.settings.home.sessions).folders.values()}
    catalog.set_note("last-id", str(int(now)))  # a loss or a job may still name a number of the old catalog
    for _, of_session in itertools.groupby(names, lambda name: name.prefix):
        versions = _versions(mirror, list(of_session))
        latest = {version.name: version for version in versions}
        with catalog.transaction():
            for version in versions:
                is_last = latest[version.name] is version and version.session not in present
                version.state, version.ended = "deleted" if is_last else "replaced", now
                catalog.save(version)
