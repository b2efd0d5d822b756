"""Finds the rounds of repairs that clear every fault of a log. Mending one fault often uncovers the next."""

from collections import Counter
from collections.abc import Callable
from itertools import zip_longest

from msgspec import Struct, field

from dshwatch.check.checker import REUSED_SEQS, SKIPPED_SEQS, Checker
from dshwatch.check.rules.surface import REPLY_REPLACES
from dshwatch.formats.lines import Source
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome, Step
from dshwatch.repair.engine.case import Case, Mend
from dshwatch.repair.engine.draft import Draft
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.lossless import (
    answers,
    bookkeeping,
    call_ids,
    compactions,
    foreign,
    framing,
    replacements,
    shapes,
    streams,
    structure,
    surrogates,
    system_prompt,
    writers,
)
from dshwatch.repair.salvage import holes, remains

_MAX_USES = (4, 8)
"""How often one lossless, or lossy, repair may be applied. It keeps two from undoing each other for ever."""


class _Repair(Struct, frozen=True):
    mend: Mend
    codes: tuple[str, ...]
    moves: bool = False
    """It may insert, move or remove rows, so a renumbering follows."""
    lossy: bool = False
    detail: str = ""
    """If given, only a fault with this detail calls for it."""

    def clears(self, fault: Finding) -> bool:
        return fault.code in self.codes and self.detail in ("", fault.detail)


_REWRITTEN = (Code.BAD_FRAMING, Code.ZERO_TAIL)
_SHAPES = (
    Code.PAYLOAD_INVALID,
    Code.V0_UNKNOWN_PAYLOAD_MEMBER,
    Code.UNKNOWN_MEMBER,
    Code.STALE_DESCRIPTOR,
    Code.RETIRED_SOURCE_KIND,
    Code.INCOMPLETE_INSERTED,
    Code.MESSAGE_INCOMPLETE,
    Code.STREAM_INVALID,
)
_UNKNOWN = (Code.V0_UNKNOWN_EVENT_TYPE, Code.UNKNOWN_EVENT_TYPE)
_IDS = (Code.TOOL_CALL_ID_EMPTY, Code.TOOL_CALL_ID_REPEATED, Code.TOOL_CALL_NAME_EMPTY)
_HOLES = (Code.SEQ_GAP, Code.ROW_UNREADABLE, Code.FRAME_DAMAGED)
_BEFORE_ALL_ELSE = (*_HOLES, Code.HEADER_INVALID)

_BYTES = [
    _Repair(framing.rewrite, _REWRITTEN),
    _Repair(framing.strip_stray_bytes, (Code.STRAY_BYTES,)),
    _Repair(framing.mend_header, (Code.HEADER_INVALID, Code.RETIRED_HEADER_FIELD)),
    _Repair(holes.rebuild_header, (Code.HEADER_INVALID,), lossy=True),
    _Repair(framing.rewrite, (Code.FRAME_DAMAGED,), lossy=True),
    _Repair(holes.skip_unreadable, (Code.ROW_UNREADABLE,), lossy=True),
    _Repair(writers.reorder, (Code.SEQ_GAP,), detail=REUSED_SEQS),
    _Repair(writers.drop_collisions, (Code.SEQ_GAP,), detail=REUSED_SEQS),
    _Repair(holes.keep_longer_branch, (Code.SEQ_GAP,), lossy=True, detail=REUSED_SEQS),
    _Repair(holes.close_holes, (Code.SEQ_GAP,), moves=True, lossy=True),
]
_ROWS = [
    _Repair(replacements.withdraw_by_note, (Code.SURFACE_INVALID,), moves=True, detail=REPLY_REPLACES),
    _Repair(shapes.conform, _SHAPES, moves=True),
    _Repair(foreign.set_aside, _UNKNOWN, moves=True),
    _Repair(streams.detach, (Code.STREAM_INVALID,)),
    _Repair(remains.set_aside, (*_SHAPES, *_UNKNOWN), moves=True, lossy=True),
    _Repair(call_ids.relink, _IDS),
    _Repair(answers.answer, (Code.TOOL_CALL_UNANSWERED,), moves=True),
    _Repair(structure.nest, (Code.TURN_STRUCTURE,), moves=True),
    _Repair(call_ids.relink, (Code.TOOL_CALL_MISMATCH,), moves=True),
    _Repair(system_prompt.put_first, (Code.MESSAGE_BEFORE_SYSTEM,), moves=True),
    _Repair(compactions.open_missing, (Code.COMPACTION_INVALID,), moves=True),
    _Repair(compactions.close_open, (Code.COMPACTION_INVALID,), moves=True),
    _Repair(structure.nest, (Code.COMPACTION_INVALID,), moves=True),
    _Repair(replacements.list_shadowed, (Code.COMPACTION_INVALID,)),
    _Repair(replacements.cite_replaced, (Code.SURFACE_INVALID,)),
    _Repair(replacements.match_pruned, (Code.SURFACE_INVALID,)),
    _Repair(bookkeeping.fit_inbox, (Code.INBOX_INVALID,)),
    _Repair(bookkeeping.cite_humans, (Code.TITLE_INVALID,), moves=True),
    _Repair(bookkeeping.recount_retries, (Code.RETRY_INVALID,), moves=True),
    _Repair(bookkeeping.mend_markers, (Code.MARKER_INVALID,), moves=True),
    _Repair(bookkeeping.rename_sub_calls, (Code.SUB_CALL_INVALID,)),
    _Repair(surrogates.replace_halves, (Code.LONE_SURROGATE,)),
    _Repair(streams.cite_chunks, (Code.CHUNK_CITATIONS,)),
    _Repair(streams.follow_reply, (Code.STREAM_MISMATCH,)),
    _Repair(streams.detach, (Code.STREAM_MISMATCH, Code.CHUNK_CITATIONS)),
    _Repair(remains.announce_calls, (Code.TOOL_CALL_MISMATCH,), moves=True, lossy=True),
    _Repair(remains.describe_blocks, (Code.CONTENT_UNSENDABLE, Code.ATTACHMENT_MISSING), lossy=True),
    _Repair(remains.forget_fork, (Code.FORK_INVALID,), lossy=True),
    _Repair(system_prompt.put_first, (Code.NO_SYSTEM_PROMPT,), moves=True, lossy=True),
    _Repair(
        remains.set_aside,
        (
            *_IDS,
            Code.TOOL_CALL_MISMATCH,
            Code.SUB_CALL_INVALID,
            Code.SURFACE_INVALID,
            Code.COMPACTION_INVALID,
            Code.SETTING_INVALID,
        ),
        moves=True,
        lossy=True,
    ),
    _Repair(remains.retell_halves, (Code.COMPACTION_SPLITS_CALL,), moves=True, lossy=True),
]
"""In order of preference. Each round applies the first that has a fault to clear and changes something."""


