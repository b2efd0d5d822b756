"""The MCP server. Its tools only read, and leave out titles, which are other conversations' text."""

import json
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from msgspec import to_builtins

from dshwatch import __version__, jsontext
from dshwatch.api.advice import next_step
from dshwatch.errors import DshwatchError
from dshwatch.home.activity import Activity
from dshwatch.platform.files import stamp_of
from dshwatch.scan.report import Session
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings

_MOST_LISTED = 100


def _plain(value: Any) -> dict[str, Any]:
    """The SDK cannot send a lone surrogate, which a damaged id or a file name may hold."""
    return dict(json.loads(jsontext.whole_characters(json.dumps(to_builtins(value), ensure_ascii=False))))


def _summary(session: Session) -> dict[str, Any]:
    codes = list(dict.fromkeys(check.code for check in session.checks))
    return {"id": session.id, "severity": session.severity, "live": session.live, "codes": codes}


def _diagnose(scanner: Scanner, session_id: str | None) -> dict[str, Any]:
    if session_id:
        sessions = scanner.find([session_id])
    else:
        activity, folders = Activity(scanner.home), scanner.listing.folders.values()
        live = [folder for folder in folders if activity.is_live(folder, stamp_of(folder.log))]
        sessions = scanner.report(live).sessions if live else []
    if len(sessions) != 1:
        message = f"{len(sessions)} sessions are live. Pass session_id; yours is the shell's $DSH_SESSION_ID."
        return _plain({"message": message, "candidates": [_summary(session) for session in sessions]})
    result = _plain(sessions[0])
    del result["title"]
    return result | _plain({"nextStep": next_step(sessions[0]), "validator": scanner.harness.describe()})


def serve(settings: Settings) -> None:
    server = MCPServer("dshwatch", version=__version__)
    read_only = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    def scanner() -> Scanner:
        settings.require_home()
        return Scanner(settings)

    @server.tool(annotations=read_only)
    def diagnose_session(session_id: str | None = None) -> dict[str, Any]:
        """Check one session's log: severity, checks, repairPlans, maxSeq and eventCount.

        session_id is an id or a unique prefix. Without it, the one live session is checked.
        """
        try:
            return _diagnose(scanner(), session_id)
        except DshwatchError as error:
            raise ToolError(str(error)) from error

    @server.tool(annotations=read_only)
    def list_unhealthy_sessions() -> dict[str, Any]:
        """List the sessions that are not healthy, the broken ones first, and any problems of the store."""
        try:
            report = scanner().report()
        except DshwatchError as error:
            raise ToolError(str(error)) from error
        unhealthy = sorted(
            (one for one in report.sessions if one.severity != "healthy"), key=lambda one: not one.broken
        )
        listed = [_summary(session) for session in unhealthy[:_MOST_LISTED]]
        counts = {"checked": len(report.sessions), "unhealthy": len(unhealthy)}
        return _plain(counts | {"sessions": listed, "store": report.store, "validator": report.validator})

    server.run("stdio")
