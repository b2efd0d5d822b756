"""Takes messages out of the model's sight as a compaction does: by rows that replace them."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from dshwatch.check.rules.refusals import HIDDEN_ID, HIDDEN_TEXT
from dshwatch.formats.inbox import SPLICE, Inbox
from dshwatch.formats.lines import Line, text_blocks
from dshwatch.formats.messages import result_body
from dshwatch.formats.surface import replacing
from dshwatch.repair.edits.messages import Message, Messages
from dshwatch.repair.engine.case import Case, Mend
from dshwatch.repair.lossless.answers import CLOSER_ID, closers
from dshwatch.text import plural

_REASON = "hidden from the model"
_CLOSING = "the last turn was left open"


class _Appendix:
    """The rows to add. It numbers them itself, as later ones cite earlier ones."""

    def __init__(self, messages: Messages, case: Case) -> None:
        self._messages, self._case = messages, case
        self._seq, self._turn = messages.events, messages.turn
        self.lines: list[Line] = []

    def _add(self, line: Line) -> Line:
        line.row.update(seq=self._seq, time=self._messages.time)
        self._seq += 1
        self.lines.append(line)
        return line

    def close_turn(self, last_step: list[Line]) -> list[int]:
        """As the harness would on resuming. Return the seqs of the results that this adds."""
        messages, added = self._messages, []
        if messages.step:
            for line in closers(last_step, self._case.traits):
                message = line.data["message"]
                message["id"] = CLOSER_ID.format(message["source"]["callId"], self._seq)
                added.append(self._seq)
                self._add(line)
            self._add(Line.new("step/end", {"turn": self._turn, "step": messages.step}, _CLOSING))
        if messages.in_turn:
            self._add(Line.new("turn/end", {"turn": self._turn, "reason": {"kind": "interrupted"}}, _CLOSING))
        return added

    def cancel(self, identities: list[object], inbox: Inbox) -> None:
        for identity in identities:
            for line in inbox.take_out(identity, _REASON, canceled=True):
                self._add(line)

    def replace(self, span: list[int]) -> None:
        text = f"{HIDDEN_TEXT}: the user took {plural(len(span), 'message')} out of the conversation here.]"
        note = self._case.own_message(self._case.derive(HIDDEN_ID, self._seq), text_blocks(text))
        self._add(Line.new("user/message", note, _REASON, **replacing(span, self._case.traits)))

    def blank(self, results: list[Line]) -> None:
        """Only a result answers a call, and one replaces another only inside a turn. So they get a turn."""
        turn = {"turn": self._turn + 1}
        self._add(Line.new("turn/start", turn, _REASON))
        for result in results:
            line = Line.new(
                result.type, result.data, _REASON, **replacing([result.seq or 0], self._case.traits)
            )
            result_body(line)["content"] = text_blocks(f"{HIDDEN_TEXT}: the user took this result out.]")
            self._add(line)
        self._add(Line.new("turn/end", turn | {"reason": {"kind": "completed"}}, _REASON))


def hiding(messages: Messages, chosen: list[Message]) -> Mend:
    """The edit. A reply takes its results along, and a result alone keeps its place with other words."""
    hidden = {one.seq for one in chosen if not one.waiting}
    along = {one.seq for one in chosen if one.reply is not None and messages.current(one.reply).seq in hidden}
    blanked = {one.seq for one in chosen if one.reply is not None} - along

    def edit(lines: Iterable[Line], case: Case) -> Iterator[Line]:
        inbox, results, step = Inbox(), list[Line](), list[Line]()
        for line in lines:
            if line.type == SPLICE:
                inbox.follow(line)
            elif line.type == "tool/result" and line.seq in blanked:
                results.append(Line(line.raw))
            step = [] if line.type == "step/start" else step
            step += [Line(line.raw)] if line.type.startswith(("assistant/message", "tool/")) else []
            yield line
        appendix = _Appendix(messages, case)
        added = appendix.close_turn(step)
        appendix.cancel([one.id for one in chosen if one.kind == "prompt"], inbox)
        replaced = hidden - blanked | set(added if messages.last_reply in hidden else ())
        for is_replaced, span in groupby([*messages.surface, *added], replaced.__contains__):
            if is_replaced:
                appendix.replace(list(span))
        if results:
            appendix.blank(results)
        yield from appendix.lines

    return edit
