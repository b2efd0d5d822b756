"""What a recorded stream replays to."""

from typing import Any

from msgspec import UNSET, Struct, field

from dshwatch.check.rules.base import Row
from dshwatch.formats.shapes.spellings import as_plain
from dshwatch.jsontext import whole_characters

_BLOCK_TYPES = {"text": "text", "reasoning": "reasoning", "tool": "tool-call"}


class _Unfinished(Struct):
    type: Any
    parts: list[str] = field(default_factory=list)
    id: Any = None
    name: Any = ""


def _pieces_by_block(records: list[Row]) -> dict[Any, list[tuple[str, Row]]]:
    """The chunks and runs of a stream, or of the rows that make one up, each with its type."""
    blocks: dict[Any, list[tuple[str, Row]]] = {}
    for record in records:
        payload = getattr(record, "data", record)
        piece: Row = getattr(payload, "chunk", payload)
        kind = record.type if piece is payload else piece.type
        blocks.setdefault(piece.index, []).append((kind, piece))
    return blocks


def _unfinished(pieces: list[tuple[str, Row]], index: Any) -> Any:
    """A block whose end was never recorded is what its fragments add up to. None if that is no block."""
    block = None
    for kind, piece in pieces:
        block = block or _Unfinished(
            piece.blockType if kind == "block-start" else _BLOCK_TYPES[kind.split("-")[0]]
        )
        if kind != "block-start":
            block.parts += piece.texts if kind.endswith("chunks") else [str(piece.text)]
        if kind.startswith("tool"):
            block.id, block.name = piece.id, piece.name or block.name
    assert block is not None
    text = whole_characters("".join(block.parts), "surrogatepass")
    if block.type == "tool-call":
        call_id = f"call-{index}" if block.id in (None, UNSET) else block.id
        return {"type": block.type, "id": call_id, "name": block.name, "arguments": text}
    return {"type": block.type, "text": text} if block.type in ("text", "reasoning") else None


def _kept_replay_state(state: dict[str, Any], kept: list[bool]) -> Any:
    if "blocks" not in state:
        return state
    blocks = state["blocks"]
    if type(blocks) not in (list, str) or len(blocks) != len(kept):
        return UNSET
    if all(kept):
        return state
    blocks = [block for block, keep in zip(blocks, kept, strict=True) if keep]
    return {"response": state.get("response", UNSET), "blocks": blocks}


def disagreement(reply: Row, records: list[Row], chunks: list[Row], indexes: dict[Any, Any]) -> str | None:
    """Which part of a reply differs from its stream, if any.

    `chunks` are the stream's unpacked pieces, and `indexes` has the index of every piece, in order.
    """
    usage: Any = UNSET
    state = reason = usage
    for chunk in chunks:
        kind = chunk.type
        if kind == "block-end":
            if indexes[index := chunk.index] is None:
                indexes[index] = chunk.block
        elif kind == "usage":
            usage = chunk.usage
        elif kind == "finish":
            reason, state = chunk.reason, chunk.replayState
    indexes.pop(None, None)
    blocks, content = list(indexes.values()), reply.message.content
    cut_off = type(reason) is dict and reason.get("kind") == "max-tokens"
    kept = [True] * len(blocks)
    if blocks != content or cut_off or reply.interrupted is True:
        pieces = _pieces_by_block(records)
        blocks = [as_plain(block) or _unfinished(pieces[index], index) for index, block in indexes.items()]
        if None in blocks:
            return "content"
        kept = [not cut_off or block["type"] != "tool-call" for block in blocks]
        if reply.interrupted is True:
            blocks = [b for b in blocks if b["type"] in ("text", "reasoning") and str(b["text"]).strip()]
        else:
            blocks = [block for block, keep in zip(blocks, kept, strict=True) if keep]
        if blocks != as_plain(content):
            return "content"
    if usage != reply.usage and (usage and as_plain(usage)) != (reply.usage and as_plain(reply.usage)):
        return "usage"
    state = _kept_replay_state(state, kept) if type(state) is dict else state
    return None if state == reply.message.source.replayState else "replay state"
