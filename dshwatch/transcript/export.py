"""A whole conversation as a document, streamed from any log that can be partly read."""

import time
from collections.abc import Iterable, Iterator
from typing import Literal

from dshwatch import jsontext
from dshwatch.formats.lines import Json, Line
from dshwatch.formats.messages import message_of, plain_text, result_body
from dshwatch.transcript.entries import Entry, Part, Shown, arranged
from dshwatch.transcript.reading import ROLES, Reading, read_whole
lazy from dshwatch.transcript.html import as_page
lazy from dshwatch.transcript.markdown import as_document

Format = Literal["markdown", "html", "jsonl"]
SUFFIXES: dict[Format, str] = {"markdown": ".md", "html": ".html", "jsonl": ".jsonl"}


class Export:
    """`warnings` are things that the log itself cannot show, such as that it was once longer."""

    def __init__(self, path: str, warnings: Iterable[str] = ()) -> None:
        self._path = path
        self._warnings = [Entry("gap", [Part("text", text)]) for text in warnings]
        # A message is marked by what comes after it, so this reads the log a first time.
        reading = Reading()
        self.gaps = len(self._warnings) + sum(entry.kind == "gap" for entry in read_whole(path, reading))
        self._replaced = reading.replacements.of

    def _conversation(self) -> Iterator[Shown]:
        yield from arranged(read_whole(self._path), self._replaced)
        yield from arranged(self._warnings, {})

    def render(self, kind: Format, title: str, facts: dict[str, str]) -> Iterator[str]:
        if kind == "jsonl":
            return (line + "\n" for line in map(_json_line, self._conversation()) if line)
        facts = facts | {"Times": f"local ({time.strftime('%Z')})"}
        if self.gaps:
            facts["Incomplete"] = "part of this conversation is missing, and each place is marked"
        if kind == "html":
            return as_page(self._conversation(), title, facts)
        return as_document(self._conversation(), title, facts)


def _json_line(shown: Shown) -> str:
    entry = shown.entry
    if entry.kind == "gap":
        return jsontext.for_display({"role": "gap", "seq": entry.seq, "text": entry.text})
    if not entry.recorded:
        return ""
    line = Line(entry.row)
    content = result_body(line).get("content")
    row: Json = {"role": ROLES.get(line.type), "seq": entry.seq, "time": line.row.get("time")}
    row |= {"source": message_of(line).get("source"), "replaces": type(line.row.get("surfaceOp")) is dict}
    try:
        text = plain_text(content) or entry.text
        return jsontext.for_display(row | {"content": content, "text": text, "replaced": shown.replaced})
    except RecursionError:
        return jsontext.for_display(
            row | {"source": None, "content": None, "text": entry.text, "replaced": shown.replaced}
        )
