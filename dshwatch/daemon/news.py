"""Puts what the daemon has found into words for a notification."""

import contextlib

from dshwatch.daemon.notices import Item
from dshwatch.errors import UsageError
from dshwatch.history.mirror import Deleted
from dshwatch.jobs.intents import Job
from dshwatch.platform import shell
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check, Session
from dshwatch.settings import Settings, load_settings
from dshwatch.text import clip, iso_time, local_time, project_name

BROKEN, LOST, STUCK, DELETED, STORE, READY = "broken ", "lost ", "stuck ", "deleted ", "store ", "ready "
"""What the key of an item begins with."""


def _name(cwd: str | None) -> str:
    return f"A session in {clip(project_name(cwd), 40)}" if cwd else "A session"


class News:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._flags = settings.flags[:2]
        with contextlib.suppress(UsageError):
            if load_settings().home.root == settings.home.root:  # a command finds this home by itself
                self._flags = ()

    def command(self, *words: str) -> str:
        return shell.join(["dshwatch", *self._flags, *words])

    def _run(self, *words: str) -> str:
        return f"Next, run: {self.command(*words)}"

    def _quit_and_run(self, *words: str) -> str:
        return f"Next, quit the harness and run: {self.command(*words)}"

    def _about(
        self,
        topic: str,
        key: str,
        session: Session,
        checks: list[Check],
        step: str,
        level: int = 1,
        remark: str = "",
    ) -> Item:
        place = f"{clip(session.cwd, 80)}, " if session.cwd else ""
        facts = {
            "id": session.id,
            "severity": session.severity,
            "path": session.path,
            "codes": list(dict.fromkeys(check.code for check in checks)),
            "cwd": session.cwd,
            "updatedAt": session.updated_at,
        }
        return Item(
            topic=topic,
            key=key,
            level=level,
            name=_name(session.cwd),
            line=f"{place}last used {local_time(session.updated_at)} ({clip(session.id, 48)}){remark}",
            step=step,
            facts=facts,
            session=session.id,
        )

    def broken(self, folder: str, session: Session, queued: bool) -> Item:
        if queued and self._settings.config.jobs.auto_run:
            step = "Next, quit the harness. The repair then runs by itself."
        elif queued:
            step = self._quit_and_run("run-pending")
        elif session.severity == "repairable":
            step = self._quit_and_run("repair", session.id, "--now")
        else:
            step = self._run("show", session.id)
        topic = "upgrade" if session.awaits_upgrade else "poisoned"
        level = 1 if session.awaits_upgrade else 2 + (session.severity == "blocked")
        remark = ": can be repaired" if session.severity == "repairable" else ": damaged"
        checks = [check for check in session.checks if check.broken]
        return self._about(topic, BROKEN + folder, session, checks, step, level, remark)

    def lost(self, session_id: str, session: Session, check: Check, noticed: int) -> Item:
        step = self._quit_and_run(*check.fix[1:]) if check.fix else self._run("show", session.id)
        return self._about("cut", LOST + session_id, session, [check], step, noticed)

    def stuck(self, folder: str, session: Session, check: Check) -> Item:
        return self._about("stuck", STUCK + folder, session, [check], self._run("show", session.id))

    def deleted(self, gone: Deleted) -> Item:
        session = Session(
            id=gone.id,
            path=str(self._settings.home.sessions / gone.place),
            format=gone.format,
            cwd=gone.cwd,
            updated_at=iso_time(gone.updated_at),
        )
        step = f"To bring it back, quit the harness and run: {self.command('restore', gone.id, '--now')}"
        checks, remark = (
            [Check(Code.SESSION_DELETED, "info", "")],
            f": kept until {local_time(gone.expires_at)}",
        )
        return self._about("deleted", DELETED + gone.id, session, checks, step, remark=remark)

    def store(self, check: Check, queued: bool) -> Item:
        stops = " No session opens until then." if check.broken and check.problem.stops_store else ""
        return Item(
            topic="store",
            key=f"{STORE}{check.code} {check.path}",
            line=f"{check.problem.explanation}{stops} {clip(check.path, 160)}",
            step=self._quit_and_run("run-pending") if queued and check.broken else self._run("scan"),
            facts={"code": check.code, "severity": check.severity, "path": check.path},
        )

    def ready(self, job: Job) -> Item:
        auto_run = self._settings.config.jobs.auto_run
        step = "They are being run now." if auto_run else self._run("run-pending")
        facts = {"id": job.id, "kind": job.kind, "session": job.session}
        return Item(topic="ready", key=f"{READY}{job.id}", line=job.name, step=step, facts=facts)

    def done(self, job: Job) -> Item:
        """A job's message may quote a log, so only its state is told."""
        return Item(
            topic="done",
            key=f"done {job.id}",
            line=f"{job.name}: {job.state}",
            step=self._run("jobs", "--all") if job.fell_short else "",
            facts={"id": job.id, "kind": job.kind, "session": job.session, "state": job.state},
            session=job.session,
        )

    def mirror(self, kind: str, line: str) -> Item:
        facts = {"kind": kind, "message": line}
        return Item(topic="mirror", key=f"mirror {kind}", line=line, step=self._run("status"), facts=facts)