class Plan(Struct):
    draft: Draft | None = None
    steps: list[Step] = field(default_factory=list)
    obstacle: str = ""
    """Why no plan clears everything, or nothing if this one does."""
    branches: list[Source] = field(default_factory=list)
    """After a salvage, the whole conversation of each other window, sound and under the same id."""


def check_in_memory(draft: Draft, version: int) -> Outcome:
    checker = Checker(version)
    checker.feed(line.raw for line in draft())
    return checker.outcome()


def guess(faults: list[Finding]) -> tuple[list[Step], str]:
    """The likely steps and obstacle by the codes alone, for when there is no time to plan."""
    codes = {code for repair in (*_BYTES, *_ROWS) if not repair.lossy for code in repair.codes}
    hopeless = {one.code for one in faults if one.code not in codes or one.detail == SKIPPED_SEQS}
    return _steps(faults, []), _explain(hopeless) if hopeless else ""


def _explain(codes: set[Code]) -> str:
    if codes & set(_HOLES):
        return "part of its content is gone"
    return f"no lossless repair clears {', '.join(sorted(codes))}"


def _choose(faults: list[Finding], salvage: bool, spent: set[_Repair]) -> _Repair | None:
    codes = {fault.code for fault in faults}
    if not salvage and codes & {Code.ROW_UNREADABLE, Code.FRAME_DAMAGED}:
        return None
    for repair in _BYTES if codes.intersection(_BEFORE_ALL_ELSE) else _BYTES + _ROWS:
        if (salvage or not repair.lossy) and repair not in spent and any(map(repair.clears, faults)):
            return repair
    return None


def plan(
    source: Source,
    outcome: Outcome,
    session_id: str,
    *,
    wanted: Callable[[Finding], bool] = lambda _: True,
    check: Callable[[Draft, int], Outcome] = check_in_memory,
    hints: Hints | None = None,
    salvage: bool = False,
    edit: Mend | None = None,
) -> Plan:
    """Make the `edit`, and clear the `wanted` faults. Only a `salvage` may give things up.

    The last call of `check` is on the draft that is returned.
    """
    result, version, hints = Plan(), outcome.format, hints or Hints()
    if edit:
        result.draft = Draft(source, edit, Case(version, session_id, source, {}), moves=False)
        outcome = check(result.draft, version)
    obstacles: set[str] = set()
    uses: Counter[_Repair] = Counter()
    idle: set[_Repair] = set()
    while True:
        faults = [one for one in outcome.findings if one.is_fault and wanted(one)]
        faults += [one for one in outcome.findings if salvage and one.code == Code.NO_SYSTEM_PROMPT]
        if any(one.code == Code.NOT_CHECKED for one in outcome.findings):
            return Plan(obstacle="part of the log could not be checked")
        if not faults:
            return result
        worn = {repair for repair, count in uses.items() if count == _MAX_USES[repair.lossy]}
        if (repair := _choose(faults, salvage, idle | worn)) is None:
            obstacle = "; ".join(sorted(obstacles)) or _explain({fault.code for fault in faults})
            return Plan(steps=result.steps, obstacle=obstacle)
        theirs = [fault for fault in faults if fault.code in repair.codes]
        flagged = {
            row: (one, seq) for one in theirs for row, seq in zip_longest(one.rows, one.seqs, fillvalue=0)
        }
        current = result.draft or source
        case = Case(version, session_id, current, flagged, obstacles, hints)
        draft = Draft(current, repair.mend, case, repair.moves)
        idle.add(repair)
        try:
            after = check(draft, version)
        except (LookupError, TypeError, AttributeError, RecursionError):
            continue  # it met a row that is malformed in some other way too
        if draft.edited or repair.mend is framing.rewrite:
            uses[repair] += 1
            result.draft, outcome, idle = draft, after, set()
            result.steps += _steps(theirs, result.steps)


def _steps(findings: list[Finding], done: list[Step]) -> list[Step]:
    steps: dict[tuple[str, str], Step] = {}
    for one in findings:
        step = steps.setdefault((one.code, one.novel), Step(one.code, [], one.upgrade, one.novel))
        step.seqs, step.upgrade = sorted({*step.seqs, *one.seqs[:50]})[:50], step.upgrade and one.upgrade
    return [step for step in steps.values() if step not in done]
