"""Decides what the mirror does next. Appends come first, and all else is done in short steps between them."""

import errno
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from dshwatch.errors import explain
from dshwatch.history.database import DamagedError, DatabaseError, text_of
from dshwatch.history.mirror.copier import Copier, Result
from dshwatch.history.mirror.reading import DAY, Mirror
from dshwatch.history.mirror.upkeep import Upkeep
from dshwatch.settings import Settings

GONE_SECONDS = 3.0
"""A folder that is back within this time was only being moved or replaced."""
_REST_SECONDS = 0.3
"""A log that is being rewritten in place is left for this long, so that its half-way state is not copied."""
_STEP_SECONDS, _SYNC_SECONDS, _RETRY_SECONDS = 0.03, 5.0, 5.0
_SCRUB_AGE, _SCRUB_SHARE = 7 * DAY, 0.05
"""The scrub takes at most this share of the time."""
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


class Listener(Protocol):
    def is_damaged(self, log: str) -> bool:
        """Whether the log lacks bytes or rows that an earlier version may yet be needed for."""

    def lists_more(self, earlier: bytes, later: bytes) -> bool:
        """Whether the `earlier` workspace.json has a session that the `later` one has not."""

    def log_changed_silently(self, log: str) -> None: ...

    def deletions_changed(self) -> None: ...

    def mirror_paused(self, reason: str) -> None:
        """An empty reason says that it has caught up again."""

    def mirror_damaged(self, what: str) -> None: ...


