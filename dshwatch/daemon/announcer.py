"""Decides what is news: each breakage is told once, also across restarts, and a burst is told together."""

import time
from typing import Any

from dshwatch.daemon.notifiers import Notice, Outbox
from dshwatch.index import Index
from dshwatch.jobs.queue import Job
from dshwatch.scan.report import BROKEN, Session, Store
from dshwatch.text import clip, plural

_SHELF = "announced"
_STORE = "store"
_QUIET_SECONDS, _LONGEST_BURST = 0.05, 3.0
_LISTED = 5


def _gravity(session: Session) -> int:
    return 0 if not session.broken else 1 if session.awaits_upgrade else 2 + (session.severity == "blocked")


def _facts(session: Session) -> dict[str, Any]:
    codes = list(dict.fromkeys(check.code for check in session.checks if check.severity in BROKEN))
    return {
        "id": session.id,
        "severity": session.severity,
        "path": session.path,
        "live": session.live,
        "codes": codes,
    }


def _listing(lines: list[str], advice: str) -> str:
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "\n".join([*lines[:_LISTED], *more, advice])


class Announcer:
    def __init__(self, index: Index, post: Outbox, home: str) -> None:
        self._index, self._post, self._home = index, post, home
        self._told = index.load(_SHELF, int)
        self._told_of_store = set(index.get(_STORE, _SHELF, list[str]) or ())
        self._waiting: dict[str, Session] = {}
        self._first = self._last = 0.0

    def consider(self, folder: str, session: Session | None) -> None:
        gravity = _gravity(session) if session else 0
        if session and gravity > self._told.get(folder, 0):
            if folder not in self._waiting:
                self._last = time.monotonic()
                self._first = self._first if self._waiting else self._last
            self._waiting[folder] = session
        elif not gravity:
            self._waiting.pop(folder, None)
            if self._told.pop(folder, None):
                self._index.drop(_SHELF, [folder])

    def postpone(self) -> None:
        """Drop what waits. The whole first scan is to be one summary, and will bring it up again."""
        self._waiting.clear()

    def due(self, busy: bool) -> float | None:
        """When to call `flush`. While more is being read, the burst may not be over."""
        if not self._waiting:
            return None
        return min(self._first + _LONGEST_BURST, float("inf") if busy else self._last + _QUIET_SECONDS)

    def _send(self, event: str, summary: str, body: str, **facts: Any) -> None:
        self._post.send(Notice(event, summary, body, {"home": self._home, **facts}))

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for event, verb in (("poisoned", "cannot go on"), ("upgrade", "will not survive an upgrade")):
            if facts := [
                _facts(one) for one in waiting.values() if one.awaits_upgrade == (event == "upgrade")
            ]:
                lines = [
                    f"{clip(one['id'], 48)}: {one['severity']}, {', '.join(one['codes'][:2])}"
                    for one in facts
                ]
                summary = f"{plural(len(facts), 'dsh session')} {verb}"
                self._send(
                    event, summary, _listing(lines, "Run `dshwatch scan` to see what to do."), sessions=facts
                )
        told = {folder: _gravity(session) for folder, session in waiting.items()}
        self._told |= told
        self._index.put(_SHELF, told)

    def consider_store(self, store: Store, partial: bool) -> None:
        """What a `partial` review does not mention may still be there."""
        found = {f"{check.code} {check.path}": check for check in store.checks}
        if news := [check for key, check in found.items() if key not in self._told_of_store]:
            lines = [f"{check.code}: {clip(check.path, 200)}" for check in news]
            facts = [{"code": check.code, "severity": check.severity, "path": check.path} for check in news]
            body = _listing(lines, "Run `dshwatch scan` to see what to do.")
            self._send(
                "store", "The dsh session store needs attention", body, severity=store.severity, checks=facts
            )
        if (told := found.keys() | (self._told_of_store if partial else ())) != self._told_of_store:
            self._told_of_store = told
            self._index.put(_STORE, {_SHELF: list(told)})

    def harness_stopped(self, jobs: list[Job], auto_run: bool) -> None:
        advice = (
            "They are being run now." if auto_run else "Run `dshwatch run-pending` before you start it again."
        )
        facts = [{"id": job.id, "kind": job.kind, "session": job.session} for job in jobs]
        self._send(
            "ready", f"The harness has stopped: {plural(len(jobs), 'job')} pending", advice, jobs=facts
        )
