"""The messages of a log as a person chooses among them: by number or by turn, now or after a repair."""

import hashlib
from collections import Counter
from typing import Literal

from msgspec import Struct

from dshwatch.check.rules.refusals import HIDDEN_ID, HIDDEN_TEXT
from dshwatch.errors import RefusedError, UsageError
from dshwatch.formats.inbox import SPLICE, Inbox
from dshwatch.formats.lines import Json, Line, Source, objects_in
from dshwatch.formats.messages import call_blocks, message_of, plain_text, result_body, result_id
from dshwatch.formats.surface import SHOWN_TYPES, Surface
from dshwatch.jsontext import whole_characters
from dshwatch.text import clip

Kind = Literal["prompt", "reply", "tool result", "system prompt", "summary", "note"]
_KINDS: dict[str, Kind] = {
    "assistant/message": "reply",
    "tool/result": "tool result",
    "system/message": "system prompt",
    "developer/message": "note",
}
_EXCERPT = 300


class Message(Struct, gc=False):
    seq: int
    kind: Kind
    turn: int
    excerpt: str
    """How its text begins, as it is: whoever shows it must make it safe."""
    length: int
    """Of its whole text, in characters."""
    fingerprint: str
    """The same after any repair or migration, which its seq is not."""
    id: object = None
    newest: int = 0
    """The seq of the last message that it stands for, which is its own unless it replaced others."""
    reply: int | None = None
    """For a tool result, the reply that made the call."""
    waiting: bool = False
    """It is in the inbox, and has not been sent yet."""
    placeholder: bool = False
    """An earlier `hide` put it there."""

    def __str__(self) -> str:
        where = "not sent yet" if self.waiting else f"turn {self.turn}"
        return f"{self.seq} ({self.kind}, {where}): {clip(' '.join(self.excerpt.split()), 70)}"


