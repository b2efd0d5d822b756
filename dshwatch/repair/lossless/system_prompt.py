"""Puts the system prompt first on the surface."""

from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Line
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, step_of

_CODE = Code.MESSAGE_BEFORE_SYSTEM
_MOVABLE = ("user/message", "steering/message", "session/title", "session/title-llm-request", "image/offload")


def _empty_prompt(step: Line, case: Case) -> Line:
    """What a migration puts there too. The harness fills it in at the next turn."""
    data = step_of(step) | {"message": case.system_message(case.derive("system-"), [])}
    return Line.new("system/message", data, _CODE, surfaceOp="append")


def _prompt_precedes_replies(lines: Iterable[Line], case: Case) -> bool:
    kinds = ("system/message", "assistant/message", "developer/message")
    return next((line.type for line in lines if line.type in kinds), "") == "system/message"


def put_first(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """Messages move to just after the prompt. Replies cannot leave their steps, so they get an empty one."""
    anchor = "system/message" if case.ahead(_prompt_precedes_replies) else "step/start"
    lines, held = iter(lines), []
    for line in lines:
        if line.type in _MOVABLE:
            held.append(line.mark("move", _CODE))
            continue
        yield line
        if line.type == anchor:
            if anchor == "step/start" and case.traits.prompt_is_message:
                yield _empty_prompt(line, case)
            break
    else:
        yield Line.new("step/start", {"turn": 1, "step": 1}, _CODE)  # the repair of turns does the rest
    yield from held
    yield from lines
