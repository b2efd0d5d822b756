"""Reads a JSON file of the harness's that an editor or a crash has left a mark on."""

import json
from typing import Any

from msgspec import Struct

from dshwatch import jsontext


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
    except (ValueError, RecursionError):
        pass
    try:
        text = data.decode(encoding := json.detect_encoding(data), "surrogateescape").lstrip("\ufeff")
        end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))[1]
        rest = text[end:].strip(" \t\r\n")
        clean = (text[:end] + "\n" if rest else text).encode()
        value = jsontext.loads(clean)
    except (ValueError, RecursionError):
        return None
    if '"' in rest:  # more members follow, so it is a brace that is out of place
        return None
    marks = {"utf-8": [], "utf-8-sig": ["it starts with a byte order mark"]}.get(
        encoding, ["it is not in UTF-8"]
    )
    return Document(value, clean, marks + ["stray bytes follow its end"] * bool(rest))
