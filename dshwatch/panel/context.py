"""What the pages of one panel share."""

import os
import threading
from collections import OrderedDict
from typing import Any

from flask import current_app, render_template, request, url_for
from msgspec import Struct, field

from dshwatch.panel.looks import Look, Looks
from dshwatch.panel.proposals import Proposal
from dshwatch.panel.runner import Runner, RunState
from dshwatch.panel.wording import addressable
from dshwatch.scan.report import Session
from dshwatch.settings import Settings
from dshwatch.transcript.pages import Pages


class Panel(Struct):
    settings: Settings
    looks: Looks
    runner: Runner
    proposals: OrderedDict[str, tuple[Proposal, str]] = field(default_factory=OrderedDict)
    """By ticket, what was shown and can be confirmed, and the page to return to."""
    conversations: OrderedDict[str, Pages] = field(default_factory=OrderedDict)
    conversations_lock: threading.Lock = field(default_factory=threading.Lock)


def panel() -> Panel:
    shared: Panel = current_app.extensions["dshwatch"]
    return shared


def stamp(follows: str, run: RunState) -> str:
    """Of what a page shows, for its script to notice a change."""
    if follows == "queue":
        return str(hash((len(run.pending), len(run.ended), run.obstacle, run.error)))
    look = panel().looks.latest() if follows == "home" else None
    return str(look.stamp) if look else ""


def page(template: str, follows: str = "", run: RunState | None = None, **values: Any) -> str:
    run = run or panel().runner.state()
    look: Look | None = values.get("look")
    shown = str(look.stamp) if look else stamp(follows, run)
    return render_template(template, follows="home" if look else follows, run=run, stamp=shown, **values)


def name_of(session: Session, look: Look) -> str:
    """Its id, or else its folder where that would not tell it from its twin."""
    by_id = session.id not in look.twins and addressable(session.id) == session.id
    return session.id if by_id else addressable(os.path.dirname(session.path))


def address_of(session: Session, look: Look) -> str:
    return url_for("session.session", id=name_of(session, look))


def title_of(session_id: str | None) -> str:
    """As far as the last look knows it."""
    look = panel().looks.latest()
    return look.titles.get(session_id) or "" if look and session_id else ""


def own_address(given: str | None) -> str:
    """A page of this panel to return to, whatever was given."""
    path = (given or "").removeprefix(request.host_url.rstrip("/"))
    return path if path.startswith(("/?", "/session?", "/queue", "/backups")) and path.isprintable() else "/"


def page_number(count: int, default: int = 1) -> int:
    return max(1, min(request.args.get("page", default, type=int), count))
