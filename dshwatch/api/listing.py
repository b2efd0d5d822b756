"""Sessions by recency, filtered and searched."""

import os
from collections.abc import Collection

from msgspec import Struct

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.errors import UsageError
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Session
from dshwatch.scan.scanner import Progress
from dshwatch.text import iso_time
lazy from dshwatch.scratch import scratch_folder
lazy from dshwatch.transcript import search as searching


class Filter(Struct, frozen=True, kw_only=True):
    search: str = ""
    """In titles and conversation text."""
    project: str = ""
    """This folder, or one below it."""
    since: float | None = None
    severities: Collection[str] = ()
    problem: str = ""
    deleted: bool = False


def _in_project(sessions: list[Session], project: str) -> list[Session]:
    """The folder may be gone, or be another system's, so it is also compared as typed."""

    def spelt(path: str) -> str:
        return os.path.normcase(path).replace("\\", "/").rstrip("/") + "/"

    typed = os.path.expanduser(project)
    roots = tuple(map(spelt, (typed, os.path.abspath(typed), os.path.realpath(typed))))
    inside = {cwd for cwd in {one.cwd for one in sessions} if cwd and spelt(cwd).startswith(roots)}
    if not inside and not os.path.isabs(typed):  # the bare name that `list` shows
        inside = {cwd for cwd in {one.cwd for one in sessions} if cwd and f"/{roots[0]}" in spelt(cwd)}
    return [session for session in sessions if session.cwd in inside]


def _containing(
    diagnosis: Diagnosis, sessions: list[Session], text: str, progress: Progress | None
) -> list[Session]:
    wanted = searching.comparable(text)
    titled = {session.path for session in sessions if wanted in searching.comparable(session.title or "")}
    rest = [session for session in sessions if session.path not in titled]
    with scratch_folder(diagnosis.settings.state) as scratch:
        logs = {diagnosis.log_of(session, scratch / str(at)): session for at, session in enumerate(rest)}
        found = searching.search({path: session.bytes for path, session in logs.items()}, text, progress)
    paths = titled | {logs[path].path for path in found}
    return [session for session in sessions if session.path in paths]


def list_sessions(diagnosis: Diagnosis, wanted: Filter, progress: Progress | None = None) -> list[Session]:
    """Newest first, deleted ones too."""
    if wanted.problem and wanted.problem not in list(Code):
        raise UsageError(f"no problem has the code {wanted.problem}; `dshwatch scan` names yours")
    diagnosis.require_known()
    sessions = [*(() if wanted.deleted else diagnosis.report().sessions), *diagnosis.deleted]
    if wanted.project:
        sessions = _in_project(sessions, wanted.project)
    if wanted.since is not None:
        since = iso_time(min(wanted.since, 3e10) * 1000) or ""
        sessions = [session for session in sessions if (session.updated_at or "") >= since]
    if wanted.severities:
        sessions = [session for session in sessions if session.severity in wanted.severities]
    if wanted.problem:
        sessions = [session for session in sessions if session.check(Code(wanted.problem))]
    if wanted.search:
        sessions = _containing(diagnosis, sessions, wanted.search, progress)
    return sorted(sessions, key=lambda session: session.updated_at or "", reverse=True)