class Messages:
    def __init__(self, source: Source) -> None:
        self.surface = Surface()
        self.events = self.time = self.turn = self.step = 0
        """Where the log ends: `step` is the open one, or 0."""
        self.in_turn = False
        self.last_reply: int | None = None
        self._by_seq: dict[int, Message] = {}
        self._queued: list[Message] = []
        self._replaced_by: dict[int, int] = {}
        self._callers: dict[str, int] = {}
        self._turn_starts: dict[int, int] = {}
        self._twins: Counter[bytes] = Counter()
        inbox, last = Inbox(), Line(b"")
        for last in source():
            self._take(last, inbox)
        self.events, self.time = 0 if last.seq is None else last.seq + last.width, last.time
        for message in {repr(one.id): one for one in self._queued}.values():
            message.waiting = bool(inbox.named(message.id))

    def _take(self, line: Line, inbox: Inbox) -> None:
        kind = line.type
        if kind in SHOWN_TYPES and (seq := line.seq) is not None:
            self._show(line, seq)
        elif kind == SPLICE:
            inbox.follow(line)
            self._queued += [
                self._describe(line, one, "prompt") for one in objects_in(line.data.get("inserted"))
            ]
        elif kind == "turn/start" and type(turn := line.data.get("turn")) is int:
            self.turn, self.step, self.in_turn = turn, 0, True
            self._turn_starts.setdefault(turn, line.seq or 0)
        elif kind == "step/start" and type(step := line.data.get("step")) is int:
            self.step = step
        elif kind in ("step/end", "turn/end"):
            self.step, self.in_turn = 0, self.in_turn and kind == "step/end"

    def _describe(self, line: Line, body: Json, kind: Kind) -> Message:
        text, seq = plain_text(body.get("content")), line.seq or 0
        # A repair may change a call's name, and a message's spelling beyond ASCII.
        said = plain_text([one for one in objects_in(body.get("content")) if one.get("type") != "tool-call"])
        digest = hashlib.sha256(f"{line.type == SPLICE} {kind} {line.time} {said}".encode("ascii", "ignore"))
        self._twins[key := digest.digest()] += 1
        fingerprint = f"{key[:8].hex()}.{self._twins[key]}"
        excerpt = whole_characters(text[:_EXCERPT])
        return Message(seq, kind, self.turn, excerpt, len(text), fingerprint, body.get("id"), seq)

    def _show(self, line: Line, seq: int) -> None:
        replaced = [self._by_seq[one] for one in self.surface.follow(line)]
        kind = _KINDS.get(line.type, "summary" if replaced else "prompt")
        body = result_body(line) if kind == "tool result" else message_of(line)
        self._by_seq[seq] = message = self._describe(line, body, kind)
        if kind == "reply":
            self.last_reply = seq
            self._callers |= {repr(block.get("id")): seq for block in call_blocks(line)}
        elif kind == "tool result":
            message.reply = replaced[0].reply if replaced else self._callers.get(repr(result_id(line)))
        if replaced:
            self._replaced_by |= dict.fromkeys((one.seq for one in replaced), seq)
            message.turn, message.newest = replaced[-1].turn, max(one.newest for one in replaced)
            message.placeholder = str(message.id).startswith(HIDDEN_ID) or message.excerpt.startswith(
                HIDDEN_TEXT
            )

    def current(self, seq: int) -> Message:
        """What the model is shown in its place."""
        while seq in self._replaced_by:
            seq = self._replaced_by[seq]
        return self._by_seq[seq]

    def numbered(self, seq: int) -> list[Message]:
        """The message of that row. For a row that queues some, those, or what they became."""
        if seq in self._by_seq:
            return [self._by_seq[seq]]
        return [sent for one in self._queued if one.seq == seq for sent in self._as_sent(one)]

    def _as_sent(self, queued: Message) -> list[Message]:
        if queued.waiting:
            return [queued]
        return [one for one in self._by_seq.values() if one.id == queued.id and one.seq > queued.seq][:1]

    def choose(self, seqs: list[int], from_turn: int | None) -> list[Message]:
        """All that a `hide` would take. Its job carries their fingerprints, and so takes no other."""
        found = {seq: self.numbered(seq) for seq in seqs}
        queuing = {message.seq for message in self._queued}
        if unknown := [str(seq) for seq, messages in found.items() if not messages and seq not in queuing]:
            raise UsageError(f"it has no message with the number {', '.join(unknown)}")
        later = [] if from_turn is None else self._from_turn(from_turn)
        return self._in_sight([*(one for messages in found.values() for one in messages), *later])

    def by_fingerprints(self, fingerprints: list[str]) -> list[Message]:
        known = {one.fingerprint: one for one in (*self._by_seq.values(), *self._queued)}
        if not known.keys() >= set(fingerprints):
            raise RefusedError("a message that was chosen is no longer in it; choose again")
        chosen = map(known.__getitem__, fingerprints)
        return self._in_sight(
            [sent for one in chosen for sent in ([one] if one.seq in self._by_seq else self._as_sent(one))]
        )

    def _from_turn(self, turn: int) -> list[Message]:
        """A summary that reaches into that turn goes too. The system prompt stays."""
        if turn not in self._turn_starts:
            raise UsageError(
                f"it has no turn {turn}: its last is {self.turn}" if self.turn else "it has no turn"
            )
        shown = map(self._by_seq.__getitem__, self.surface)
        later = [one for one in shown if one.newest > self._turn_starts[turn] and one.kind != "system prompt"]
        return [*later, *(one for one in self._queued if one.waiting)]

    def _in_sight(self, chosen: list[Message]) -> list[Message]:
        """Those that are not hidden yet, as the model is shown them now, and each reply's results."""
        found: dict[str, Message] = {}
        for message in chosen:
            shown = message if message.waiting else self.current(message.seq)
            if message.kind == "system prompt":
                raise RefusedError(f"message {message.seq} is the system prompt, which the harness needs")
            if shown.kind == "summary" and shown is not message and not shown.placeholder:
                raise RefusedError(
                    f"the model sees only a summary of message {message.seq}, which is message {shown.seq}"
                )
            found |= {} if shown.placeholder else {shown.fingerprint: shown}
        replies = {one.seq for one in found.values() if one.kind == "reply"}
        results = (one for seq in self.surface if (one := self._by_seq[seq]).reply in replies)
        return sorted(
            (found | {one.fingerprint: one for one in results}).values(), key=lambda one: one.newest
        )


def previews(source: Source, seqs: list[int]) -> list[Message]:
    """In the order of `seqs`. One that names no message is left out."""
    messages = Messages(source)
    return [message for seq in seqs for message in messages.numbered(seq)]
