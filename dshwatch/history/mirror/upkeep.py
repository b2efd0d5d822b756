"""The mirror's housekeeping: attachments, what is gone from the home, what has expired, and what is amiss."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from dshwatch import jsontext
from dshwatch.history import own_writes
from dshwatch.history.database import key
from dshwatch.history.mirror.catalog import Version
from dshwatch.history.mirror.copier import Copier
from dshwatch.history.mirror.objects import attachment_root, places_in
from dshwatch.history.mirror.pieces import prefix_for
from dshwatch.history.mirror.reading import DAY, Mirror, root_name
from dshwatch.history.mirror.rebuilding import adopt_pieces
from dshwatch.home.layout import session_of, walk
from dshwatch.platform import files


class Upkeep:
    """Each method makes its own transaction."""

    def __init__(self, mirror: Mirror, copier: Copier) -> None:
        self._mirror, self._copier, self._settings = mirror, copier, mirror.settings
        self._catalog, self._pieces = mirror.catalog, mirror.pieces
        self._keep = mirror.settings.config.mirror.keep_days * DAY
        self._flushed_to = 0

    def follow_settings(self) -> None:
        """Logs left behind in an earlier sessions root are not deleted, and a mirror that is off runs out."""
        root, enabled = root_name(self._settings.home), self._settings.config.mirror.enabled
        if (earlier := self._catalog.note("root")) == root and enabled:
            return
        if not earlier:
            adopt_pieces(self._mirror)
            self._catalog.set_note("begun", str(int(time.time())))
        with self._catalog.transaction():
            for version in self._catalog.versions("state = 'current'"):
                left_behind = os.path.lexists(self._settings.home.root / earlier / version.place)
                if not enabled or (left_behind and not os.path.lexists(self._mirror.log_of(version.place))):
                    version.judged = True
                    self._copier.retire(version, deleted=False)
            self._catalog.set_note("root", root)

    def compare(self, places: set[str]) -> tuple[dict[str, tuple[int, int]], list[int]]:
        """By `stat` alone: the logs whose copy is out of date, each with when it changed and how many bytes
        it is ahead; and the versions whose files something else has been at."""
        behind, suspects = {}, []
        for version in self._catalog.every():
            if version.state != "damaged" and self._pieces.is_suspect(version):
                suspects.append(version.id)
            if version.state == "current":
                places.discard(version.place)
                if not (stamp := files.stamp_of(self._mirror.log_of(version.place))):
                    behind[version.place] = 0, 0
                elif (stamp, stamp.size) != (version.stamp, version.size):
                    behind[version.place] = stamp.modified, max(0, stamp.size - version.size)
        for place in places:
            if stamp := files.stamp_of(self._mirror.log_of(place)):
                behind[place] = stamp.modified, stamp.size
        return behind, suspects

    def flush(self, seconds: float) -> bool:
        """Put what has been appended on the disk, for about this long. Return False once all of it is."""
        deadline, flushed = time.monotonic() + seconds, []
        some = "id IN (SELECT id FROM versions WHERE unsynced AND id > ? ORDER BY id LIMIT 200)"
        for version in self._catalog.versions(some, self._flushed_to):
            self._pieces.sync(version)
            flushed.append(version.id)
            if time.monotonic() > deadline:
                break
        self._flushed_to = max(flushed, default=0)
        if not flushed:
            self._catalog.run("PRAGMA wal_checkpoint(TRUNCATE)")
            return False
        files.sync_folder(self._pieces.folder)
        with self._catalog.transaction():
            for version in self._catalog.versions("unsynced AND id BETWEEN ? AND ?", flushed[0], flushed[-1]):
                version.synced = None
                self._catalog.save(version)
        return True

    def retire_missing(self, places: Iterable[str]) -> None:
        """These logs have been gone for long enough. A session that is somewhere else has only moved."""
        present = {folder.id for folder in walk(self._settings.home.sessions).folders.values()}
        with self._catalog.transaction():
            for place in places:
                log = self._mirror.log_of(place)
                for version in self._catalog.of(session_of(place)):
                    if (version.place, version.state) == (place, "current") and not os.path.exists(log):
                        version.judged = own_writes.removed(self._settings.state, log, version.stamp)
                        self._copier.retire(version, not version.judged and version.session not in present)

    def keep_attachment(self, session_id: str, digest: str) -> bool:
        """Return False if there is no room for it. One that the home lacks is left for a later call."""
        home, objects = self._settings.home, self._mirror.objects
        query = "SELECT places FROM attachments WHERE session = ? AND digest = ?"
        known = [one for (row,) in self._catalog.run(query, key(session_id), digest) for one in _list(row)]
        places, kept = places_in(home, digest), files.stamp_of(objects.folder / digest)
        if kept and known and set(places) <= set(known):
            return True
        for source in (attachment_root(home) / place for place in places):
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if not kept and source.stat().st_size > self._mirror.room():
                    return False
                if not kept and objects.add_attachment(digest, source):
                    kept = files.stamp_of(objects.folder / digest)
        if kept:
            others = self._catalog.run("SELECT places FROM attachments WHERE digest = ? LIMIT 1", digest)
            everywhere = sorted({*known, *places, *(one for (row,) in others for one in _list(row))})
            row = (key(session_id), digest, int(time.time()), jsontext.dumps(everywhere).decode())
            self._catalog.run("INSERT OR REPLACE INTO attachments VALUES (?, ?, ?, ?)", *row)
        return True

    def attachment_is_suspect(self, digest: str) -> bool:
        """Whether something else has been at its file."""
        ((checked,),) = self._catalog.run("SELECT max(checked) FROM attachments WHERE digest = ?", digest)
        stamp = files.stamp_of(self._mirror.objects.folder / digest)
        return bool(checked and stamp and max(stamp.modified, stamp.changed) / 1e9 > checked + 1)

    def scrub_attachment(self, digest: str) -> bool:
        """Whether it is sound. A damaged one is removed, and copied again if the home has it."""
        sound = self._mirror.attachment(digest) is not None
        self._catalog.run("UPDATE attachments SET checked = ? WHERE digest = ?", int(time.time()), digest)
        if not sound:
            files.remove(self._mirror.objects.folder / digest)
        return sound

    def release(self, versions: list[Version]) -> None:
        """Free the bytes of versions that the catalog no longer has, or has only the beginning of."""
        with self._catalog.transaction():
            for version in versions:
                remaining = self._catalog.of(version.session)
                self._pieces.release(version.pieces, remaining)
                if not remaining:
                    self._mirror.release_attachments(version.session)

    def expire(self, is_needed: Callable[[str], bool]) -> float | None:
        """Return when the next version expires. `is_needed` tells whether a log awaits a repair."""
        now, ended = time.time(), self._catalog.versions("state != 'current'")
        expired = [
            one
            for one in ended
            if one.ended + self._keep <= now
            and (one.state == "damaged" or not is_needed(self._mirror.log_of(one.place)))
        ]
        if expired and self._settings.home.sessions.is_dir():
            with self._catalog.transaction():
                for version in expired:
                    self._catalog.drop(version)
            self.release(expired)
        if self._settings.home.sessions.is_dir():
            self._mirror.objects.expire_workspaces(now - self._keep)
        return min((one.ended + self._keep for one in ended if one.ended + self._keep > now), default=None)

    def review_damaged(self) -> list[str]:
        """Return what has not been told yet. A damaged copy goes once its log has been copied again."""
        news, rebuilt = [], []
        if not self._catalog.versions("state = 'damaged'"):
            return []
        with self._catalog.transaction():
            for version in self._catalog.versions("state = 'damaged'"):
                current = (one for one in self._catalog.of(version.session) if one.state == "current")
                anew = any(one.place == version.place and one.size >= version.size for one in current)
                if not version.judged:
                    outcome = "was made anew from the home" if anew else "will not be used"
                    news.append(f"a damaged copy of {version.session} {outcome}")
                    version.judged = True
                    self._catalog.save(version)
                if anew:
                    self._catalog.drop(version)
                    rebuilt.append(version)
        self.release(rebuilt)
        return news

    def remove_strays(self) -> None:
        """A kill or a lost catalog leaves files that no version names. While one may be all that is left of
        a session, it stays for `keep_days`, to be read by hand."""
        strays = set(self._pieces.names())
        strays.difference_update(name for one in self._catalog.every() for name, _ in one.pieces)
        versions = self._catalog.every() if strays else ()
        mirrored = {prefix_for(one.session) for one in versions if one.state == "current"}
        old = time.time() - self._keep
        if not self._settings.home.sessions.is_dir() or int(self._catalog.note("begun") or 0) > old:
            old = 0
        used = {digest for (digest,) in self._catalog.run("SELECT digest FROM attachments")}
        objects = self._mirror.objects.folder
        paths = [self._pieces.folder / name for name in strays]
        paths += [path for path in objects.glob("*") if path.name not in used]
        for path in (*paths, Path(f"{self._catalog.path}.damaged")):
            stamp = files.stamp_of(path)
            if stamp and (path.name.partition("+")[0] + "+" in mirrored or stamp.modified / 1e9 < old):
                files.remove(path)


def _list(stored: str) -> list[str]:
    return jsontext.load_as(stored.encode(), list[str])
