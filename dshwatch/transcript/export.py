"""A conversation as Markdown or JSONL, from whatever rows can be read."""

import re
from collections.abc import Iterable, Iterator

from dshwatch import jsontext
from dshwatch.formats.lines import Json, Line, as_object, objects_in
from dshwatch.formats.messages import message_of, plain_text, result_body
from dshwatch.text import printable

_ROLES = {
    "user/message": "user",
    "steering/message": "user",
    "assistant/message": "assistant",
    "tool/result": "tool",
    "system/message": "system",
    "developer/message": "developer",
}


def _entries(lines: Iterable[Line]) -> Iterator[Json]:
    """Every message ever written, compacted ones too, and a note wherever rows are missing."""
    expected = None
    for line in lines:
        if (seq := line.seq) is None:
            continue
        if expected is not None and seq > expected:
            yield {"role": "gap", "seq": expected, "text": f"Events {expected} to {seq - 1} are missing."}
        expected = seq + line.width
        if role := _ROLES.get(line.type):
            content = result_body(line).get("content")
            entry = {
                "role": role,
                "seq": seq,
                "time": line.row.get("time"),
                "source": message_of(line).get("source"),
            }
            yield entry | {
                "replaces": type(line.row.get("surfaceOp")) is dict,
                "content": content,
                "text": plain_text(content),
            }


def as_jsonl(lines: Iterable[Line]) -> Iterator[str]:
    return (jsontext.for_display(entry) + "\n" for entry in _entries(lines))


def _inline(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>&#|!~])", r"\\\1", printable(str(text)))


def _fenced(text: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return (
        f"{fence}\n{printable(text.replace(chr(13) + chr(10), chr(10)), keep=chr(10) + chr(9))}\n{fence}\n\n"
    )


def as_markdown(lines: Iterable[Line], title: str, session_id: str) -> Iterator[str]:
    """Message text is fenced, so that markup in it is shown and never rendered or fetched."""
    yield f"# {_inline(title)}\n\nSession {_inline(session_id)}\n\n"
    for entry in _entries(lines):
        if entry["role"] == "gap":
            yield f"> {entry['text']}\n\n"
            continue
        source = as_object(entry["source"])
        origin = source.get("plugin") or source.get("kind")
        remarks = [_inline(origin)] if origin not in (None, "user", "model", "tool") else []
        remarks += ["replaces earlier messages"] if entry["replaces"] else []
        yield f"## {entry['role'].capitalize()}{' (' + ', '.join(remarks) + ')' if remarks else ''}\n\n"
        blocks = objects_in(entry["content"]) or [{"type": "text", "text": entry["text"]}]
        for block in blocks:
            label = {"text": "", "reasoning": "Reasoning:\n\n", "tool-call": "Tool call:\n\n"}.get(
                str(block.get("type"))
            )
            if label is None:
                name = as_object(block.get("attachment")).get("name", "")
                yield f"({_inline(block.get('type'))} {_inline(name)})\n\n"
            if text := plain_text(block):
                yield (label or "") + _fenced(text)
