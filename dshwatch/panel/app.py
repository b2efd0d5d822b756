"""Puts the panel's pages, guard and templates together."""

import jinja2
from flask import Flask, Response, render_template, request
from werkzeug.exceptions import HTTPException

from dshwatch import text
from dshwatch.errors import DshwatchError, explain, own_failure
from dshwatch.panel import wording
from dshwatch.panel.context import Panel, own_address, page, title_of
from dshwatch.panel.guard import Guard
from dshwatch.panel.looks import Looks, StillLookingError
from dshwatch.panel.runner import Runner, RunState
from dshwatch.panel.views import home, queue, session
from dshwatch.settings import Settings
from dshwatch.transcript import html

_FILTERS = (
    *(text.plural, text.project_name, text.size),
    *(
        wording.addressable,
        wording.copy_name,
        wording.day,
        wording.sentence,
        wording.full_sentence,
        wording.when,
    ),
)


def create_app(settings: Settings, guard: Guard, looks: Looks, runner: Runner) -> Flask:
    app = Flask(__package__)
    app.extensions["dshwatch"] = Panel(settings, looks, runner)
    guard.protect(app)
    environment = html.configure(app.jinja_env)
    environment.loader = jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), html.LOADER])
    environment.filters.update({one.__name__: one for one in _FILTERS})
    environment.globals.update(form_key=guard.form_key, PURPOSES=wording.PURPOSES, title_of=title_of)
    app.context_processor(lambda: {"here": own_address(request.full_path)})
    for views in (home, session, queue):
        app.register_blueprint(views.pages)

    @app.get("/conversation.css")
    def conversation_style() -> Response:
        return Response(html.style_sheet(), mimetype="text/css")

    @app.errorhandler(403)
    def locked(_: Exception) -> tuple[str, int]:
        return render_template("locked.html"), 403

    @app.errorhandler(StillLookingError)
    def still_looking(_: Exception) -> str:
        lines = ["The first check reads every log. Later ones read only what has changed."]
        return page(
            "message.html", heading="Checking your sessions", tone="info", lines=lines, share=looks.share_done
        )

    app.register_error_handler(Exception, _failed)
    return app


def _failed(error: Exception) -> tuple[str, int]:
    if isinstance(error, HTTPException):
        heading, line, status = error.name, error.description or "", error.code or 400
    elif isinstance(error, DshwatchError | OSError):
        heading, line, status = "That did not work", explain(error), 400
    else:
        heading, line, status = "This is a fault in dshwatch", own_failure(error), 500
    idle = RunState([], [], "", "")  # reading the queue may be what failed
    back = own_address(request.referrer)
    return page("message.html", run=idle, heading=heading, tone="blocked", lines=[line], back=back), status
