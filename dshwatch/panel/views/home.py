"""The front page, and the pages on the home as a whole."""

import time
from collections import Counter
from typing import Any

from flask import Blueprint, Response, redirect, request, url_for
from werkzeug.wrappers import Response as AnyResponse

from dshwatch.api import actions, grouping, history, reading
from dshwatch.api.listing import Filter
from dshwatch.panel import offers
from dshwatch.panel.context import address_of, own_address, page, page_number, panel
from dshwatch.panel.looks import Look
from dshwatch.panel.wording import addressable, headline
from dshwatch.scan.report import SEVERITIES

pages = Blueprint("home", __name__)

_SESSIONS_PER_PAGE, _COPIES_PER_PAGE = 40, 25
_MOST_PROJECTS, _MOST_RECORDS = 20, 25
_STATES = {
    "": "Any state",
    "attention": "Needs attention",
    **{name: name.capitalize() for name in (*SEVERITIES, "deleted")},
}
_PERIODS = {"": "Any time", "1": "Last 24 hours", "7": "Last 7 days", "30": "Last 30 days"}


def _filter(query: dict[str, str]) -> Filter:
    state, days = query["state"], query["since"]
    hour = time.time() // 3600 * 3600  # so that the pages of one search ask the same
    return Filter(
        search=query["search"],
        project=query["project"],
        problem=query["problem"],
        since=hour - int(days) * 86400 if days and days in _PERIODS else None,
        severities=SEVERITIES[1:] if state == "attention" else (state,) * (state in SEVERITIES),
        deleted=state == "deleted",
    )


def _listing(look: Look) -> dict[str, Any]:
    query = {
        name: request.args.get(name, "").strip()
        for name in ("search", "project", "problem", "state", "since")
    }

    def link(**changes: Any) -> str:
        values: dict[str, Any] = {name: value for name, value in (query | changes).items() if value}
        return url_for("home.front", **values)

    filtered = any(query.values())
    found = look.matching(_filter(query)) if filtered else look.sessions
    number = page_number(count := max(1, -(-len(found) // _SESSIONS_PER_PAGE)))
    projects = list(Counter(session.cwd for session in look.sessions if session.cwd).items())
    listed = projects if "projects" in request.args else projects[:_MOST_PROJECTS]
    return {
        "query": query,
        "states": _STATES,
        "periods": _PERIODS,
        "filtered": filtered,
        "found": len(found),
        "shown": found[(number - 1) * _SESSIONS_PER_PAGE : number * _SESSIONS_PER_PAGE],
        "number": number,
        "count": count,
        "page_link": lambda number: link(page=number),
        "projects": listed,
        "project_link": lambda folder: link(project=addressable(folder)),
        "more_projects": link(projects="all") if len(listed) < len(projects) else "",
        "address": lambda session: address_of(session, look),
    }


@pages.get("/")
def front() -> str:
    look = panel().looks.current()
    listing = _listing(look)
    if listing["filtered"] or listing["number"] > 1:
        return page("sessions.html", look=look, **listing)
    return page(
        "front.html",
        look=look,
        status=look.status,
        headline=headline(look.report, look.status.counts),
        store_problems=grouping.store_problems(look.report.store),
        groups=grouping.by_problem(look.unwell),
        buttons=offers.buttons(actions.for_report(look.report)),
        **listing,
    )


@pages.post("/refresh")
def refresh() -> AnyResponse:
    panel().looks.outdate()
    return redirect(own_address(request.args.get("back")), 303)


@pages.get("/backups")
def backups() -> str:
    settings, look = panel().settings, panel().looks.current()
    listed = history.list_copies(settings, None, look.diagnosis.scanner.listing)
    copies = sorted(listed.copies, key=lambda copy: copy.time, reverse=True)
    number = page_number(count := max(1, -(-len(copies) // _COPIES_PER_PAGE)))
    return page(
        "backups.html",
        look=look,
        complaints=listed.complaints,
        copies=copies[(number - 1) * _COPIES_PER_PAGE : number * _COPIES_PER_PAGE],
        number=number,
        count=count,
        page_link=lambda number: url_for("home.backups", page=number),
        audit=history.audit_records(settings, brief=True)[: -_MOST_RECORDS - 1 : -1],
    )


@pages.get("/report")
def report() -> str | Response:
    name, diagnosis = request.args.get("id"), panel().looks.current().diagnosis
    text = reading.bug_report(diagnosis, diagnosis.explain(name) if name else None)
    if "download" not in request.args:
        return page("report.html", name=name, text=text)
    headers = {"Content-Disposition": 'attachment; filename="dshwatch-report.md"'}
    return Response(text, mimetype="text/markdown", headers=headers)
