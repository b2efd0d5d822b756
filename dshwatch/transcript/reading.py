"""Reads a conversation out of a log of any format, however damaged, and carries on as the log grows."""

from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch.formats.inbox import SPLICE
from dshwatch.formats.lines import CHUNK_TYPES, Json, Line, as_object, as_text
from dshwatch.formats.messages import call_blocks, message_of, result_body, result_id
from dshwatch.formats.shapes.common import ENDS_AN_ATTEMPT
from dshwatch.home.reader import Batch, LogReader, Mishap
from dshwatch.transcript.entries import Entry, Kind, Part, milliseconds, parts_of
from dshwatch.transcript.replacements import Replacements
from dshwatch.transcript.rows import Row, Rows, Unreadable
from dshwatch.transcript.unfinished import Prompts, streamed_parts

ROLES: dict[str, Kind] = {
    "user/message": "user",
    "steering/message": "user",
    "assistant/message": "assistant",
    "tool/result": "tool",
    "system/message": "system",
    "developer/message": "developer",
}
_UNREADABLE = {
    "torn": "The log ends in a write that is unfinished or damaged ({}). What it held is missing.",
    "zeros": "The log ends in zeros, as after a power cut ({}). What was being written is missing.",
    "damaged": "The log is damaged here ({}). What it held is missing.",
    "lines": "The log cannot be read here ({}). Anything that it held is missing.",
    "limit": "The rest of the log was not read, because {}.",
}
_EARLY_ENDS = {
    "aborted": "The turn was stopped.",
    "disposed": "The turn was stopped.",
    "interrupted": "The turn was cut off, as by a crash.",
    "max-tokens": "The reply reached the model's length limit.",
    "blocked": "The turn was blocked.",
}
_SECOND_WRITER = "The log goes back to an earlier point here, as when two windows write to it."


