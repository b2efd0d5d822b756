"""Confirms that a rewritten log still holds every message, in order.

It reads only the bytes of the two logs, and knows nothing of the repairs that it checks.
"""

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.formats.lines import CHUNK_TYPES, Line, Source, as_object, as_text, is_name
from dshwatch.formats.messages import is_closer, message_of, streamed_blocks

_PROMPT, _REPLY, _RESULT = "a message", "a reply", "a tool result"
_QUEUED, _ATTEMPT = "a waiting message", "an unfinished reply"
_KINDS = {
    "user/message": _PROMPT,
    "steering/message": _PROMPT,
    "assistant/message": _REPLY,
    "tool/result": _RESULT,
    "system/message": "a system prompt",
    "developer/message": "a note to the model",
    "agent/inbox/spliced": _QUEUED,
    "assistant/attempt": _ATTEMPT,
}
_WINDOW = 64
"""How many rows of each log wait for an identical one in the other, before they are parsed."""


class _Row(Struct, gc=False):
    """A row that holds a message, with the rows of its stream where those lie before it."""

    kind: str
    position: int
    line: Line
    chunks: list[Line]
    payload: bytes
    """Its bytes without the numbers that a renumbering changes."""


class _Message(Struct, gc=False):
    kind: str
    position: int
    texts: frozenset[int]
    """Hashes of what it says."""
    loose: frozenset[int]
    """Hashes of texts that may lie in any row: those of a stream, and of the inbox."""


def _payload(line: Line) -> bytes:
    cited = line.citations()
    return line.raw[max(0, line.raw.find(b'"data":')) : cited.start() if cited else None]


def _rows(source: Source) -> Iterator[_Row]:
    chunks: list[Line] = []
    for position, line in enumerate(source()):
        name = line.type
        if name in CHUNK_TYPES:
            chunks.append(line)
        elif (kind := _KINDS.get(name)) == _REPLY and chunks:
            stream = [chunk.raw[chunk.raw.find(b'"data":') :] for chunk in chunks]
            yield _Row(kind, position, line, chunks, b"".join([*stream, _payload(line)]))
            chunks = []
        elif kind:
            yield _Row(kind, position, line, [], _payload(line))
        elif name in ("step/start", "llm/retry"):
            chunks = []


def _texts(content: Any) -> set[str]:
    """JSON counts by its values, whether it is spelt as text or not: a repair may change that."""
    found: set[str] = set()
    pending = [(content, True)]
    while pending:
        value, in_blocks = pending.pop()
        if type(value) is list:
            pending += [(member, in_blocks) for member in value]
        elif type(value) is dict and in_blocks and is_name(value.get("type")):
            said = (
                value.get("text"),
                value.get("arguments"),
                as_object(value.get("attachment")).get("attachmentId"),
            )
            pending += [(member, False) for member in said if type(member) in (str, dict, list)]
            pending += [(value.get("content"), True)] if said == (None, None, None) else []
        elif type(value) is dict and in_blocks and "text" in value:
            pending.append((value["text"], True))
        elif type(value) is dict:
            pending += [(member, False) for member in value.values()]
        elif type(value) is str:
            text = value if value.isascii() else jsontext.whole_characters(value)
            with contextlib.suppress(ValueError, RecursionError):
                if text.startswith(("{", "[")):
                    pending.append((jsontext.loads(text.encode()), False))
                    continue
            found.update([text] if text.strip() else [])
        elif value is not None and not in_blocks:
            found.add(as_text(value))
    return found


def _said(message: Any) -> set[str]:
    return _texts(message.get("content", message.get("text")) if type(message) is dict else message)


def _parse(row: _Row) -> _Message:
    line, said, loose = Line(row.line.raw), set[str](), set[str]()
    if row.kind == _QUEUED:
        inserted = line.data.get("inserted")
        loose = loose.union(*map(_said, inserted if type(inserted) is list else ()))
    elif not is_closer(line):
        said = _said(message_of(line))
    if row.kind in (_REPLY, _ATTEMPT):
        blocks = streamed_blocks([Line(chunk.raw) for chunk in row.chunks] or [line])
        streamed = _texts([block for block in blocks if block.get("type") != "tool-call"])
        loose = {text for text in streamed - said if not any(text in whole for whole in said)}
    return _Message(row.kind, row.position, frozenset(map(hash, said)), frozenset(map(hash, loose)))


