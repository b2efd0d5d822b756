"""What is running, protected and waiting."""

import contextlib
import os
from collections import Counter
from pathlib import Path

from msgspec import Struct

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.history import mirror
from dshwatch.history.copies import Copies
from dshwatch.jobs.intents import Job
from dshwatch.jobs.queue import Queue
from dshwatch.platform import locks
from dshwatch.scan.report import SEVERITIES, Store, health_line


class DaemonStatus(Struct):
    running: bool
    pid: int | None
    log: str = ""
    """Where to read what the installed service has said."""


class HarnessStatus(Struct):
    running: bool | None
    """None if that cannot be told."""
    processes: list[str]
    unknown: str = ""
    """Why it cannot."""


class Disk(Struct):
    """In bytes."""

    home: int
    """Its logs, storages and attachments."""
    mirror: int
    backups: int


class Status(Struct):
    """The documented JSON."""

    health: str
    counts: dict[str, int]
    store: Store
    jobs: list[Job]
    daemon: DaemonStatus
    harness: HarnessStatus
    mirror: mirror.Status
    disk: Disk
    deleted: int
    home: str
    state: str
    validator: str


def _bytes_below(folder: Path | str) -> int:
    total = 0
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                total += (
                    _bytes_below(entry.path) if entry.is_dir(follow_symlinks=False) else entry.stat().st_size
                )
    return total


def _home_bytes(diagnosis: Diagnosis) -> int:
    home, folders = diagnosis.settings.home, diagnosis.scanner.listing.folders
    logs = sum(
        session.bytes
        if len(folders[folder := os.path.dirname(session.path)].names) == 1
        else _bytes_below(folder)
        for session in diagnosis.report().sessions
    )
    return logs + _bytes_below(home.storages) + _bytes_below(home.attachments)


def status(diagnosis: Diagnosis) -> Status:
    settings, report, activity = diagnosis.settings, diagnosis.report(), diagnosis.activity
    jobs, kept = Queue(settings).jobs(), mirror.Mirror(settings).status()
    service = settings.service()
    counts = Counter(session.severity for session in report.sessions)
    users, pid = (
        list(activity.users(diagnosis.scanner.listing).values()),
        locks.holder(settings.state / "daemon.lock"),
    )
    return Status(
        health=health_line(counts, len(jobs), store=report.store),
        counts={name: counts[name] for name in SEVERITIES},
        store=report.store,
        jobs=jobs,
        daemon=DaemonStatus(pid is not None, pid, str(service.log) if service.installed else ""),
        harness=HarnessStatus(bool(users) or (None if activity.unknown else False), users, activity.unknown),
        mirror=kept,
        disk=Disk(_home_bytes(diagnosis), kept.bytes, Copies(settings).disk_use().total),
        deleted=report.deleted,
        home=report.home,
        state=str(settings.state),
        validator=report.validator,
    )
