"""Finds the rounds of repairs that clear every fault of a log. Mending one fault often uncovers the next."""

from collections import Counter
from collections.abc import Callable
from itertools import zip_longest

from msgspec import Struct, field

from dshwatch.check.checker import REUSED_SEQS, SKIPPED_SEQS, Checker
from dshwatch.check.findings import Finding, Outcome, Step
from dshwatch.check.rules.surface import REPLY_REPLACES
from dshwatch.repair import (
    answers,
    bookkeeping,
    call_ids,
    compactions,
    foreign,
    framing,
    holes,
    remains,
    replacements,
    shapes,
    streams,
    structure,
    surrogates,
    system_prompt,
    writers,
)
from dshwatch.repair.draft import Draft
from dshwatch.repair.lines import Case, Json, Mend, Source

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


_REWRITTEN = ("bad-framing", "zero-tail")
_SHAPES = (
    "payload-invalid",
    "v0-unknown-payload-member",
    "unknown-member",
    "stale-descriptor",
    "retired-source-kind",
    "incomplete-inserted",
    "message-incomplete",
    "stream-invalid",
)
_UNKNOWN = ("v0-unknown-event-type", "unknown-event-type")
_IDS = ("tool-call-id-empty", "tool-call-id-repeated", "tool-call-name-empty")
_HOLES = ("seq-gap", "row-unreadable", "frame-damaged")
_BEFORE_ALL_ELSE = (*_HOLES, "header-invalid")

_BYTES = [
    _Repair(framing.rewrite, _REWRITTEN),
    _Repair(framing.strip_stray_bytes, ("stray-bytes",)),
    _Repair(framing.mend_header, ("header-invalid", "retired-header-field")),
    _Repair(holes.rebuild_header, ("header-invalid",), lossy=True),
    _Repair(framing.rewrite, ("frame-damaged",), lossy=True),
    _Repair(holes.skip_unreadable, ("row-unreadable",), lossy=True),
    _Repair(writers.reorder, ("seq-gap",), detail=REUSED_SEQS),
    _Repair(writers.drop_collisions, ("seq-gap",), detail=REUSED_SEQS),
    _Repair(holes.keep_longer_branch, ("seq-gap",), lossy=True, detail=REUSED_SEQS),
    _Repair(holes.close_holes, ("seq-gap",), moves=True, lossy=True),
]
_ROWS = [
    _Repair(replacements.withdraw_by_note, ("surface-invalid",), moves=True, detail=REPLY_REPLACES),
    _Repair(shapes.conform, _SHAPES, moves=True),
    _Repair(foreign.set_aside, _UNKNOWN, moves=True),
    _Repair(streams.detach, ("stream-invalid",)),
    _Repair(remains.set_aside, (*_SHAPES, *_UNKNOWN), moves=True, lossy=True),
    _Repair(call_ids.relink, _IDS),
    _Repair(answers.answer, ("tool-call-unanswered",), moves=True),
    _Repair(structure.nest, ("turn-structure",), moves=True),
    _Repair(call_ids.relink, ("tool-call-mismatch",), moves=True),
    _Repair(system_prompt.put_first, ("message-before-system",), moves=True),
    _Repair(compactions.open_missing, ("compaction-invalid",), moves=True),
    _Repair(compactions.close_open, ("compaction-invalid",), moves=True),
    _Repair(structure.nest, ("compaction-invalid",), moves=True),
    _Repair(replacements.list_shadowed, ("compaction-invalid",)),
    _Repair(replacements.cite_replaced, ("surface-invalid",)),
    _Repair(replacements.match_pruned, ("surface-invalid",)),
    _Repair(bookkeeping.fit_inbox, ("inbox-invalid",)),
    _Repair(bookkeeping.cite_humans, ("title-invalid",), moves=True),
    _Repair(bookkeeping.recount_retries, ("retry-invalid",), moves=True),
    _Repair(bookkeeping.mend_markers, ("marker-invalid",), moves=True),
    _Repair(bookkeeping.rename_sub_calls, ("sub-call-invalid",)),
    _Repair(surrogates.replace_halves, ("lone-surrogate",)),
    _Repair(streams.cite_chunks, ("chunk-citations",)),
    _Repair(streams.follow_reply, ("stream-mismatch",)),
    _Repair(streams.detach, ("stream-mismatch", "chunk-citations")),
    _Repair(remains.announce_calls, ("tool-call-mismatch",), moves=True, lossy=True),
    _Repair(remains.describe_blocks, ("content-unsendable", "attachment-missing"), lossy=True),
    _Repair(remains.forget_fork, ("fork-invalid",), lossy=True),
    _Repair(system_prompt.put_first, ("no-system-prompt",), moves=True, lossy=True),
    _Repair(
        remains.set_aside,
        (
            *_IDS,
            "tool-call-mismatch",
            "sub-call-invalid",
            "surface-invalid",
            "compaction-invalid",
            "setting-invalid",
        ),
        moves=True,
        lossy=True,
    ),
    _Repair(remains.retell_halves, ("compaction-splits-call",), moves=True, lossy=True),
]
"""In order of preference. Each round applies the first that has a fault to clear and changes something."""


class Plan(Struct):
    draft: Draft | None = None
    steps: list[Step] = field(default_factory=list)
    obstacle: str = ""
    """Why no plan clears everything, or nothing if this one does."""


def check_in_memory(draft: Draft, version: int) -> Outcome:
    checker = Checker(version)
    checker.feed(line.raw for line in draft())
    return checker.outcome()


def guess(faults: list[Finding]) -> tuple[list[Step], str]:
    """The likely steps and obstacle by the codes alone, for when there is no time to plan."""
    codes = {code for repair in (*_BYTES, *_ROWS) if not repair.lossy for code in repair.codes}
    hopeless = {one.code for one in faults if one.code not in codes or one.detail == SKIPPED_SEQS}
    return _steps(faults, []), _explain(hopeless) if hopeless else ""


def _explain(codes: set[str]) -> str:
    if codes & set(_HOLES):
        return "part of its content is gone"
    return f"no lossless repair clears {', '.join(sorted(codes))}"


def _choose(faults: list[Finding], salvage: bool, spent: set[_Repair]) -> _Repair | None:
    codes = {fault.code for fault in faults}
    if not salvage and codes & {"row-unreadable", "frame-damaged"}:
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
    hints: Json | None = None,
) -> Plan:
    """Clear the `wanted` faults. With `hints` it is a salvage, and may give things up.

    The last call of `check` is on the draft that is returned.
    """
    result, salvage, version = Plan(), hints is not None, outcome.format
    obstacles: set[str] = set()
    uses: Counter[_Repair] = Counter()
    idle: set[_Repair] = set()
    while True:
        faults = [one for one in outcome.findings if one.is_fault and wanted(one)]
        faults += [one for one in outcome.findings if salvage and one.code == "no-system-prompt"]
        if any(one.code == "not-checked" for one in outcome.findings):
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
        case = Case(version, session_id, current, flagged, obstacles, hints or {})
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
