"""One session: what is wrong, the conversation, and what we keep of it."""

import bisect
import contextlib
import re
from collections.abc import Iterator
from typing import Any, cast

from flask import Blueprint, Response, abort, request, url_for
from msgspec import Struct, field

from dshwatch.api import actions, grouping, history, reading, running
from dshwatch.api.naming import SeveralMatchError
from dshwatch.errors import DshwatchError, explain
from dshwatch.panel import offers
from dshwatch.panel.context import address_of, name_of, page, page_number, panel
from dshwatch.panel.looks import Look
from dshwatch.platform.files import stamp_of
from dshwatch.scan.report import Check, Session
from dshwatch.transcript.entries import Shown
from dshwatch.transcript.export import SUFFIXES, Format
from dshwatch.transcript.pages import Pages

pages = Blueprint("session", __name__)

_CONVERSATIONS_KEPT, _MOST_LISTED, _MOST_MATCHES = 3, 8, 40


class Marked(Struct):
    shown: Shown
    can_hide: bool
    rank: int = 0
    """Among the suspects, from 1."""
    checks: list[Check] = field(default_factory=list)
    anchor: str = ""


def _find() -> tuple[Look, Session]:
    """A shared look serves unless the session has changed since. One that is open changes all the time."""
    looks, name = panel().looks, request.args.get("id", "")
    look = looks.current()
    with contextlib.suppress(DshwatchError):  # it may be newer than the look
        session = look.diagnosis.explain(name)
        entry = look.diagnosis.scanner.entries.get(session.path)
        if session.live or (entry.stamp if entry else None) == stamp_of(session.path):
            return look, session
    looks.outdate()
    look = looks.current()
    return look, look.diagnosis.explain(name)


def _pages_of(look: Look, session: Session) -> Pages:
    kept, key = panel().conversations, f"{session.path} {session.bytes if session.deleted else ''}"
    conversation = kept.pop(key, None)
    if conversation is None or not session.deleted:
        with reading.readable_log(look.diagnosis, session) as log:
            (conversation := conversation or Pages()).update(log)
    kept[key] = conversation
    while len(kept) > _CONVERSATIONS_KEPT:
        kept.popitem(last=False)
    return conversation


def _marked(conversation: Pages, number: int, session: Session, suspects: list[int]) -> list[Marked]:
    """A problem stands at the last entry that is not after it."""
    may_hide = not session.broken and not session.deleted
    entries = [
        Marked(one, may_hide and one.entry.recorded and one.entry.kind != "system" and not one.replaced)
        for one in conversation.page(number)
    ]
    placed = sorted(
        (one.shown.entry.seq, at) for at, one in enumerate(entries) if one.shown.entry.seq is not None
    )

    def at(seq: int | None) -> Marked | None:
        if seq is None or not placed or conversation.number_of(seq) != number:
            return None
        return entries[placed[max(0, bisect.bisect(placed, (seq, len(entries))) - 1)][1]]

    for rank, seq in enumerate(suspects, 1):
        if (one := at(seq)) and one.shown.entry.seq == seq:
            one.rank = rank
    for check in session.checks:
        for one in map(at, check.seqs if check.broken else ()):
            if one and one.shown.entry.kind != "gap" and check not in one.checks:
                one.checks.append(check)
    if one := at(request.args.get("at", type=int)):
        one.anchor = "here"
    return entries


def _conversation(look: Look, session: Session, suspects: list[int]) -> dict[str, Any]:
    with panel().conversations_lock:
        try:
            conversation = _pages_of(look, session)
        except (OSError, DshwatchError) as error:
            return {"unreadable": explain(error), "entries": [], "number": 1, "count": 1}
        wanted = request.args.get("at", suspects[0] if suspects else 0, type=int)
        number = page_number(conversation.count, conversation.number_of(wanted))
        entries = _marked(conversation, number, session, suspects)
        return {
            "entries": entries,
            "number": number,
            "count": conversation.count,
            "gaps": conversation.pages_with_gaps,
        }


@pages.get("/session")
def session() -> str:
    try:
        look, session = _find()
    except SeveralMatchError as error:
        look = panel().looks.current()
        matches = [(one, address_of(one, look)) for one in error.sessions[:_MOST_MATCHES]]
        return page("matches.html", look=look, matches=matches, total=len(error.sessions))
    settings, name = panel().settings, name_of(session, look)
    suspects = next((check.seqs for check in session.checks if check.problem.event == "stuck"), [])
    jobs = [job for job in running.list_jobs(settings, False) if job.session == session.id]
    copies = history.list_copies(settings, session.id, look.diagnosis.scanner.listing).copies
    return page(
        "session.html",
        look=look,
        session=session,
        name=name,
        verdict=grouping.verdict(session),
        plan=list(dict.fromkeys(step.action for step in session.repair_plans)),
        buttons=offers.buttons(actions.for_session(session)),
        suspects=suspects,
        waiting=any(job.state == "pending" for job in jobs),
        undoable=next((job for job in reversed(jobs) if job.backup), None),
        copies=sorted(copies, key=lambda copy: copy.time, reverse=True),
        audit=history.audit_records(settings, session.id, brief=True)[: -_MOST_LISTED - 1 : -1],
        most=_MOST_LISTED,
        page_link=lambda number: url_for(".session", id=name, page=number, _anchor="conversation"),
        place_link=lambda seq: url_for(".session", id=name, at=seq, _anchor="here"),
        **_conversation(look, session, suspects),
    )


@pages.get("/export")
def export() -> Response:
    if (kind := cast(Format, request.args.get("format"))) not in SUFFIXES:
        abort(404)
    look, session = _find()
    with contextlib.ExitStack() as stack:
        parts, _ = stack.enter_context(reading.export(look.diagnosis, session, kind))
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", session.id)[:80] + SUFFIXES[kind]
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        response = Response(_in_blocks(parts), mimetype="application/octet-stream", headers=headers)
        response.call_on_close(stack.pop_all().close)
        return response


def _in_blocks(parts: Iterator[str]) -> Iterator[bytes]:
    block = bytearray()
    for part in parts:
        block += part.encode()
        if len(block) > 1 << 16:
            yield bytes(block)
            block.clear()
    yield bytes(block)
