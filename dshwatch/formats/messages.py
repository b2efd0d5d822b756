"""Where the parts of a message lie in a raw row, in any format and however damaged."""

from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch.formats.lines import CHUNK_TYPES, Json, Line, as_object, objects_in
from dshwatch.formats.shapes.common import ENDS_AN_ATTEMPT

_CLOSER = b"interrupted-tool-result-"


def message_of(line: Line) -> Json:
    """The message of a surface row. Rows from before the first release hold its members directly."""
    return as_object(line.data.get("message")) or line.data


def result_body(line: Line) -> Json:
    """What holds a result's toolCallId, content and isError."""
    message = message_of(line)
    wrappers = [block for block in objects_in(message.get("content")) if block.get("type") == "tool-result"]
    return wrappers[0] if wrappers else message


def result_id(line: Line) -> Any:
    return as_object(message_of(line).get("source")).get("callId") or result_body(line).get("toolCallId")


def is_answer(line: Line) -> bool:
    return line.type == "tool/result" and line.appends


def is_closer(line: Line) -> bool:
    """A result that the harness writes for an open call, on finding a log that it takes for crashed."""
    return (
        is_answer(line)
        and _CLOSER in line.raw
        and str(message_of(line).get("id")).startswith(_CLOSER.decode())
    )


def call_blocks(line: Line) -> list[Json]:
    return [
        block for block in objects_in(message_of(line).get("content")) if block.get("type") == "tool-call"
    ]


def pieces(lines: list[Line]) -> Iterator[tuple[Line, str, Json]]:
    """Each chunk or run of a stream with its type, whether a reply holds them or they are rows."""
    for line in lines:
        records = objects_in(line.data.get("stream")) if "stream" in line.data else [line.data]
        for record in records:
            piece = as_object(record.get("chunk")) or record
            yield line, str(piece.get("type", line.type)), piece


def streamed_blocks(lines: list[Line]) -> list[Json]:
    """The blocks that a stream ended, and the text and reasoning that it never did."""
    ended: dict[str, Json | None] = {}
    fragments: dict[str, tuple[str, list[str]]] = {}
    for _, kind, piece in pieces(lines):
        index = repr(piece.get("index"))
        if kind == "block-end":
            ended[index] = ended.get(index) or as_object(piece.get("block"))
        elif kind.startswith(("text-", "reasoning-")):
            ended.setdefault(index, None)
            run = piece.get("texts") if type(piece.get("texts")) is list else [piece.get("text")]
            texts = fragments.setdefault(index, (kind.partition("-")[0], []))[1]
            texts += [text for text in run or () if type(text) is str]
    joined = {index: {"type": kind, "text": "".join(texts)} for index, (kind, texts) in fragments.items()}
    return [block for index, whole in ended.items() if (block := whole or joined.get(index))]


def with_attempts(lines: Iterable[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """Single rows, and whole attempts up to the row that settles them. With each come its chunks."""
    part: list[Line] = []
    chunks: list[Line] = []
    for line in lines:
        is_chunk = line.type in CHUNK_TYPES
        finished = chunks and b'"finish"' in chunks[-1].raw and next(pieces(chunks[-1:]))[1] == "finish"
        if is_chunk and finished:
            yield part, chunks
            part, chunks = [], []
        part.append(line)
        if is_chunk:
            chunks.append(line)
        elif not chunks or line.type == "assistant/message" or line.type in ENDS_AN_ATTEMPT:
            yield part, chunks
            part, chunks = [], []
    if part:
        yield part, chunks


def replaced_seq(line: Line) -> int | None:
    """The first node that this row replaces."""
    operation = as_object(line.row.get("surfaceOp"))
    seq = operation.get("startSeq", operation.get("start"))
    return seq if type(seq) is int else None


def plain_text(content: Any) -> str:
    """All that a person would read in some content."""
    texts, pending = [], [content]
    while pending:
        value = pending.pop()
        if type(value) is str:
            texts.append(value)
        elif type(value) is list:
            pending += reversed(value)
        elif type(value) is dict and value.get("type") == "tool-call":
            texts.append(f"{value.get('name')}({value.get('arguments')})")
        elif type(value) is dict:
            pending.append(value.get("text") or value.get("content"))
    return "\n\n".join(filter(None, texts))
