"""Shows what a button would do, does it once that is confirmed, and follows the queue."""

import secrets
from typing import Any

from flask import Blueprint, abort, redirect, request, url_for
from werkzeug.wrappers import Response as AnyResponse

from dshwatch.api import running
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.errors import UsageError
from dshwatch.panel import proposals
from dshwatch.panel.context import own_address, page, panel, stamp
from dshwatch.panel.offers import Asked

pages = Blueprint("queue", __name__)

_MOST_LISTED, _MOST_PROPOSALS = 40, 8


@pages.get("/do/<verb>")
def propose(verb: str) -> str:
    if verb not in proposals.VERBS:
        abort(404)
    shared, ticket = panel(), ""
    asked = Asked(verb, request.args.getlist("of"), {k: v for k, v in request.args.items() if k != "of"})
    # Repairs are planned afresh when they run, so the look that offered them all may also choose them.
    mends_all = verb == "repair" and not asked.of
    diagnosis = shared.looks.current().diagnosis if mends_all else Diagnosis(shared.settings)
    proposal, back = proposals.propose(diagnosis, asked), own_address(request.referrer)
    if proposal.is_possible:
        shared.proposals[ticket := secrets.token_hex(8)] = proposal, back
        if len(shared.proposals) > _MOST_PROPOSALS:
            shared.proposals.popitem(last=False)
    return page(
        "confirm.html",
        asked=asked,
        proposal=proposal,
        ticket=ticket,
        back=back,
        most=_MOST_LISTED,
    )


@pages.post("/confirm/<ticket>")
def confirm(ticket: str) -> AnyResponse | str:
    """A ticket serves once, and for exactly what its page showed."""
    shared = panel()
    if (shown := shared.proposals.pop(ticket, None)) is None:
        raise UsageError("that was confirmed already, or too long ago; the queue shows what has been done")
    proposal, back = shown
    if proposal.perform:
        try:
            outcome = proposal.perform()
        finally:
            shared.looks.outdate()
        heading, tone = (
            ("Not everything could be done", "blocked") if outcome.fell_short else ("Done", "healthy")
        )
        return page("message.html", heading=heading, tone=tone, lines=outcome.lines[:_MOST_LISTED], back=back)
    running.enqueue(shared.settings, [job for job in proposal.jobs if not job.id])
    shared.runner.ask({job.id for job in proposal.jobs})
    return redirect(url_for(".queue"), 303)


@pages.get("/queue")
def queue() -> str:
    shared = panel()
    run, jobs = shared.runner.state(), running.list_jobs(shared.settings, False)
    finished = [job for job in reversed(jobs) if job.state != "pending"]
    return page(
        "queue.html",
        "queue",
        run,
        pending=[job for job in jobs if job.state == "pending"],
        finished=sorted(finished, key=lambda job: not (job.fell_short and job in run.ended))[:_MOST_LISTED],
        most=_MOST_LISTED,
    )


@pages.post("/cancel/<int:job>")
def cancel(job: int) -> AnyResponse:
    running.cancel(panel().settings, [job])
    panel().looks.outdate()
    return redirect(url_for(".queue"), 303)


@pages.get("/pulse")
def pulse() -> dict[str, Any]:
    """An open page asks for this now and then, which also keeps the panel from ending."""
    runner = panel().runner
    run = runner.state()
    share = 0 if run.obstacle else runner.share_done
    return {"stamp": stamp(request.args.get("of", ""), run), "busy": bool(run.pending), "share": share}
