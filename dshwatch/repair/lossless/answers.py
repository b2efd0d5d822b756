"""Answers the tool calls that a step left open: with their own late result, or as the harness would."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from dshwatch import jsontext
from dshwatch.check.rules.calls import NOT_STARTED_TEXT
from dshwatch.formats.lines import CHUNK_TYPES, Json, Line, text_blocks
from dshwatch.formats.messages import call_blocks, is_answer, result_id
from dshwatch.formats.traits import Traits
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, step_of, steps

_CODE = Code.TOOL_CALL_UNANSWERED
CLOSER_ID = "interrupted-tool-result-{}-{}"
"""With the id of the call, and the seq of the result."""
_FEW = 4
_NAME_CALLS = ("tool/call", "tool/result")
_OUTCOME_UNKNOWN_TEXT = (
    "The tool call was interrupted after it was recorded, but no result was durably recorded. Its outcome is "
    "unknown. Decide whether to retry from the tool semantics: retry only if the operation is read-only or "
    "idempotent; if it may have side effects, first verify external state or ask the user. "
    "Do not retry blindly."
)
"""The harness's own words for this result, which its models know."""


def _call_id(line: Line) -> Any:
    return (
        result_id(line) if is_answer(line) else line.data.get("callId") if line.type == "tool/call" else None
    )


def _unanswered(step: list[Line]) -> dict[str, Line]:
    """The reply that made each."""
    waiting: dict[str, Line] = {}
    for line in step:
        if line.type == "assistant/message":
            waiting |= {str(block.get("id")): line for block in call_blocks(line)}
        elif is_answer(line):
            waiting.pop(str(result_id(line)), None)
    return waiting


def _mentioning(step: list[Line], call_ids: Collection[str]) -> Iterable[Line]:
    """The step, unless no call or result in it has one of these ids. Searching is quicker than parsing."""
    if len(call_ids) > _FEW:
        return step
    for text in map(jsontext.dumps, call_ids):
        for line in step:
            if line.type in _NAME_CALLS and text in line.raw:
                return step
    return ()


class _Latecomers:
    def __init__(self) -> None:
        self.by_reply: dict[int, list[Line]] = {}
        """By the line number of a reply, its calls and results that lie in a later step."""
        self._wanted: dict[str, int] = {}

    def see(self, step: list[Line], flagged: bool) -> None:
        wanted = self._wanted
        for line in _mentioning(step, wanted):
            if line.type == "assistant/message":
                for block in call_blocks(line):
                    wanted.pop(str(block.get("id")), None)
            elif (call_id := str(_call_id(line))) in wanted:
                reply = wanted.pop(call_id) if is_answer(line) else wanted[call_id]
                self.by_reply.setdefault(reply, []).append(Line(line.raw, line.number))
        if flagged:
            wanted |= {call_id: reply.number for call_id, reply in _unanswered(step).items()}


def _closer(call_id: str, reply: Line, call: Line | None, traits: Traits) -> Line:
    text = _OUTCOME_UNKNOWN_TEXT if call else NOT_STARTED_TEXT
    body = {"toolCallId": call_id, "isError": True, "content": text_blocks(text)}
    message: Json = {
        "id": CLOSER_ID.format(call_id, 0),
        "source": {"kind": "tool", "callId": call_id},
    }
    message |= (
        {"role": "tool", **body}
        if traits.result_is_message
        else {"role": "user", "content": [{"type": "tool-result", **body}]}
    )
    name, code = (
        ("ToolOutcomeUnknownError", "TOOL_OUTCOME_UNKNOWN")
        if call
        else ("ToolNotStartedError", "TOOL_NOT_STARTED")
    )
    data = step_of(reply) | {"message": message}
    cited = {"sourceEventSeqs": [call.seq]} if call else {}
    return Line.new(
        "tool/result", data | {"error": {"name": name, "code": code}}, _CODE, surfaceOp="append", **cited
    )


def closers(step: list[Line], traits: Traits) -> list[Line]:
    """The harness's own results for the calls that are still open."""
    calls = {str(_call_id(line)): line for line in step if line.type == "tool/call"}
    return [_closer(one, reply, calls.get(one), traits) for one, reply in _unanswered(step).items()]


def _ahead_of_later_replies(step: list[Line]) -> list[Line]:
    """Each call and result goes before the reply that follows the one that made it."""
    parts: list[list[Line]] = [[]]
    makers: dict[str, list[Line]] = {}
    replied = False
    for line in step:
        if replied and (line.type == "assistant/message" or line.type in CHUNK_TYPES):
            parts.append([])
            replied = False
        part = makers.get(str(_call_id(line)), parts[-1]) if parts[1:] else parts[0]
        part.append(line if part is parts[-1] else line.mark("move", _CODE))
        if line.type == "assistant/message":
            makers |= {str(block.get("id")): part for block in call_blocks(line)}
            replied = True
    return [line for part in parts for line in part]


def answer(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Late results are rare, so the first reading expects none, and only looks out for them."""
    late: dict[int, list[Line]] = case.hindsight or {}
    moved = {line.number for found in late.values() for line in found}
    lookout = _Latecomers() if case.hindsight is None else None
    for step in steps(lines):
        flagged = not case.flagged.keys().isdisjoint([line.number for line in step])
        if lookout:
            lookout.see(step, flagged)
        step = [line for line in step if line.number not in moved] if moved else step
        if step and flagged:
            ending = [step.pop()] if step[-1].type in ("step/end", "turn/end") else []
            for reply in step[:]:
                for line in (Line(found.raw) for found in late.get(reply.number, ())):
                    line.mark("move", _CODE).data.update(step_of(reply))
                    step.append(line)
            step = _ahead_of_later_replies(step + closers(step, case.traits)) + ending
        yield from step
    if lookout:
        case.hindsight = lookout.by_reply
