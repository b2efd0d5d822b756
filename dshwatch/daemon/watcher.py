"""Turns file events into a set of changed paths, also while the watched folders come and go."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from dshwatch import platform
from dshwatch.daemon.journal import log
from dshwatch.home.layout import Home
from dshwatch.platform.files import nearest_folder, stamp_of

_FOLDER_EVENTS: list[type[events.FileSystemEvent]] = [
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]
_EVENTS = [
    *_FOLDER_EVENTS,
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.EventsLostEvent,
]
"""Not opening or closing, or our own reads would wake us."""


def _identity(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


class Watcher(events.FileSystemEventHandler, logging.Handler):
    def __init__(self, home: Home, wake: Callable[[], None]) -> None:
        logging.Handler.__init__(self, logging.WARNING)
        self._home, self._wake = home, wake
        # watchdog asks for the `stat` of each file that changes, just when the harness replaces it again.
        self._polls_storages = platform.current.looking_hinders_replacing
        self._roots = (home.sessions,) if self._polls_storages else (home.sessions, home.storages)
        self._storages_seen: dict[str, object] = {}
        self._storages_told: dict[str, object] = {}
        self._inside = tuple(f"{root}{os.sep}" for root in self._roots)
        self._ancestors = {str(folder) for root in self._roots for folder in (root, *root.parents)}
        self._observer: BaseObserver | None = None
        self._armed_on: object = None
        self._guard = threading.Lock()
        self._changed: dict[str, bool] = {}
        self._lost = False
        self.blind = False
        """Some folder has no watch, so that only sweeps see its changes."""
        logging.getLogger("watchdog").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        """watchdog only logs it when it runs out of watches for a new folder."""
        self._go_blind(record.getMessage())

    def _go_blind(self, reason: str) -> None:
        if not self.blind:
            log.warning("cannot watch every folder, so sweeping often instead", reason=reason)
        self.blind = True

    def dispatch(self, event: events.FileSystemEvent) -> None:
        reshaped = not isinstance(event, events.FileModifiedEvent)
        with self._guard:
            awake = bool(self._changed)
            if isinstance(event, events.EventsLostEvent):
                self._lost = True
            for path in map(os.fsdecode, (event.src_path, event.dest_path)):
                if path.startswith(self._inside):
                    self._changed[path] = reshaped or self._changed.get(path, False)
                elif path in self._ancestors and not isinstance(event, events.EventsLostEvent):
                    self._armed_on, self._lost = None, True
        if not awake:
            self._wake()

    def drain(self) -> tuple[dict[str, bool], bool]:
        """Changed paths, each with whether it came, went or moved; and whether events may have been lost."""
        with self._guard:
            result = self._changed, self._lost
            self._changed, self._lost = {}, False
        return result

    def poll_storages(self) -> None:
        """Where they are not watched, report what has changed and then rested since the last call."""
        if not self._polls_storages:
            return
        seen: dict[str, object] = {str(self._home.records): stamp_of(self._home.records)}
        with contextlib.suppress(OSError), os.scandir(self._home.storages) as entries:  # it opens no file
            seen |= {entry.path: entry.stat().st_mtime_ns for entry in entries}
        before, self._storages_seen = self._storages_seen, seen
        for path in seen.keys() | self._storages_told.keys():
            if before.get(path) == seen.get(path) != self._storages_told.get(path):
                self._storages_told[path] = seen.get(path)
                with self._guard:
                    self._changed[path] = True
                self._wake()

    def _situation(self) -> list[tuple[Path, tuple[int, int] | None]]:
        """Each root, or else the nearest folder in which it is to appear."""
        return [(folder, _identity(folder)) for folder in map(nearest_folder, self._roots)]

    def arm(self, again: bool = False) -> bool:
        """Watch the roots as they are now. Return whether they had changed, so that a sweep is due."""
        changed = False
        while (situation := self._situation()) != self._armed_on or again:
            self.stop()
            changed, again, self._armed_on, self.blind = True, False, situation, False
            self._observer = observer = Observer()
            try:
                observer.start()
                around = {parent for root in self._roots for parent in root.parents[:2] if parent.is_dir()}
                for folder in dict.fromkeys([*(folder for folder, _ in situation), *around]):
                    is_root = folder in self._roots
                    if not is_root and not platform.current.watches_folders_cheaply:
                        continue  # the next tick finds a root that has come or gone
                    observer.schedule(
                        self,
                        str(folder),
                        recursive=is_root,
                        event_filter=_EVENTS if is_root else _FOLDER_EVENTS,
                    )
            except OSError as error:
                self._go_blind(str(error))
        return changed

    def stop(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer = None

    def close(self) -> None:
        self.stop()
        logging.getLogger("watchdog").removeHandler(self)
        logging.Handler.close(self)
