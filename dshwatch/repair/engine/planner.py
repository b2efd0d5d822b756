"""Finds the rounds of repairs that clear every fault of a log. Mending one fault often uncovers the next."""

from collections import Counter
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from msgspec import Struct, field

from dshwatch.check.checker import Checker
from dshwatch.formats.lines import Source
from dshwatch.formats.traits import TRAITS
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome, Step
from dshwatch.repair.engine.case import Case, Mend
from dshwatch.repair.engine.draft import Draft
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.losses import Loss, summarise
from dshwatch.repair.engine.newer import disturbs_unknown
from dshwatch.repair.engine.table import OF_ROWS, OF_THE_FILE, Repair
from dshwatch.repair.lossless.framing import rewrite
from dshwatch.repair.preservation import lost_messages

_MAX_USES = 8
"""How often one repair may be applied. It keeps two from undoing each other for ever."""
_NO_WAY = "it cannot be put right without guessing what was meant"
_NEWER = "a later release of the harness wrote it, and mending it could disturb what dshwatch does not know"


class Plan(Struct):
    draft: Draft | None = None
    steps: list[Step] = field(default_factory=list)
    obstacle: str = ""
    """Why no plan clears everything, in plain words, or nothing if this one does."""
    branches: list[Source] = field(default_factory=list)
    """After a salvage, the whole conversation of each other window: sound, and under the same id."""
    losses: list[str] = field(default_factory=list)
    """What a salvage gives up, in a few plain lines. The edits have the detail."""


def check_in_memory(draft: Source, version: int) -> Outcome:
    checker = Checker(version)
    checker.feed(line.raw for line in draft())
    return checker.outcome()


def guess(faults: list[Finding]) -> tuple[list[Step], str]:
    """The likely steps and obstacle by the codes alone, for when there is no time to plan."""
    lossless = [repair for repair in (*OF_THE_FILE, *OF_ROWS) if not repair.lossy]
    hopeless = [one for one in faults if one.content_gone or not any(r.clears(one) for r in lossless)]
    return _steps(faults, []), _explain(hopeless) if hopeless else ""


def _explain(faults: list[Finding]) -> str:
    reasons = (one.lossy for one in (*OF_THE_FILE, *OF_ROWS) if one.lossy and any(map(one.clears, faults)))
    return next(reasons, _NO_WAY)


def _steps(findings: list[Finding], done: list[Step]) -> list[Step]:
    steps: dict[object, Step] = {}
    for one in findings:
        step = steps.setdefault(
            (one.code, one.unknown), Step(one.code, [], upgrade_only=True, unknown=one.unknown)
        )
        step.seqs = sorted({*step.seqs, *one.seqs[:50]})[:50]
        step.upgrade_only &= one.upgrade_only
    return [step for step in steps.values() if step not in done]