class _Unmatched:
    """The rows of one log that have no identical row in the other."""

    def __init__(self) -> None:
        self._waiting: dict[bytes, _Row] = {}
        self._parsed: list[_Message] = []

    def take_twin(self, row: _Row | None) -> _Row | None:
        twin = self._waiting.get(row.payload) if row and self._waiting else None
        return self._waiting.pop(twin.payload) if row and twin and twin.kind == row.kind else None

    def add(self, row: _Row | None) -> None:
        if row and row.payload in self._waiting:
            self._parsed.append(_parse(row))
        elif row:
            self._waiting[row.payload] = row
        if len(self._waiting) > _WINDOW:
            self._parsed.append(_parse(self._waiting.pop(next(iter(self._waiting)))))

    def messages(self) -> list[_Message]:
        return sorted([*self._parsed, *map(_parse, self._waiting.values())], key=lambda one: one.position)


def _pair_identical(before: Source, after: Source) -> tuple[dict[int, int], list[_Message], list[_Message]]:
    """Where each unchanged message of the conversation went, and the rows of each log that are left."""
    went: dict[int, int] = {}
    olds, news, gone, come = _rows(before), _rows(after), _Unmatched(), _Unmatched()
    old, new = next(olds, None), next(news, None)
    while old or new:
        if old and (twin := come.take_twin(old)):
            pair, old = (old, twin), next(olds, None)
        elif new and (twin := gone.take_twin(new)):
            pair, new = (twin, new), next(news, None)
        elif old and new and old.payload == new.payload and old.kind == new.kind:
            pair, old, new = (old, new), next(olds, None), next(news, None)
        else:
            gone.add(old)
            come.add(new)
            old, new = next(olds, None), next(news, None)
            continue
        if pair[0].kind in (_PROMPT, _REPLY):
            went[pair[0].position] = pair[1].position
    return went, gone.messages(), come.messages()


def _pair_by_text(olds: list[_Message], news: list[_Message]) -> tuple[dict[int, int], list[_Message]]:
    """Where each changed message of the conversation went, and those that are nowhere."""
    holders: dict[tuple[str, int], deque[_Message]] = defaultdict(deque)
    for new in news:
        for text in new.texts:
            holders[new.kind, text].append(new)
    went: dict[int, int] = {}
    taken: set[int] = set()
    missing = []
    for old in (one for one in olds if one.texts):
        queue = min((holders[old.kind, text] for text in old.texts), key=len)
        while queue and queue[0].position in taken:
            queue.popleft()
        found = next((one for one in queue if one.position not in taken and old.texts <= one.texts), None)
        if found is None:
            missing.append(old)
            continue
        taken.add(found.position)
        went |= {old.position: found.position} if old.kind in (_PROMPT, _REPLY) else {}
    return went, missing


def _repeats(source: Source) -> set[int]:
    """The rows that were written twice. The second says nothing new."""
    seen: set[object] = set()
    found = set()
    for row in _rows(source):
        line = Line(row.line.raw)
        name = as_text(message_of(line).get("id")) if row.kind == _RESULT else line.seq
        key = hash((row.kind, name, frozenset(_said(message_of(line)))))
        found.update([row.position] if key in seen else [])
        seen.add(key)
    return found


def _without_home(olds: list[_Message], news: list[_Message], after: Source) -> list[_Message]:
    """Those with a loose text that is in no row. Rows that did not change are searched last."""
    wanted = {text for old in olds for text in old.loose}
    for message in news:
        wanted -= message.texts | message.loose
    for message in map(_parse, _rows(after) if wanted else ()):
        wanted -= message.texts | message.loose
    return [old for old in olds if old.loose & wanted]


def _out_of_order(went: dict[int, int], before: Source) -> list[int]:
    """A row that was written late may go back to where its seq, or the number of its turn, puts it."""
    if list(map(went.get, sorted(went))) == sorted(went.values()):
        return []
    seqs: dict[int, int] = {}
    latest_turn = 0
    for position, line in enumerate(before()):
        turn = line.data.get("turn") if line.type in ("turn/start", "assistant/message") else None
        if line.type == "turn/start" and type(turn) is int:
            latest_turn = turn
        if position in went and not (type(turn) is int and turn < latest_turn):
            seqs[position] = line.seq or 0
    order = sorted(seqs, key=went.__getitem__)
    pairs = pairwise(order)
    return [first for first, second in pairs if first > second and seqs[first] > seqs[second]]


def lost_messages(before: Source, after: Source) -> list[str]:
    """What `after` lacks or has out of order, in plain words and without its text. Empty if all is there."""
    went, olds, news = _pair_identical(before, after)
    changed, missing = _pair_by_text(olds, news)
    if missing:
        repeats = _repeats(before)
        changed, missing = _pair_by_text([old for old in olds if old.position not in repeats], news)
    lost = {old.position: f"text of {old.kind}" for old in _without_home(olds, news, after)}
    lost |= {old.position: old.kind for old in missing}
    lost |= dict.fromkeys(_out_of_order(went | changed, before), "the place of a message")
    return [f"{what} (line {position + 1})" for position, what in sorted(lost.items())]
