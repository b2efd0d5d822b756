"""Notices that a log holds less than it did, and that it has all of it again."""

import contextlib
import os
import time

from msgspec import Struct

from dshwatch.errors import RefusedError
from dshwatch.history.losses import Loss, Losses
from dshwatch.history.mirror import Mirror
from dshwatch.history.mirror.catalog import Version
from dshwatch.history.mirror.pieces import within_rollback
from dshwatch.home.layout import Listing, generation, is_compressed, read_folder, session_of
from dshwatch.platform.files import Stamp, anchor_of, open_regular, stamp_of
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
from dshwatch.scan import witnesses
from dshwatch.scan.entries import Entry
from dshwatch.settings import Settings
lazy from dshwatch.history import own_writes
lazy from dshwatch.logs.follow import Follower, check_file

_UNCOUNTED = (Code.NOT_CHECKED, Code.FORMAT_TOO_NEW, Code.DSHWATCH_FAILED)
"""The check stopped early, so its count of events says nothing."""
_RECORD_DELAY_MS, _CLOCK_SLACK_MS = 60_000, 20
"""A record is written within this time of the last event that it counts. File times lag a little."""


def _has(outcome: Outcome, *codes: Code) -> bool:
    return any(finding.code in codes for finding in outcome.findings)


def _is_counted(entry: Entry) -> bool:
    return entry.stamp is not None and not _has(entry.outcome, *_UNCOUNTED)


class _Log(Struct):
    """A log as it has just been read."""

    path: str
    session: str
    stamp: Stamp
    outcome: Outcome

    def anchor(self, size: int) -> int:
        with open_regular(self.path) as file:
            return anchor_of(file, size)

    def extends(self, size: int, anchor: int) -> bool:
        return size <= self.stamp.size and self.anchor(size) == anchor


