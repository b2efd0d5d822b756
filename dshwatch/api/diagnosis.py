"""What is wrong in a home: its logs, its store and the mirror's deleted sessions, seen together."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from dshwatch.errors import UsageError
from dshwatch.formats.traits import TRAITS
from dshwatch.history.mirror import Deleted, Mirror
from dshwatch.home.activity import Activity
from dshwatch.home.layout import Folder
from dshwatch.platform import files
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.scan.report import Check, Report, Session, Store, command_on, worst
from dshwatch.scan.scanner import Progress, Scanner
from dshwatch.settings import Settings
from dshwatch.store.presets import missing_presets
from dshwatch.store.review import review_store
from dshwatch.store.workspaces import archived_ids
from dshwatch.text import iso_time, local_time, plural
lazy from dshwatch.api.naming import SeveralMatchError, matching
lazy from dshwatch.history.copies import Copies
lazy from dshwatch.jobs.choice import Opened, for_deleted
lazy from dshwatch.logs.follow import check_file
lazy from dshwatch.scratch import scratch_folder


class Diagnosis:
    """One look at a home. Make a new one to look again."""

    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        self.settings, self._progress = settings, progress
        self.scanner = Scanner(settings)
        self._whole: Report | None = None

    def require_home(self) -> None:
        """A mistyped or deleted home must never look like a clean one."""
        try:
            self.settings.require_home()
        except UsageError:
            if not self.deleted:
                raise
            raise UsageError(
                f"{self.settings.home.sessions} is gone, but the mirror has "
                f"{plural(len(self.deleted), 'session')} of it: see `dshwatch restore --all --dry-run`"
            ) from None

    def require_known(self) -> None:
        """For what can also be done with deleted sessions."""
        if not files.is_folder(self.settings.home.sessions) and not self.deleted:
            self.settings.require_home()

    @functools.cached_property
    def activity(self) -> Activity:
        activity = Activity(self.settings.home)
        if activity.processes:
            self.scanner.harness.saw_running(activity.processes)
        return activity

    @functools.cached_property
    def deleted(self) -> list[Session]:
        """Those that the mirror can still bring back."""
        gone = Mirror(self.settings).deleted(self.scanner.listing)
        return [self._as_session(one, self._copies.is_dismissed(one.id)) for one in gone]

    @functools.cached_property
    def _copies(self) -> Copies:
        return Copies(self.settings)

    def _as_session(self, gone: Deleted, dismissed: bool) -> Session:
        until = local_time(gone.expires_at) if gone.expires_at else "its backups are cleared"
        finding = Finding(Code.SESSION_DELETED, f"until {until}")
        return Session(
            id=gone.id,
            path=str(self.settings.home.sessions / gone.place),
            format=gone.format,
            title=gone.title,
            event_count=gone.events,
            max_seq=gone.events - 1,
            checks=[]
            if dismissed
            else [Check.of(finding, "info", fix=command_on("restore", gone.id, "--now"))],
            cwd=gone.cwd,
            updated_at=iso_time(gone.updated_at),
            bytes=gone.size,
            parent=gone.parent,
            subagent=gone.subagent,
            deleted=True,
        )

    def report(self) -> Report:
        """On every session that is in the home."""
        if self._whole is None:
            self._whole = self.report_on(None)
            self._whole.deleted = sum(bool(session.checks) for session in self.deleted)
        return self._whole

    def report_on(self, folders: list[Folder] | None) -> Report:
        """Only the logs of these folders are read."""
        scanner, home = self.scanner, self.settings.home
        scanner.refresh(folders, self._progress)
        chosen = scanner.listing.folders.values() if folders is None else folders
        entries = {folder.log: scanner.entries[folder.log] for folder in chosen}
        is_live = self.activity.is_live
        scanner.learn(entries)
        review, archived = review_store(scanner), archived_ids(home)
        replacements = missing_presets(scanner, [entry.outcome for entry in entries.values()])
        losses = scanner.detector.losses.all()
        sessions = []
        for folder, entry in zip(chosen, entries.values(), strict=True):
            if not entry.stamp and not os.path.lexists(folder.log):
                continue  # it was deleted during the scan
            session = scanner.assessor.assess(
                folder, entry, is_live(folder, entry.stamp), losses.get(folder.id) if losses else None
            )
            session.archived = session.id in archived
            for check in review.by_log.get(session.path, ()):
                session.add(check)
            if session.id in replacements and (preset := entry.outcome.preset):
                fix = ("dshwatch", "rebind", "preset", preset, replacements[session.id] or "NEW", "--now")
                session.add(Check.of(Finding(Code.PRESET_MISSING, preset), "warning", fix=fix))
            sessions.append(session)
        _follow_sessions(review.checks, sessions)
        sessions.sort(key=lambda session: session.id)
        report = Report(str(home.root), "", review.store(), sessions)
        self.note_validator(report)
        return report

    def note_validator(self, report: Report) -> None:
        harness = self.scanner.harness
        report.validator = harness.describe()
        checks = [check for check in report.store.checks if check.code != Code.HARNESS_PATCHED]
        if harness.patched:
            checks.append(Check.of(Finding(Code.HARNESS_PATCHED, ", ".join(harness.patched)), "warning"))
        report.store = Store(worst(checks), checks)

    def find(self, names: Iterable[str], loosely: bool = False) -> list[Session]:
        """One session for each id, start of an id or path. Commands that only read may ask `loosely`."""
        self.require_known()
        names, by_id = list(names), dict[str, list[Folder]]()
        for folder in self.scanner.listing.folders.values():
            by_id.setdefault(folder.id, []).append(folder)
        if self._whole is None and all(name in by_id for name in names):  # then no other log need be read
            sessions = self.report_on([one for name in dict.fromkeys(names) for one in by_id[name]]).sessions
        else:
            sessions = [*self.report().sessions, *self.deleted]
        by_folder = {os.path.dirname(session.path): session for session in sessions}
        return [
            _best([by_folder[one.path] for one in by_id.get(name, ()) if one.path in by_folder])
            or self._at_path(name, by_folder)
            or self._named(name, sessions, loosely)
            for name in names
        ]

    def _at_path(self, name: str, by_folder: dict[str, Session]) -> Session | None:
        if not os.path.dirname(name) and ".jsonl" not in name and name != os.curdir:
            return None
        if not os.path.lexists(name):  # copied from an error, with the signs around it
            name = name.strip().lstrip("'\"(").rstrip("'\").,:;")
        path = os.path.realpath(os.path.expanduser(name))
        folders = {os.path.normcase(folder): session for folder, session in by_folder.items()}
        if session := folders.get(os.path.normcase(path)):
            return session
        session = folders.get(os.path.normcase(os.path.dirname(path)))
        if ".jsonl" not in os.path.basename(path) or not os.path.isfile(path):
            return session
        if session and not session.deleted and os.path.samefile(session.path, path):
            return session
        return self.scanner.assess_file(path)

    def _named(self, name: str, sessions: list[Session], loosely: bool) -> Session:
        found = matching(name, sessions, loosely)
        if len({session.id for session in found}) > 1:
            raise SeveralMatchError(name, sorted(found, key=lambda one: one.updated_at or "", reverse=True))
        if best := _best(found) or self._in_backups(name):
            return best
        if not loosely and (alike := matching(name, sessions, loosely=True)):
            ids = ", ".join(session.id for session in alike[:5])
            raise UsageError(
                f"no session's id starts with {name}, and a change takes an id; did you mean {ids}?"
            )
        raise UsageError(
            f"no session {name} in {self.settings.home.sessions}; `dshwatch list` names them all"
        )

    def explain(self, name: str, loosely: bool = True) -> Session:
        """One session, with the faults elsewhere in the store that keep it from opening."""
        (session,) = self.find([name], loosely)
        if session.deleted:
            return session
        migrates = session.format in TRAITS and TRAITS[session.format].migrates
        store = self.report().store if migrates or self._whole else review_store(self.scanner).store()
        elsewhere = [
            check
            for check in store.checks
            if check.broken and check not in session.checks and check.path != session.path
            if check.problem.stops_store or (migrates and check.problem.breaks_listing)
        ]
        session = replace(session, checks=[*session.checks], repair_plans=[*session.repair_plans])
        for check in elsewhere[:3]:
            session.add(check)
        return session

    def log_of(self, session: Session, scratch: Path) -> str:
        """A file to read the session from. For a deleted one, that is the copy that a restore would take."""
        if not session.deleted:
            return session.path
        if not (opened := self._best_copy(session.id, scratch)):
            raise UsageError(f"no copy of {session.id} is left")
        return str(opened[1])

    def _best_copy(self, session_id: str, scratch: Path) -> Opened | None:
        loss = self.scanner.detector.losses.all().get(session_id)
        return for_deleted(self._copies, session_id, loss, scratch)

    def _in_backups(self, session_id: str) -> Session | None:
        """A deleted session that the mirror lacks, of which a checkpoint or a backup is left."""
        if not self.settings.state.is_dir():
            return None
        with scratch_folder(self.settings.state) as scratch:
            if not (opened := self._best_copy(session_id, scratch)):
                return None
            copy, one = opened[0], check_file(str(opened[1]))
        facts = (one.title, one.cwd, one.parent, one.subagent, one.format, one.events, copy.size)
        gone = Deleted(session_id, copy.place, *facts, one.updated_at or 0, deleted_at="", expires_at="")
        return self._as_session(gone, dismissed=False)


def _follow_sessions(checks: list[Check], sessions: list[Session]) -> None:
    """What a log's own repair clears is as grave as that log, which a copy may make repairable."""
    severities = {session.path: session.severity for session in sessions if session.broken} if checks else {}
    for check in checks:
        if check.problem.mended_with_log:
            check.severity = severities.get(check.path, check.severity)


def _best(copies: list[Session]) -> Session | None:
    """Of several folders with one id, the one that is in its right place."""
    return min(copies, key=lambda one: any(check.problem.placement for check in one.checks), default=None)
