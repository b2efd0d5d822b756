"""Reads a JSON file of the harness's that an editor or a crash has left a mark on."""

import re
from typing import Any
lazy import json

from msgspec import Struct

from dshwatch import jsontext

_MORE_CONTENT = re.compile(r'"\s*:|\A[\s\]}]*,\s*"')
"""After the end, it may mean that a brace is out of place. The last bytes of a longer old version do not."""


class Document(Struct):
    value: Any
    text: bytes
    """Its bytes without the marks."""
    complaints: list[str]
    """What the harness would trip over."""


def read_document(data: bytes) -> Document | None:
    """None unless it is evident what the file is meant to hold."""
    try:
        return Document(jsontext.loads(data), data, [])
    except ValueError, RecursionError:
        pass
    try:
        text = data.decode(encoding := json.detect_encoding(data), "surrogateescape").lstrip("\ufeff")
        end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))[1]
        rest = text[end:].strip(" \t\r\n")
        clean = (text[:end] + "\n" if rest else text).encode()
        value = jsontext.loads(clean)
    except ValueError, RecursionError:
        return None
    if _MORE_CONTENT.search(rest) and rest != text[:end].strip():
        return None
    marks = {"utf-8": [], "utf-8-sig": ["it starts with a byte order mark"]}.get(
        encoding, ["it is not in UTF-8"]
    )
    return Document(value, clean, marks + ["stray bytes follow its end"] * bool(rest))