class LossDetector:
    """Its witnesses are the index, the mirror and the harness's cache. Any one of them is enough."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._mirror = settings, Mirror(settings)
        self.losses = Losses(settings.state)

    def observe(self, path: str, before: Entry | None, after: Entry) -> None:
        """`before` is what was known of the log. It may amend `after`, so call it before storing that."""
        if after.stamp is None or not _is_counted(after):
            return
        log = _Log(path, session_of(path), after.stamp, after.outcome)
        before = before if before and _is_counted(before) else None
        with contextlib.suppress(OSError):  # the log has gone since it was read
            grown = bool(before and before.stamp and log.extends(before.stamp.size, before.anchor))
            self._end_what_is_back(log, before, grown)
            versions = self._outdated_versions(log)
            if before and (found := self._since(log, before, grown)):
                holder = (one for one in versions if one.name == os.path.basename(path))
                found[0].copy = next((one.copy_id for one in holder if one.size >= found[0].size), "")
                self._record(log, *found)
            elif before and after.outcome.events < before.outcome.events:
                after.committed = after.outcome.events  # what a rollback leaves is no failed append itself
            for version in versions:
                if found := self._since_version(log, version):
                    self._record(log, *found)
                if version.ended:
                    self._mirror.amend(version, judged=True)
            if found := self._by_older_generation(log) or self._by_record(log):
                self._record(log, *found)

    def observe_append(self, path: str, before: Entry, after: Entry) -> None:
        """A cheaper `observe`, for a log that is known to have only grown."""
        if not all(loss.ended for loss in self.losses.of(session_of(path))):
            self.observe(path, before, after)

    def _since(self, log: _Log, before: Entry, grown: bool, copy: str = "") -> tuple[Loss, Stamp] | None:
        """The loss since the log was as `before`, and the stamp of the evidence. `copy` has those bytes."""
        then, now, seen = before.outcome, log.outcome, before.stamp
        assert seen
        carries_on = grown and then.format == now.format and now.events >= then.events
        if carries_on and seen.inode == log.stamp.inode:  # else a job may have put more in it meanwhile
            if not copy or is_compressed(log.path) or now.faults or witnesses.holds(log.path, copy):
                return None
            return Loss(
                session=log.session, format=then.format, events=then.events, left=then.events, altered=True
            ), seen
        loss = Loss(session=log.session, format=then.format, events=then.events, left=now.events)
        if (write := own_writes.last(self._settings.state, log.path)) and write.came_after(seen):
            loss.events = write.events
            return (loss, write.written) if write.written and now.events < write.events else None
        if carries_on:
            return None
        loss.size, loss.anchor, loss.updated_at = seen.size, before.anchor, then.updated_at or 0
        appended = not (write and write.written and write.written.modified == seen.modified)
        just_after = appended and within_rollback(seen, log.stamp)
        rolled_back = just_after and not grown and now.events >= before.committed and not now.faults
        if rolled_back and copy:  # it may have been cut further back, and have grown again
            rolled_back = witnesses.shared_events(log.path, copy) >= before.committed
        if _has(then, Code.TORN_TAIL) and before.committed < then.events:
            loss.events, loss.updated_at, copy = before.committed, 0, ""
        if rolled_back or not loss.events:
            return None
        if now.events >= loss.events:  # it may have been cut, and have grown again
            if copy and witnesses.holds(log.path, copy, witnesses.occurrence):
                return None
            if not copy and (not loss.updated_at or witnesses.reaches(log.path, loss.updated_at)):
                return None
        return loss, seen

    def _outdated_versions(self, log: _Log) -> list[Version]:
        """The mirror's versions that the log does not carry on, and of which nothing is settled yet."""
        if not self._settings.config.mirror.enabled:
            return []
        folder, name = os.path.split(log.path)
        found = []
        for version in self._mirror.versions(log.session):
            path = self._mirror.log_of(version.place)
            if version.judged or not version.pieces or os.path.dirname(path) != folder:
                continue
            if version.name == name:
                touched = version.size == log.stamp.size and version.stamp != log.stamp
                is_suspect = version.state != "current" or (touched and not is_compressed(name))
                if is_suspect or not log.extends(version.size, version.anchor):
                    found.append(version)
            elif generation(version.name) >= generation(name) and not os.path.lexists(path):
                found += [] if own_writes.removed(self._settings.state, path, version.stamp) else [version]
        return found

    def _since_version(self, log: _Log, version: Version) -> tuple[Loss, Stamp] | None:
        if any(loss.copy == version.copy_id for loss in self.losses.of(log.session)):
            return None
        write = own_writes.last(self._settings.state, log.path)
        if write and write.came_after(version.stamp):
            return None
        with contextlib.suppress(RefusedError), self._mirror.extracted(version) as copy:
            follower = Follower(copy)
            follower.advance()
            stamp = Stamp(version.stamp.inode, version.size, version.stamp.modified, version.stamp.changed)
            before = Entry(stamp, follower.outcome(), committed=follower.events_before_last_append)
            before.anchor = version.anchor
            if not _is_counted(before):
                return None
            if before.outcome.format != log.outcome.format:  # the newest generation is gone
                events = before.outcome.events
                loss = Loss(session=log.session, format=before.outcome.format, events=events, left=0)
                loss.size, loss.anchor, loss.copy = version.size, version.anchor, version.copy_id
                went_on = (before.outcome.updated_at or 0) > (log.outcome.updated_at or 0)
                loss.left = min(log.outcome.events, events - 1)
                return (loss, stamp) if went_on else None
            if found := self._since(log, before, log.extends(version.size, version.anchor), copy):
                found[0].copy = version.copy_id
            return found
        return None

    def _by_older_generation(self, log: _Log) -> tuple[Loss, Stamp] | None:
        """A migration writes the whole history at once, so a header alone is what is left of a cut."""
        if log.outcome.events or log.outcome.faults:
            return None
        folder = read_folder(os.path.dirname(log.path), Listing())
        older = [name for name in folder.names if generation(name) < generation(log.path)] if folder else []
        if not folder or not older:
            return None
        path = os.path.join(folder.path, max(older, key=generation))
        outcome = check_file(path)
        if (
            not outcome.events
            or outcome.created_at != log.outcome.created_at
            or not (stamp := stamp_of(path))
        ):
            return None
        loss = Loss(
            session=log.session, format=outcome.format, events=outcome.events, left=0, size=stamp.size
        )
        loss.anchor = _Log(path, log.session, stamp, outcome).anchor(stamp.size)
        return loss, stamp

    def _by_record(self, log: _Log) -> tuple[Loss, Stamp] | None:
        outcome = log.outcome
        if not (ahead := witnesses.record_ahead(self._settings.home, outcome)):
            return None
        events, stamp = ahead
        write = own_writes.last(self._settings.state, log.path)
        if (write and stamp.modified <= write.time) or stamp_of(log.path) != log.stamp:
            return None
        if outcome.id != log.session or self._settings.home.folder(
            outcome.cwd, log.session
        ) != os.path.dirname(log.path):
            return None  # a stray copy, while the record may be that of the original
        loss = Loss(session=log.session, format=outcome.format, events=events, left=outcome.events)
        loss.recorded_at = stamp.modified // 1_000_000
        return loss, stamp

    def _may_be_one(self, known: Loss, loss: Loss) -> bool:
        """Not if each is of turns that the other never had, as when a log was cut, went on and was cut."""
        if known.copy and loss.copy and known.copy != loss.copy:
            versions = self._mirror.versions(loss.session)
            both = [one for one in versions if one.copy_id in (known.copy, loss.copy)]
            with contextlib.suppress(RefusedError), contextlib.ExitStack() as stack:
                paths = [stack.enter_context(self._mirror.extracted(one)) for one in both]
                return not all(map(witnesses.lacks_messages, paths, reversed(paths), strict=True))
        return not (loss.events == known.left and 0 < known.updated_at < loss.updated_at)

    def _record(self, log: _Log, loss: Loss, evidence: Stamp) -> None:
        """Several witnesses may tell of one loss, and one may do so again after it has ended."""
        for known in self.losses.of(log.session):
            from_before = evidence.modified <= known.noticed
            if not self._may_be_one(known, loss):
                continue
            if known.ended:
                unchanged = max(log.stamp.modified, log.stamp.changed) <= known.ended and known.format == 0
                if unchanged or (from_before and loss.left >= known.left and known.format == loss.format):
                    return
            elif known.format == loss.format and (from_before or loss.events <= known.left):
                if (loss.events, bool(loss.copy)) > (known.events, bool(known.copy)):
                    loss.number, loss.noticed, loss.copy = (
                        known.number,
                        known.noticed,
                        loss.copy or known.copy,
                    )
                    loss.left = min(loss.left, known.left)
                    self.losses.save(loss)
                elif loss.left < known.left or (loss.copy and not known.copy):
                    known.left, known.copy = min(loss.left, known.left), known.copy or loss.copy
                    self.losses.save(known)
                return
        self.losses.save(loss)

    def _end_what_is_back(self, log: _Log, before: Entry | None, grown: bool) -> None:
        for loss in self.losses.of(log.session):
            if (
                not loss.ended
                and loss.format == log.outcome.format
                and self._is_back(log, loss, before, grown)
            ):
                loss.ended, loss.left = time.time_ns(), log.outcome.events
                self.losses.save(loss)

    def _is_back(self, log: _Log, loss: Loss, before: Entry | None, grown: bool) -> bool:
        """New turns bring the count of events back too, so that alone proves nothing."""
        events = log.outcome.events
        had = before.outcome.events if before else events
        if events < loss.events or (grown and had >= loss.events and had == events):
            return False
        if _has(log.outcome, Code.FRAME_DAMAGED, Code.SEQ_GAP, Code.ROW_UNREADABLE):
            return False
        if loss.size and log.extends(loss.size, loss.anchor):
            return True
        if grown and had >= loss.events:
            return False
        if loss.recorded_at:  # the record may only have reached the disk before the events that it counts
            happened = witnesses.time_of(log.path, loss.events - 1)
            if happened and -_CLOCK_SLACK_MS <= loss.recorded_at - happened <= _RECORD_DELAY_MS:
                return True
        for version in self._mirror.versions(log.session):
            if version.copy_id == loss.copy:
                with contextlib.suppress(RefusedError), self._mirror.extracted(version) as copy:
                    if version.size >= loss.size and witnesses.holds(log.path, copy):
                        return True
                    if witnesses.lacks_messages(log.path, copy):
                        return False
        write = own_writes.last(self._settings.state, log.path)
        same_file = before is not None and before.stamp is not None and before.stamp.inode == log.stamp.inode
        if (grown and same_file and had) or events - had < loss.missing or (write and write.salvage):
            return False
        return not loss.updated_at or witnesses.reaches(log.path, loss.updated_at)
