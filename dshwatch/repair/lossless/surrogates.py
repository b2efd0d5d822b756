"""Replaces half an emoji with U+FFFD in text that the model is sent."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch.check.rules.content import escapes_lone_surrogate
from dshwatch.formats.lines import Line, objects_in
from dshwatch.formats.messages import message_of
from dshwatch.jsontext import whole_characters
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, steps

_CODE = Code.LONE_SURROGATE


def _whole(value: Any, key: str = "") -> Any:
    if key == "arguments" and escapes_lone_surrogate(value):
        value = json.dumps(json.loads(value), ensure_ascii=False)
    if type(value) is dict:
        return {name: _whole(member, name) for name, member in value.items()}
    if type(value) is list:
        return [_whole(member) for member in value]
    return whole_characters(value) if type(value) is str else value


def replace_halves(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for step in steps(lines):
        changed_reply = False
        for line in step:
            if line.number in case.flagged:
                line.edit(_CODE)
                for message in objects_in(line.data.get("inserted")) or [message_of(line)]:
                    message["content"] = _whole(message.get("content"))
                changed_reply |= line.type == "assistant/message"
            elif changed_reply and line.type == "tool/call":
                line.edit(_CODE)["data"] = _whole(line.data)
        yield from step
