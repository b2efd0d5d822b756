"""The MCP server. Its tools only read, and leave out titles, which are other conversations' text."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from msgspec import to_builtins

from dshwatch import __version__, jsontext
from dshwatch.api import actions
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.api.naming import SeveralMatchError
from dshwatch.errors import DshwatchError, explain
from dshwatch.platform.files import stamp_of
from dshwatch.scan.report import Session
from dshwatch.settings import Settings

_MOST_LISTED = 100


def _plain(value: Any) -> dict[str, Any]:
    """The SDK cannot send a lone surrogate, which a damaged id or a file name may hold."""
    return dict(json.loads(jsontext.whole_characters(json.dumps(to_builtins(value), ensure_ascii=False))))


def _summary(session: Session) -> dict[str, Any]:
    codes = list(dict.fromkeys(check.code for check in session.checks))
    summary = {"id": session.id, "severity": session.severity, "live": session.live, "codes": codes}
    return summary | {"nextStep": _steps(actions.for_session(session))["nextStep"]}


def _steps(offered: list[actions.Action]) -> dict[str, Any]:
    steps = [f"{action.purpose}: {action.command()}" for action in offered]
    return {"nextStep": steps[0] if steps else "", "nextSteps": steps}


def _choose(message: str, sessions: list[Session]) -> dict[str, Any]:
    return _plain({"message": message, "candidates": list(map(_summary, sessions[:_MOST_LISTED]))})


def _diagnose(diagnosis: Diagnosis, session_id: str | None) -> dict[str, Any]:
    if not session_id:
        diagnosis.require_home()
        folders = diagnosis.scanner.listing.folders.values()
        live = [folder for folder in folders if diagnosis.activity.is_live(folder, stamp_of(folder.log))]
        if len(live) != 1:
            message = f"{len(live)} sessions are live. Pass session_id; yours is the shell's $DSH_SESSION_ID."
            return _choose(message, diagnosis.report_on(live).sessions)
        session_id = live[0].id
    try:
        session = diagnosis.explain(session_id, loosely=False)
    except SeveralMatchError as error:
        return _choose(str(error), error.sessions)
    result = _plain(session)
    del result["title"]
    return result | _plain(
        _steps(actions.for_session(session)) | {"validator": diagnosis.scanner.harness.describe()}
    )


def _list_unhealthy(diagnosis: Diagnosis) -> dict[str, Any]:
    diagnosis.require_home()
    report = diagnosis.report()
    unhealthy = sorted(
        (one for one in report.sessions if one.severity != "healthy"), key=lambda one: not one.broken
    )
    return _plain(
        {
            "checked": len(report.sessions),
            "unhealthy": len(unhealthy),
            "sessions": list(map(_summary, unhealthy[:_MOST_LISTED])),
            "deleted": [session.id for session in diagnosis.deleted[:_MOST_LISTED]],
            "store": report.store,
            "validator": report.validator,
        }
        | _steps(actions.for_report(report))
    )


def serve(settings: Settings) -> None:
    server = MCPServer("dshwatch", version=__version__)
    read_only = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    @contextlib.contextmanager
    def looking() -> Iterator[Diagnosis]:
        try:
            yield Diagnosis(settings)
        except (DshwatchError, OSError) as error:
            raise ToolError(explain(error)) from error

    @server.tool(annotations=read_only)
    def diagnose_session(session_id: str | None = None) -> dict[str, Any]:
        """Say whether one session opens and can go on: severity, checks, repairPlans and nextSteps.

        session_id is an id or a unique prefix. Without it, the one live session is checked.
        """
        with looking() as diagnosis:
            return _diagnose(diagnosis, session_id)

    @server.tool(annotations=read_only)
    def list_unhealthy_sessions() -> dict[str, Any]:
        """List the sessions that need attention, those that can be restored, and the store's problems."""
        with looking() as diagnosis:
            return _list_unhealthy(diagnosis)

    try:
        server.run("stdio")
    except ExceptionGroup as errors:
        if errors.split((BrokenPipeError, ConnectionResetError))[1]:
            raise
        raise BrokenPipeError from None  # the client has gone, which ends the command quietly