class Keeper:
    """Its calls only note what is to be done, which `step` then does. One thread makes all of them."""

    def __init__(self, settings: Settings, listener: Listener, clock: Callable[[], float] = time.monotonic):
        self._mirror, self._listener, self._clock = Mirror(settings), listener, clock
        self._catalog, self._copier = self._mirror.catalog, Copier(self._mirror)
        self._upkeep, self._enabled = Upkeep(self._mirror, self._copier), settings.config.mirror.enabled
        self._root = f"{settings.home.sessions}{os.sep}"
        self._logs: Callable[[], Iterable[str]] | None = None
        self._urgent: dict[str, None] = {}
        self._backlog: dict[str, None] = {}
        """Places to compare in full, most recently changed first."""
        self._resting: dict[str, float] = {}
        self._missing: dict[str, float] = {}
        """Both by place, with when to look again."""
        self._attachments: dict[tuple[str, str], None] = {}
        self._workspaces: bytes | None = None
        self._suspects: list[int] = []
        self._due: dict[Callable[[], None], float] = {}
        self._paused, self._retry_at, self._data_version = "", 0.0, 0
        self._room_until = 0.0
        self._expiry: float | None = None
        self._deletions: object = None

    def _soon(self, chore: Callable[[], None], seconds: float = 0) -> None:
        self._due[chore] = min(self._clock() + seconds, self._due.get(chore, float("inf")))

    def _place(self, log: str) -> str:
        return log.removeprefix(self._root).replace(os.sep, "/")

    def changed(self, logs: Iterable[str]) -> None:
        if self._enabled:
            self._urgent |= dict.fromkeys(map(self._place, logs))

    def reconcile(self, logs: Callable[[], Iterable[str]]) -> None:
        """Find whatever `changed` has missed. `logs` gives every log of the home, whenever it is called."""
        self._logs = logs
        self._soon(self._reconcile)

    def uses(self, session_id: str, digests: Iterable[str]) -> None:
        if self._enabled:
            self._attachments |= {(session_id, digest): None for digest in digests}

    def set_workspaces(self, data: bytes) -> None:
        self._workspaces = data if self._enabled else None
        self._soon(self._keep_workspaces)

    def check_appended(self) -> None:
        """Compare in full the logs whose appends were taken on trust."""
        self._backlog |= dict.fromkeys(self._copier.unchecked)

    def scrub(self) -> None:
        self._soon(self._scrub)
        self._soon(self._remove_strays)

    def tick(self) -> None:
        """Every few seconds."""
        self._soon(self._look_around)

    def step(self) -> float | None:
        """Do a little of what is due. Return when, by the clock, more will be."""
        if self._clock() < self._retry_at:
            return self._retry_at
        if not self._enabled and not self._catalog.path.exists():
            return None
        try:
            self._work()
        except DamagedError as error:
            self._catalog.set_aside()
            self._report_damage(f"{error}, so it is being made anew from the mirror's files and the home")
            self._soon(self._reconcile)
            self._soon(self._remove_strays)
        except (OSError, DatabaseError) as error:
            self._retry_at = self._clock() + _RETRY_SECONDS
            self._pause(explain(error))
            self._soon(self._reconcile)
        if self._urgent or self._backlog or self._attachments or self._suspects:
            return self._clock()
        waits = [*self._resting.values(), *self._due.values(), *([self._gone_due()] if self._missing else [])]
        return min(waits, default=None)

    def _gone_due(self) -> float:
        """Deletions that come close together are dealt with together."""
        return min(max(self._missing.values()), min(self._missing.values()) + GONE_SECONDS)

    def _work(self) -> None:
        now = self._clock()
        if rested := [place for place, due in self._resting.items() if due <= now]:
            self._copy(dict.fromkeys(rested), thorough=True, settled=True)
        if self._urgent:
            self._copy(self._urgent)
        if chore := next((chore for chore, due in self._due.items() if due <= now), None):
            del self._due[chore]
            chore()
        elif self._missing and self._gone_due() <= now:
            gone = [place for place, due in self._missing.items() if due <= now]
            self._upkeep.retire_missing(gone)
            for place in gone:
                del self._missing[place]
            self._backlog |= dict.fromkeys(gone)  # in case one has come back unseen
            self._soon(self._expire)
        elif self._suspects:
            self._verify(self._suspects.pop())
        elif self._attachments:
            del self._attachments[pair := next(iter(self._attachments))]
            if self._upkeep.attachment_is_suspect(pair[1]):
                self._scrub_attachment(*pair)
            if not self._upkeep.keep_attachment(*pair):
                self._pause(self._mirror.lack_of_room())
        elif self._backlog:
            self._copy(self._backlog, thorough=True, deadline=now + _STEP_SECONDS)
            if not self._backlog:
                self._soon(self._sync)

    def _copy(
        self, places: dict[str, None], thorough: bool = False, settled: bool = False, deadline: float = 0
    ) -> None:
        copier, unfinished = self._copier, []
        if self._clock() >= self._room_until or self._paused:
            copier.room, self._room_until = self._mirror.room(), self._clock() + 1
        with self._catalog.transaction():
            for place in list(itertools.islice(places, 200 if deadline else None)):
                del places[place]
                if settled:
                    del self._resting[place]
                result = self._update(place, thorough, settled)
                if result is Result.MISSING:
                    self._missing.setdefault(place, self._clock() + GONE_SECONDS)
                    continue
                self._missing.pop(place, None)
                if result is Result.CHANGED:
                    self._resting.setdefault(place, self._clock() + _REST_SECONDS)
                elif result is Result.UNFINISHED:
                    unfinished.append(place)
                elif result is Result.NO_ROOM:
                    self._pause(self._mirror.lack_of_room())
                if deadline and (unfinished or self._clock() > deadline):
                    break
        self._urgent |= dict.fromkeys(unfinished)
        self._soon(self._sync, _SYNC_SECONDS)
        self._after_commit()
        if settled:
            self._soon(self._expire)

    def _update(self, place: str, thorough: bool, settled: bool) -> Result:
        try:
            return self._copier.update(place, thorough, settled)
        except OSError as error:
            if error.errno in _CANNOT_WRITE or str(error.filename).startswith(str(self._mirror.folder)):
                raise
            return Result.COPIED  # the log cannot be read, which a scan reports; its copy stays as it is

    def _after_commit(self) -> None:
        copier = self._copier
        if copier.shortened:
            shortened, copier.shortened = copier.shortened, []
            self._upkeep.release(shortened)
        while copier.silently_changed:
            self._listener.log_changed_silently(self._mirror.log_of(copier.silently_changed.pop()))

    def _pause(self, reason: str) -> None:
        if not self._paused:
            self._paused = reason
            self._listener.mirror_paused(reason)
            self._soon(self._note_pause)
        self._soon(self._reconcile, 6 * _RETRY_SECONDS)

    def _note_pause(self) -> None:
        self._catalog.set_note("paused", self._paused)

    def _report_damage(self, what: str) -> None:
        self._listener.mirror_damaged(what)
        self._soon(functools.partial(self._catalog.set_note, "damaged", f"{int(time.time())} {what}"))

    def _reconcile(self) -> None:
        if self._logs is None:
            return
        self._catalog.was_replaced()
        self._upkeep.follow_settings()
        behind, self._suspects = self._upkeep.compare(
            set(map(self._place, self._logs() if self._enabled else ()))
        )
        order = sorted(behind.keys() - self._urgent.keys(), key=behind.__getitem__, reverse=True)
        # A log that is being appended to is nearly always a little ahead, and is not compared for that.
        self._urgent |= {place: None for place in order if place in self._copier.unchecked}
        self._backlog = {place: None for place in order if place not in self._urgent} | self._backlog
        wanted = sum(missing for _, missing in behind.values())
        if self._mirror.room() >= max(wanted, 1) and (self._paused or self._catalog.note("paused")):
            self._catalog.set_note("paused", "")
            self._paused = ""
            self._listener.mirror_paused("")
        self._soon(self._expire)
        self._soon(self._sync, _SYNC_SECONDS)

    def _look_around(self) -> None:
        """Notice `forget`, a copy that a reader found damaged, a deleted mirror, and what has expired."""
        replaced = self._catalog.was_replaced()
        data_version = self._catalog.run("PRAGMA data_version")[0][0]
        if replaced or data_version != self._data_version:
            self._data_version = data_version
            self._soon(self._reconcile)
            self._soon(self._keep_workspaces)
            self._listener.deletions_changed()
        if self._expiry is not None and self._expiry <= time.time():
            self._expire()

    def _remove_strays(self) -> None:
        if self._backlog or self._reconcile in self._due:
            self._soon(self._remove_strays, _RETRY_SECONDS)
        else:
            self._upkeep.remove_strays()

    def _keep_workspaces(self) -> None:
        if self._workspaces is not None and self._mirror.room() > len(self._workspaces):
            self._mirror.objects.set_workspaces(self._workspaces, self._listener.lists_more)

    def _expire(self) -> None:
        self._expiry = self._upkeep.expire(self._listener.is_damaged)
        query = "SELECT count(*), total(id) FROM versions WHERE state = 'deleted'"
        before, self._deletions = self._deletions, self._catalog.run(query)
        if before != self._deletions:
            self._listener.deletions_changed()

    def _sync(self) -> None:
        """Appends are not waited for one by one. Every few seconds they are, and the catalog says how far."""
        if self._upkeep.flush(_STEP_SECONDS):
            self._soon(self._sync)
        elif not self._backlog and not self._suspects and (news := self._upkeep.review_damaged()):
            self._report_damage(news[0] + f", and so for {len(news) - 1} more" * (len(news) > 1))

    def _verify(self, number: int) -> None:
        with self._catalog.transaction():
            for version in self._catalog.versions("id = ? AND state != 'damaged'", number):
                if version.state == "current":
                    self._backlog[version.place] = None
                if not self._copier.verify(version):
                    self._soon(self._sync, _SYNC_SECONDS)
        self._after_commit()

    def _scrub(self) -> None:
        """Rot changes no timestamp, so both sides are read again, one log at a time and at leisure."""
        started, now = self._clock(), time.time()
        due = ("checked NOT BETWEEN ? AND ?", now - _SCRUB_AGE, now + DAY)
        logs = f"SELECT id FROM versions WHERE state != 'damaged' AND {due[0]} LIMIT 1"
        attachments = f"SELECT session, digest FROM attachments WHERE {due[0]} LIMIT 1"
        if rows := self._catalog.run(logs, *due[1:]):
            self._verify(rows[0][0])
        elif rows := self._catalog.run(attachments, *due[1:]):
            self._scrub_attachment(text_of(rows[0][0]), rows[0][1])
        if rows:
            self._soon(self._scrub, (self._clock() - started) / _SCRUB_SHARE)

    def _scrub_attachment(self, session_id: str, digest: str) -> None:
        if not self._upkeep.scrub_attachment(digest):
            self._report_damage(f"a damaged copy of an attachment of {session_id} was removed")
            self.uses(session_id, [digest])

    def finish(self) -> None:
        """Copy the last appends before the daemon ends."""
        try:
            if self._urgent:
                self._copy(self._urgent)
        finally:
            self._catalog.close()
