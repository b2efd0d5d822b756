"""Makes turns and steps well nested and numbered, by moving, adding or removing only their boundaries."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch.check.rules.turns import STEP_EVENTS, TURN_EVENTS
from dshwatch.formats.lines import CHUNK_TYPES, Json, Line
from dshwatch.formats.messages import is_answer, replaced_seq
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case

_CODE = Code.TURN_STRUCTURE


class _Scope:
    """A turn or a step."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.number = 0
        self.open = False
        self.written: Any = None
        """The number that its rows have in the log."""
        self.empty = False
        """Whether a start row for it may yet come, or come again."""
        self.ending: Line | None = None
        """Its end row, which waits until it is clear that nothing more belongs inside."""
        self.ended = False


class _Nesting:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._turn, self._step = _Scope("turn"), _Scope("step")
        self._waiting: deque[Line] = deque()
        """Rows from the first end row that waits."""
        self._results: dict[int | None, Json] = {}
        self.out: list[Line] = []

    def take(self, line: Line) -> None:
        kind, turn, step = line.type, self._turn, self._step
        if kind == "turn/start":
            self._start(turn, line, line.data.get("turn"))
        elif kind == "step/start":
            self._enter_turn(line.data.get("turn"))
            self._start(step, line, line.data.get("step"))
        elif kind in ("turn/end", "step/end"):
            self._end(turn if kind == "turn/end" else step, line)
        elif kind in STEP_EVENTS or kind in CHUNK_TYPES or is_answer(line):
            self._enter_step(line.data.get("turn"), line.data.get("step"), kind.startswith("tool/"))
            self._emit(line)
        elif (
            kind == "request/header"
            and not self._case.traits.prompt_is_message
            and line.number in self._case.flagged
        ):
            self._enter_step(turn.written, step.written, True)
            self._emit(line)
        elif (
            kind in TURN_EVENTS
            or kind.startswith(("llm/retry", "tool/"))
            or (kind == "compaction/end" and turn.open and line.data.get("turn") == turn.written)
        ):
            self._enter_turn(turn.written)
            self._pass(line)
        else:
            self._pass(line)

    def _pass(self, line: Line) -> None:
        if self._waiting:
            self._waiting.append(line)
        else:
            self._emit(line)

    def _start(self, scope: _Scope, line: Line | None, written: Any) -> None:
        if line and scope.open and not scope.ended and scope.empty and scope.written == written:
            self.out.append(line.mark("remove", _CODE))
            return
        self.close(scope)
        scope.number, scope.open, scope.written, scope.empty = scope.number + 1, True, written, True
        if scope is self._turn:
            self._step.number = 0
        else:
            self._turn.empty = self._turn.empty and line is None
        self._emit(line or Line.new(f"{scope.name}/start", {}, _CODE))

    def _end(self, scope: _Scope, line: Line) -> None:
        if not scope.open or scope.ended:
            self._pass(line.mark("remove", _CODE))
            return
        if scope.ending:
            self.out.append(scope.ending.mark("remove", _CODE))
        scope.ending, scope.ended = line, True
        self._waiting.append(line)

    def _reopen(self, scope: _Scope) -> None:
        if scope.ended and scope.ending:
            scope.ended = False
            self._waiting.remove(scope.ending.mark("move", _CODE))
        if not self._turn.ended and not self._step.ended:
            self._flush()

    def _enter_turn(self, written: Any) -> None:
        turn = self._turn
        if turn.open and (not turn.ended or turn.written == written):
            self._reopen(turn)
        else:
            self._start(turn, None, written)

    def _enter_step(self, written_turn: Any, written: Any, belongs_to_last: bool) -> None:
        step = self._step
        self._enter_turn(self._turn.written if belongs_to_last else written_turn)
        if step.open and (not step.ended or step.written == written or belongs_to_last):
            self._reopen(step)
        else:
            self._start(step, None, written)

    def _flush(self) -> None:
        while self._waiting:
            line = self._waiting.popleft()
            if line is self._turn.ending or line is self._step.ending:
                self._finish(self._turn if line is self._turn.ending else self._step)
            else:
                self._emit(line)

    def close(self, scope: _Scope) -> None:
        self._flush()
        self._finish(scope)

    def _finish(self, scope: _Scope) -> None:
        if scope is self._turn:
            self._finish(self._step)
        if scope.open:
            reason = {"reason": {"kind": "interrupted"}} if scope is self._turn else {}
            if scope.ending and scope.ending in self._waiting:
                self._waiting.remove(scope.ending.mark("move", _CODE))
            self._emit(scope.ending or Line.new(f"{scope.name}/end", reason, _CODE))
            scope.open, scope.ending, scope.ended = False, None, False

    def finish_log(self) -> None:
        self._flush()
        for scope in (self._step, self._turn):
            if scope.ending:
                self._finish(scope)

    def _emit(self, line: Line) -> None:
        place = {} if line.gone else self._place(line)
        if any(line.data.get(key) != number for key, number in place.items()):
            line.edit(_CODE)["data"] = line.data | place
            if line.type == "tool/result":
                self._results[line.seq] = place
        self.out.append(line)

    def _place(self, line: Line) -> Json:
        kind, turn = line.type, self._turn
        if kind == "tool/result" and not is_answer(line):
            return self._results.get(replaced_seq(line), {})
        if kind.startswith(("step/", "llm/retry")) or kind in (*STEP_EVENTS, *CHUNK_TYPES, "tool/result"):
            return {"turn": turn.number, "step": self._step.number}
        if kind in ("compaction/start", "compaction/end"):
            return {"turn": turn.number if turn.open else None}
        names_it = (
            turn.written is not None and b'"turn"' in line.raw and line.data.get("turn") == turn.written
        )
        return {"turn": turn.number} if kind.startswith("turn/") or names_it else {}


def nest(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    nesting = _Nesting(case)
    for line in lines:
        nesting.take(line)
        yield from nesting.out
        nesting.out.clear()
    nesting.finish_log()
    yield from nesting.out
