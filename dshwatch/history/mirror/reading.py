"""What any process can ask of the mirror, whether or not the daemon runs."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from dshwatch import jsontext
from dshwatch.errors import RefusedError
from dshwatch.history.database import DamagedError, DatabaseError, key, text_of
from dshwatch.history.mirror.catalog import Catalog, Summary, Version
from dshwatch.history.mirror.objects import Objects, attachment_root
from dshwatch.history.mirror.pieces import Pieces, crc_of, first_bytes, prefix_for
from dshwatch.home.layout import Home, Listing, generation, walk
from dshwatch.platform import files
from dshwatch.settings import Settings
from dshwatch.text import exact_time, plural, size
lazy from dshwatch.history import own_writes
lazy from dshwatch.history.copy import Copy
lazy from dshwatch.logs.follow import check_file
lazy from dshwatch.scratch import scratch_folder

DAY = 86400
_BRIEF_BYTES = 1_000_000


class Deleted(Struct, frozen=True):
    id: str
    place: str
    title: str | None
    cwd: str | None
    parent: str | None
    subagent: bool
    format: int
    events: int
    size: int
    updated_at: int
    """In milliseconds."""
    deleted_at: str
    expires_at: str
    """Both in ISO 8601. While no daemon has seen the deletion, they are counted from now."""


class Status(Struct, frozen=True, rename="camel"):
    enabled: bool
    path: str
    protected: int
    """How many sessions it holds as they were when the daemon last saw them."""
    bytes: int
    paused: str
    """Why it copies nothing just now, if so."""
    damaged: str
    """What is wrong with it, or was within the last day."""


def root_name(home: Home) -> str:
    """Names the sessions root in a way that still holds when the home moves."""
    inside = home.sessions.is_relative_to(home.root)
    return (home.sessions.relative_to(home.root) if inside else home.sessions).as_posix()


class Mirror:
    """A damaged catalog reads as an empty one, and `status` says so. No file stays open between calls."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, settings.state / "mirror"
        self.catalog, self.pieces = Catalog(self.folder), Pieces(self.folder)
        self.objects = Objects(self.folder)
        self.trouble = ""
        """Why the catalog could not be read, if so."""

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with contextlib.closing(self.catalog):
                yield
        except DamagedError as error:
            self.trouble = (
                f"{error}; a running daemon makes it anew, and `dshwatch service install` starts one"
            )
        except DatabaseError as error:
            self.trouble = str(error)

    def log_of(self, place: str) -> str:
        return f"{self.settings.home.sessions}{os.sep}{place.replace('/', os.sep)}"

    def versions(self, session_id: str) -> list[Version]:
        """Newest first, without those that are known to be damaged."""
        with self._reading():
            return _newest_first(self.catalog.of(session_id))
        return []

    def copies(self, session_id: str) -> list[Copy]:
        """Every version of every generation, newest first."""
        versions = [one for one in self.versions(session_id) if one.pieces]
        return list(map(self._copy, sorted(versions, key=lambda one: -generation(one.name))))

    def last_files(self, session_id: str) -> list[Copy]:
        """What the session's folder held when it was last seen, highest generation first."""
        return list(map(self._copy, _last_files(self.versions(session_id))))

    def _job_came_after(self, version: Version) -> bool:
        write = own_writes.last(self.settings.state, self.log_of(version.place))
        return bool(write and write.written and write.came_after(version.stamp))

    def uncompared(self, session_id: str) -> list[Version]:
        """Earlier versions that no scan has compared with what replaced them, which was no job of ours."""
        earlier = (one for one in self.versions(session_id) if one.state == "replaced" and not one.judged)
        return [one for one in earlier if one.pieces and not self._job_came_after(one)]

    def last_may_be_cut(self, session_id: str) -> bool:
        """Whether an earlier version may hold more than the last, although no loss is known."""
        last = _last_files(self.versions(session_id))[:1]
        return any(map(self._job_came_after, last)) or bool(self.uncompared(session_id))

    def _copy(self, version: Version) -> Copy:
        return Copy(
            id=version.copy_id,
            session=version.session,
            kind="mirror",
            time=exact_time(version.written),
            place=version.place,
            size=version.size,
            extract=functools.partial(self.extract, version),
        )

    def extract(self, version: Version, scratch: Path) -> Path:
        target = files.private_folder(scratch / version.copy_id) / version.name
        for expected in filter(None, ((version.size, version.crc), version.synced)):
            with files.create_private(target) as file:
                blocks = self.pieces.blocks(first_bytes(version.pieces, expected[0]))
                copied = crc_of(block for block in blocks if file.write(block))
            if copied == expected and (expected[0] or not version.size):
                return target
        files.remove(target)
        self.amend(version, state="damaged", ended=version.ended or time.time(), judged=False)
        raise RefusedError(f"the mirror's copy {version.copy_id} is damaged: it does not match its checksum")

    def amend(self, version: Version, **changes: object) -> None:
        """Unless the version has been changed or forgotten since it was read."""
        with self._reading(), self.catalog.transaction():
            for stored in self.catalog.versions("id = ?", version.id):
                if (stored.pieces, stored.crc) == (version.pieces, version.crc):
                    self.catalog.save(structs.replace(stored, **changes))

    def missing(self, listing: Listing) -> dict[str, Version]:
        """By id, the last log of each session that has left the home, other than by a job of ours."""
        last: dict[str, Version] = {}
        with self._reading():
            ours = self.catalog.note("root") == root_name(self.settings.home)
            states = "state IN ('current', 'deleted')" if ours else "state = 'deleted'"
            ids = {
                text_of(one) for (one,) in self.catalog.read(f"SELECT session FROM versions WHERE {states}")
            }
            if ids:
                ids -= {folder.id for folder in listing.folders.values()}
            hidden = tuple(path + os.sep for path in listing.unreadable)
            for session_id in sorted(ids):
                versions = _newest_first(self.catalog.of(session_id))
                for version in _last_files(versions)[:1]:
                    log = self.log_of(version.place)
                    kept = version if version.pieces else last_with_bytes(versions)
                    if not kept or log.startswith(hidden) or os.path.lexists(log):
                        continue
                    if version.ended or not own_writes.removed(self.settings.state, log, version.stamp):
                        last[session_id] = kept
        return last

    def deleted(self, listing: Listing | None = None) -> list[Deleted]:
        """The sessions that are gone from the home and can be restored."""
        if not files.exists(self.catalog.path):
            return []
        versions = self.missing(listing or walk(self.settings.home.sessions)).values()
        return [
            self._deleted(one, about) for one in versions if (about := one.summary or self._summarise(one))
        ]

    def deleted_briefly(self) -> list[Deleted]:
        """Those that the daemon has found gone for good. Of many or long logs, only the header is read."""
        with self._reading():
            if not self.catalog.read("SELECT 1 FROM versions WHERE state = 'deleted' LIMIT 1"):
                return []
        found, budget = [], _BRIEF_BYTES
        for version in self.missing(walk(self.settings.home.sessions)).values():
            if version.ended:
                budget -= 0 if version.summary else version.size + _BRIEF_BYTES // 20
                summary = version.summary or (self._summarise(version) if budget > 0 else None)
                found.append(self._deleted(version, summary or self._from_header(version)))
        return found

    def _from_header(self, version: Version) -> Summary:
        cwd = self.pieces.header(version.pieces[0][0]).get("cwd")
        updated = version.stamp.modified // 1_000_000
        return Summary(
            generation(version.name), 0, cwd=cwd if isinstance(cwd, str) else None, updated_at=updated
        )

    def _deleted(self, version: Version, summary: Summary) -> Deleted:
        ended = version.ended or time.time()
        return Deleted(
            id=version.session,
            place=version.place,
            size=version.size,
            deleted_at=exact_time(ended),
            expires_at=exact_time(ended + self.settings.config.mirror.keep_days * DAY),
            **structs.asdict(summary),
        )

    def _summarise(self, version: Version) -> Summary | None:
        try:
            with self.extracted(version) as path:
                one = check_file(path)
        except RefusedError, OSError:
            return None
        updated = one.updated_at or version.stamp.modified // 1_000_000
        summary = Summary(one.format, one.events, one.title, one.cwd, one.parent, one.subagent, updated)
        self.amend(version, summary=summary)
        return summary

    @contextlib.contextmanager
    def extracted(self, version: Version) -> Iterator[str]:
        """A verified file with the version's bytes, for a moment."""
        with scratch_folder(self.settings.state) as scratch:
            yield str(self.extract(version, scratch))

    def attachment(self, digest: str) -> Path | None:
        return self.objects.attachment(digest)

    def attachments(self, session_id: str) -> dict[Path, str]:
        """The digest of each attachment that the session uses, by where it belongs in the home."""
        root, query = attachment_root(self.settings.home), "SELECT digest, places FROM attachments"
        with self._reading():
            return {
                root / place: digest
                for digest, places in self.catalog.read(f"{query} WHERE session = ?", key(session_id))
                for place in jsontext.loads(places.encode())
            }
        return {}

    def workspaces(self) -> bytes | None:
        return self.objects.workspaces()

    def earlier_workspaces(self) -> Iterator[bytes]:
        """Newest first. The last one counts too: the file may have changed while the daemon was off."""
        yield from filter(None, [self.workspaces()])
        yield from self.objects.earlier_workspaces()

    def forget(self, session_id: str) -> None:
        """A running daemon notices, and copies the session afresh if it still exists."""
        if not files.exists(self.folder):
            return
        with contextlib.closing(self.catalog):
            try:
                with self.catalog.transaction():
                    self.catalog.run("DELETE FROM versions WHERE session = ?", key(session_id))
                    self.release_attachments(session_id)
                    self._remove_pieces(session_id)
                self.catalog.run("VACUUM")
                if self.catalog.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    raise DatabaseError(f"{self.catalog.path} is busy; try again")
            except DamagedError:
                self.catalog.set_aside()
                self._remove_pieces(session_id)
        files.remove(self.folder / "catalog.db.damaged")

    def _remove_pieces(self, session_id: str) -> None:
        prefix = prefix_for(session_id)
        for name in self.pieces.names():
            if name.startswith(prefix):
                files.remove(self.pieces.folder / name)

    def release_attachments(self, session_id: str) -> None:
        """Remove those that no other session uses."""
        others = "SELECT digest FROM attachments WHERE session != ?1"
        query = f"SELECT digest FROM attachments WHERE session = ?1 AND digest NOT IN ({others})"
        for (digest,) in self.catalog.run(query, key(session_id)):
            files.remove(self.objects.folder / os.path.basename(digest))
        self.catalog.run("DELETE FROM attachments WHERE session = ?", key(session_id))

    def room(self) -> int:
        """How many more bytes it may write."""
        return files.free_bytes(self.folder) - self.settings.config.mirror.min_free_bytes

    def lack_of_room(self) -> str:
        floor = self.settings.config.mirror.min_free_bytes
        free = self.room() + floor
        return f"its disk has {size(free)} free, and mirror.min_free_bytes keeps {size(floor)} of it free"

    def status(self) -> Status:
        enabled, protected, used, paused, damaged = self.settings.config.mirror.enabled, 0, 0, "", ""
        with self._reading():
            count = "SELECT count(DISTINCT session) FROM versions WHERE state = ?"
            protected, broken = (
                sum(number for (number,) in self.catalog.read(count, state))
                for state in ("current", "damaged")
            )
            if broken:
                damaged = f"a copy of {plural(broken, 'session')} is damaged, and will not be used"
            when, _, mended = self.catalog.note("damaged").partition(" ")
            if not damaged and when.isdecimal() and time.time() - int(when) < DAY:
                damaged = mended
            paused = self.catalog.note("paused")
        for folder in (self.folder, self.pieces.folder, self.objects.folder):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                used += sum(entry.stat().st_size for entry in entries if entry.is_file())
        paused = "" if not enabled else self.lack_of_room() if self.room() <= 0 else paused
        return Status(enabled, str(self.folder), protected, used, paused, self.trouble or damaged)


def _newest_first(versions: list[Version]) -> list[Version]:
    sound = (one for one in versions if one.state != "damaged")
    return sorted(sound, key=lambda one: (one.ended or float("inf"), one.id), reverse=True)


def last_with_bytes(versions: list[Version]) -> Version | None:
    """What stands for a session whose log was emptied before it was deleted."""
    kept = (one for one in _newest_first(versions) if one.pieces)
    return max(kept, key=lambda one: generation(one.name), default=None)


def _last_files(newest_first: list[Version]) -> list[Version]:
    """Of files that went at different times, those that went last."""
    there = [one for one in newest_first if one.state in ("current", "deleted")]
    latest = max((one.ended or float("inf") for one in there), default=0)
    by_name: dict[str, Version] = {}
    for version in there:
        if (version.ended or float("inf")) >= latest - 60:
            by_name.setdefault(version.name, version)
    folder = next(iter(by_name.values())).place.rpartition("/")[0] + "/" if by_name else ""
    same = [one for one in by_name.values() if one.place.startswith(folder)]
    return sorted(same, key=lambda one: -generation(one.name))
