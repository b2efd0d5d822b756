"""The first steps of a salvage: get past unreadable lines and a lost header, and close the holes."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET

from dshwatch.formats.inbox import Inbox
from dshwatch.formats.lines import CHUNK_TYPES, Json, Line
from dshwatch.formats.messages import streamed_blocks
from dshwatch.formats.rows import parse_header
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, step_of
from dshwatch.repair.engine.losses import Loss
from dshwatch.repair.lossless import header
from dshwatch.repair.lossless.collisions import finish_turns
from dshwatch.repair.lossless.framing import is_unreadable, without_junk
from dshwatch.repair.lossless.last_resorts import delivered, new_reply
from dshwatch.text import plural

_CODE = Code.SEQ_GAP


def skip_unreadable(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line in lines:
        if not is_unreadable(line, case):
            yield line
        elif line.seq is not None and "surfaceOp" in line.row:
            line.edit(Code.ROW_UNREADABLE)["type"] = "untyped"  # a later round keeps its text
            yield line
        else:
            case.losses[Loss.SET_ASIDE] += 1
            yield from without_junk(line)


def rebuild_header(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """For a first line that is gone, or is no header. One that is has already had all that is known."""
    lines, hints = iter(lines), case.hints
    first = next(lines, Line(b""))
    if header.is_header(parse_header(first.raw)):
        yield first
    elif hints.cwd is UNSET:
        case.obstacles.add("its first line is gone, and nothing tells which project folder it belongs to")
        yield first
    else:
        rebuilt = Line(b"").mark("change", "the header was rebuilt")
        rebuilt.row.update({"cwd": hints.cwd} if hints.cwd else {})
        rebuilt.row.update({"parentSession": hints.parent} if hints.parent else {})
        rebuilt.row.update({"origin": "subagent"} if hints.parent and hints.subagent else {})
        header.fill(rebuilt.row, case)
        case.losses[Loss.HEADER] += 1
        yield rebuilt
        if first.raw:
            yield first if first.seq is not None else first.mark("remove", Code.HEADER_INVALID)
    yield from lines


def forget_fork(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    for line in lines:
        if not line.number:
            yield case.lose(Loss.FORK, "where the inherited part of this fork ends")
            row = line.edit(Code.FORK_INVALID)
            row.pop("seedLength", None)
            row.update({} if case.traits.seed_in_header else {"isSeeded": False})
        elif line.type == "session/end-seed":
            line.edit(Code.FORK_INVALID)["data"] = {}
        yield line


class _Prompts:
    """A prompt is written twice, to the inbox and to the surface, so one copy may outlive the other."""

    def __init__(self, case: Case) -> None:
        self._delivered = set(case.survey(delivered))
        self._inbox = Inbox()
        self._claimed: list[Json] = []

    def see(self, line: Line) -> Iterator[Line]:
        if line.type == "agent/inbox/spliced":
            taken = self._inbox.follow(line)
            self._claimed += [] if line.data.get("outcome") else taken
        elif line.type == "user/message":
            yield from self._inbox.take_out(
                line.data.get("id"), _CODE
            )  # or it would be run again on resuming
        elif line.type == "turn/end":
            self._claimed = []

    def recover(self) -> Iterator[Line]:
        for message in [*self._claimed, *self._inbox.waiting()]:
            if (identity := repr(message.get("id"))) not in self._delivered:
                self._delivered.add(identity)
                yield from self._inbox.take_out(message.get("id"), _CODE)
                yield Line.new(
                    "user/message", message, "a prompt recovered from the inbox", surfaceOp="append"
                )
        self._claimed = []


def finish_turns_and_close_holes(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """In one round, as the renumbering that either needs would leave nothing for the other to see."""
    return close_holes(finish_turns(lines, case), case)


def close_holes(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    prompts, expected = _Prompts(case), 0
    chunks: list[Line] = []
    cut_off = False
    for line in lines:
        seq = line.seq if line.number else None
        if seq is not None and seq > expected:
            what = f"{plural(seq - expected, 'event')}, numbers {expected} to {seq - 1}"
            yield case.lose(Loss.EVENTS, what, seq - expected)
            yield from prompts.recover()
            cut_off = True
        expected = expected if seq is None else seq + line.width
        is_chunk = line.type in CHUNK_TYPES
        same_step = bool(cut_off and chunks) and step_of(line) == step_of(chunks[-1])
        if cut_off and not (same_step and is_chunk):
            if not (same_step and line.type == "assistant/message") and (blocks := streamed_blocks(chunks)):
                yield new_reply(blocks, chunks[-1], case, "a reply recovered from its chunks")
            chunks, cut_off = [], False
        if is_chunk:
            chunks.append(line)
        else:
            chunks = []
        yield from prompts.see(line)
        yield line