class _Planner(Struct):
    source: Source
    outcome: Outcome
    """Of the log with the rounds so far."""
    session_id: str
    wanted: Callable[[Finding], bool]
    check: Callable[[Draft, int], Outcome]
    hints: Hints
    salvage: bool
    result: Plan = field(default_factory=Plan)
    losses: Counter[Loss] = field(default_factory=Counter)
    uses: Counter[Repair] = field(default_factory=Counter)

    def start_with(self, edit: Mend) -> None:
        case = Case(self.outcome.format, self.session_id, self.source, hints=self.hints)
        self.result.draft = draft = Draft(self.source, edit, case, moves=False, edited=True)
        self.outcome = self.check(draft, case.version)

    def finish(self) -> Plan:
        while True:
            if any(one.code == Code.NOT_CHECKED for one in self.outcome.findings):
                return Plan(obstacle="part of the log could not be checked")
            if not (faults := self._faults()):
                self.result.losses = summarise(self.losses)
                return self.result
            if obstacle := self._round(faults):
                return Plan(steps=self.result.steps, obstacle=obstacle)

    def _faults(self) -> list[Finding]:
        outcome = self.outcome
        faults = [one for one in outcome.faults if not (outcome.newer and one.unknown) and self.wanted(one)]
        if self.salvage:
            faults += [one for one in outcome.findings if one.code == Code.NO_SYSTEM_PROMPT]
        if seqs := [seq for digest, seq in outcome.images.items() if digest in self.hints.missing_images]:
            faults.append(Finding(Code.ATTACHMENT_MISSING, count=len(seqs), seqs=sorted(seqs)))
        return faults

    def _round(self, faults: list[Finding]) -> str:
        """Apply the first repair that has a fault to clear and changes something, or say why none does."""
        obstacles: set[str] = set()
        surveys: dict[object, Any] = {}
        reasons: list[str] = []
        called_for = [one for one in OF_THE_FILE if any(map(one.clears, faults))]
        for repair in called_for or [one for one in OF_ROWS if any(map(one.clears, faults))]:
            theirs = [fault for fault in faults if fault.code in repair.codes]
            case = self._case(theirs, surveys, obstacles)
            if repair.lossy and not self.salvage:
                if repair.mend is rewrite:
                    return repair.lossy  # any other round would drop the unreadable bytes too
                reasons += [repair.lossy] if repair.applies(case) else []
                continue
            if self.uses[repair] < _MAX_USES and repair.applies(case) and self._try(repair, case):
                self.result.steps += _steps(theirs, self.result.steps)
                unreadable = sum(one.count for one in theirs if one.code == Code.FRAME_DAMAGED)
                self.losses[Loss.BYTES] += unreadable
                return ""
            if _NEWER in obstacles:
                return _NEWER
        return "; ".join(sorted(obstacles)) or next(iter(reasons), _NO_WAY)

    def _case(self, faults: list[Finding], surveys: dict[object, Any], obstacles: set[str]) -> Case:
        flagged = {row: (one, seq) for one in faults if one.rows for row, seq in _places(one)}
        current, newer = self.result.draft or self.source, bool(self.outcome.newer)
        return Case(
            self.outcome.format, self.session_id, current, flagged, self.hints, newer, surveys, obstacles
        )

    def _try(self, repair: Repair, case: Case) -> bool:
        draft = Draft(case.source, repair.mend, case, repair.moves, edited=repair.mend is rewrite)
        after = self.check(draft, case.version)
        if case.hindsight:
            after = self.check(draft, case.version)
        if not draft.edited:
            return False
        losses = case.losses.copy()
        if case.newer and (
            not set(self.outcome.newer) <= set(after.newer)
            or disturbs_unknown(case.source, draft, case.version)
        ):
            case.obstacles.add(_NEWER)
            return False
        for keep in repair.branches(case):
            if branch := self._branch(case.source, keep):
                self.result.branches.append(branch)
                losses[Loss.BRANCH] -= 1
        self.uses[repair] += 1
        self.losses += losses
        self.result.draft, self.outcome = draft, after
        return True

    def _branch(self, source: Source, keep: Mend) -> Source | None:
        other = _Planner(
            source, self.outcome, self.session_id, self.wanted, check_in_memory, self.hints, True
        )
        other.start_with(keep)
        return other.finish().draft


def _places(finding: Finding) -> list[tuple[int, int]]:
    """The header has a line number but no seq."""
    return list(zip_longest(reversed(finding.rows), reversed(finding.seqs), fillvalue=0))


def plan(
    source: Source,
    outcome: Outcome,
    session_id: str,
    *,
    wanted: Callable[[Finding], bool] = lambda _: True,
    check: Callable[[Draft, int], Outcome] = check_in_memory,
    prove: Callable[[Source, Draft], list[str]] = lost_messages,
    hints: Hints | None = None,
    salvage: bool = False,
    edit: Mend | None = None,
) -> Plan:
    """Make the `edit`, which numbers its own rows, and clear the `wanted` faults.

    Only a `salvage` may give things up. `prove` confirms that any plan which names no loss has none.
    The last call of `check` is on the draft that is returned.
    """
    if outcome.format not in TRAITS:
        return Plan(obstacle="its format is newer than dshwatch knows")
    planner = _Planner(source, outcome, session_id, wanted, check, hints or Hints(), salvage)
    if edit:
        planner.start_with(edit)
    result = planner.finish()
    gives_up = salvage and (result.losses or result.branches)
    if result.draft and not gives_up and (lost := prove(source, result.draft)):
        what = lost[0] + (f" and {len(lost) - 1:,} more" if lost[1:] else "")
        if not salvage:
            return Plan(steps=result.steps, obstacle=f"mending it would lose {what}")
        result.losses = [f"only the backup keeps {what}"]
    return result
