"""A conversation as HTML, for the export and the panel alike."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import jinja2
from markupsafe import Markup

from dshwatch.transcript import prose
from dshwatch.transcript.entries import NOTES, Shown, local_time

LOADER = jinja2.PackageLoader("dshwatch.transcript")


def _spelt_out(value: Any) -> Any:
    """No value reaches a page with control characters, direction overrides or half an emoji in it."""
    return prose.clean(value) if type(value) is str else "" if value is None else value


def _clipped(text: str, length: int) -> str:
    """On one line. The style sheet cuts it to the room that there is."""
    line = " ".join(text[: length * 2].split())
    return line if len(line) <= length and len(text) <= length * 2 else line[:length] + "…"


def configure(environment: jinja2.Environment) -> jinja2.Environment:
    """Give an environment what `conversation.html` needs."""
    environment.autoescape, environment.finalize = True, _spelt_out
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(
        prose=lambda text: Markup(prose.as_html(text)),
        local_time=local_time,
        clip=_clipped,
    )
    environment.globals.update(NOTES=NOTES)
    return environment


@functools.cache
def _environment() -> jinja2.Environment:
    return configure(jinja2.Environment(loader=LOADER, undefined=jinja2.StrictUndefined))


def style_sheet() -> str:
    return LOADER.get_source(_environment(), "conversation.css")[0]


def as_page(shown: Iterable[Shown], title: str, facts: dict[str, str]) -> Iterator[str]:
    """One page that needs no other file, and may fetch none."""
    template = _environment().get_template("export.html")
    return template.generate(shown=shown, title=title, facts=facts, style=Markup(style_sheet()))