class Reading:
    def __init__(self) -> None:
        self.replacements = Replacements()
        self._rows, self._prompts = Rows(), Prompts()
        self._expected = 0
        self._turn: int | None = None
        self._chunks: list[Row] = []
        self._tools: dict[str, str] = {}
        self._system_prompt: Any = None
        self._unsettled: list[Entry] = []
        self._handlers = dict.fromkeys(ROLES, self._message) | {
            "turn/start": self._turn_start,
            "turn/end": self._turn_end,
            "assistant/attempt": self._attempt,
            SPLICE: self._splice,
            "request/header": self._request,
            "command/run": self._command,
        }

    def read(self, items: Iterable[Batch | Mishap]) -> Iterator[Entry]:
        """The entries that no later append can change. `ending` has the others."""
        self._unsettled = []
        for row in self._rows.read(items):
            if isinstance(row, Unreadable):
                gap = self._note("gap", _UNREADABLE[row.kind].format(row.detail), self._expected)
                if row.settled:
                    yield from self._end_attempt()
                    yield gap
                else:
                    self._unsettled.append(gap)
                continue
            if row.seq is not None:
                if row.seq != self._expected:
                    yield from self._out_of_order(row.seq)
                self._expected = row.seq + row.width
            if row.type in CHUNK_TYPES:
                self._chunks.append(row)
                continue
            if row.type in ENDS_AN_ATTEMPT:
                yield from self._end_attempt()
            if handler := self._handlers.get(row.type):
                yield from self._handled(handler, row)

    def ending(self) -> list[Entry]:
        waiting = [self._typed(one, "waiting to be sent") for one in self._prompts.waiting()]
        return [*self._unfinished(self._chunks), *waiting, *self._unsettled]

    def _handled(self, handler: Any, row: Row) -> list[Entry]:
        try:
            if (line := Line(row.raw)).row:
                return list(handler(row, line))
        except RecursionError:
            pass
        return [self._note("gap", "An event here is nested too deeply to be shown.", row.seq)]

    def _note(self, kind: Kind, text: str, seq: int | None, when: Any = None) -> Entry:
        return Entry(kind, [Part("text", text)], seq, milliseconds(when), self._turn)

    def _out_of_order(self, seq: int) -> Iterator[Entry]:
        yield from self._end_attempt()
        if seq > self._expected:
            first, last = self._expected, seq - 1
            which = f"Event {first} is" if first == last else f"Events {first} to {last} are"
            yield self._note("gap", f"{which} missing.", first)
        else:
            yield self._note("note", _SECOND_WRITER, seq)

    def _unfinished(self, rows: list[Row]) -> list[Entry]:
        lines = [Line(row.raw) for row in rows]
        if not (parts := streamed_parts(lines)):
            return []
        when = milliseconds(lines[0].row.get("time", lines[0].row.get("time0")))
        return [Entry("assistant", parts, rows[0].seq, when, self._turn, remarks=["unfinished"])]

    def _end_attempt(self) -> list[Entry]:
        chunks, self._chunks = self._chunks, []
        return self._unfinished(chunks)

    def _attempt(self, row: Row, _: Line) -> Iterable[Entry]:
        return self._unfinished([row])

    def _message(self, row: Row, line: Line) -> Iterator[Entry]:
        kind, message = ROLES[row.type], message_of(line)
        body = result_body(line) if kind == "tool" else message
        when = milliseconds(line.row.get("time"))
        entry = Entry(
            kind, parts_of(body.get("content")), row.seq, when, self._turn, recorded=True, row=row.raw
        )
        if kind == "assistant":
            chunks, self._chunks = self._chunks, []
            entry.parts = entry.parts or streamed_parts([*(Line(one.raw) for one in chunks), line])
            entry.remarks += ["unfinished"] if line.data.get("interrupted") else []
            self._tools |= {
                str(call.get("id")): as_text(call.get("name") or "") for call in call_blocks(line)
            }
        elif kind == "tool":
            entry.origin, entry.failed = (
                self._tools.get(str(result_id(line)), ""),
                body.get("isError") is True,
            )
        elif kind == "user":
            self._prompts.delivered(message)
            _attribute(entry, message)
        if type(line.row.get("surfaceOp")) is dict:
            entry.remarks.append("replaces earlier messages")
        self.replacements.add(line, entry)
        yield entry

    def _typed(self, message: Json, remark: str) -> Entry:
        parts = parts_of(message.get("content"))
        entry = Entry("user", parts, self._expected, turn=self._turn, remarks=[remark])
        _attribute(entry, message)
        return entry

    def _splice(self, _: Row, line: Line) -> Iterable[Entry]:
        self._prompts.splice(line)
        return ()

    def _turn_start(self, _: Row, line: Line) -> Iterable[Entry]:
        self._turn = turn if type(turn := line.data.get("turn")) is int else None
        return ()

    def _turn_end(self, row: Row, line: Line) -> Iterator[Entry]:
        for message in self._prompts.undelivered():
            yield self._typed(message, "typed, but not part of the conversation")
        reason, when = as_object(line.data.get("reason")), line.row.get("time")
        if reason.get("kind") == "error":
            error = as_object(reason.get("error") or reason.get("failure")) or reason
            said = as_text(error.get("message") or error.get("error") or "no reason was recorded")
            codes = ", ".join(as_text(error[key]) for key in ("code", "status") if error.get(key))
            yield self._note(
                "failure", f"The turn failed: {said}" + f" ({codes})" * bool(codes), row.seq, when
            )
        elif text := _EARLY_ENDS.get(str(reason.get("kind"))):
            yield self._note("note", text, row.seq, when)

    def _request(self, row: Row, line: Line) -> Iterator[Entry]:
        """Where the system prompt is no message, each request repeats it."""
        prompt = as_object(line.data.get("header")).get("system")
        if prompt and prompt != self._system_prompt:
            self._system_prompt = prompt
            yield Entry("system", parts_of(prompt), row.seq, milliseconds(line.row.get("time")), self._turn)

    def _command(self, row: Row, line: Line) -> Iterator[Entry]:
        words = (as_text(line.data[key]).strip() for key in ("name", "args") if line.data.get(key))
        yield self._note("note", "Command: /" + " ".join(words), row.seq, line.row.get("time"))


def _attribute(entry: Entry, message: Json) -> None:
    """Tell what the harness or a plugin added from what the user typed."""
    source = as_object(message.get("source"))
    if (origin := source.get("plugin") or source.get("kind")) not in (None, "user"):
        entry.kind, entry.origin = "context", as_text(origin).removeprefix("plugin:")


def read_whole(path: str, reading: Reading | None = None) -> Iterator[Entry]:
    reading = reading or Reading()
    yield from reading.read(LogReader(path).read())
    yield from reading.ending()
