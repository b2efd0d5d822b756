"""A conversation as Markdown, with all but the prompts and replies folded away."""

import html
from collections.abc import Iterable, Iterator

from dshwatch.text import printable
from dshwatch.transcript import prose
from dshwatch.transcript.entries import NOTES, Part, Shown, local_time


def _folded(summary: str, body: Iterable[str]) -> str:
    return "\n\n".join(
        [f"<details><summary>{html.escape(printable(summary))}</summary>", *body, "</details>"]
    )


def _attachment(part: Part) -> str:
    return f"*({prose.as_inline(f'{part.name} {part.text}'.strip())})*"


def _part(part: Part) -> str:
    if part.kind == "text":
        return prose.as_markdown(part.text)
    if part.kind == "attachment":
        return _attachment(part)
    if part.kind == "reasoning":
        return _folded("Reasoning", [prose.fenced(part.text)])
    arguments = "\n".join(f"{name}: {value}" if name else value for name, value in part.arguments())
    return _folded(f"Tool call: {part.name or 'without a name'}", [prose.fenced(arguments)])


def _paragraphs(shown: Shown) -> Iterator[str]:
    entry, remarks = shown.entry, "; ".join(shown.remarks)
    if entry.kind in NOTES:
        text = prose.as_inline(" ".join(entry.text.split()))
        yield f"> {text}" if entry.kind == "note" else f"> **{text}**"
        return
    if shown.speaker:
        turn = f"turn {entry.turn}" if entry.kind == "user" and entry.turn else ""
        yield "## " + " · ".join(filter(None, (shown.speaker, local_time(entry.time), turn)))
    if entry.label:
        body = (
            _attachment(part) if part.kind == "attachment" else prose.fenced(part.text)
            for part in entry.parts
        )
        yield _folded(entry.label + f" ({remarks})" * bool(remarks), body)
        return
    if remarks:
        yield f"*({remarks})*"
    yield from map(_part, entry.parts) if entry.parts else ["*(empty)*"]


def as_document(conversation: Iterable[Shown], title: str, facts: dict[str, str]) -> Iterator[str]:
    yield f"# {prose.as_inline(title)}\n\n"
    yield "".join(f"- {name}: {prose.as_inline(value)}\n" for name, value in facts.items()) + "\n"
    for shown in conversation:
        for paragraph in _paragraphs(shown):
            yield paragraph + "\n\n"
