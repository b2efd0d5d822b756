"""Whether a log can be repaired, where that depends on more than the log. The index remembers the answer."""

import functools
import os
from collections.abc import Callable

from msgspec import Struct, field

from dshwatch.harness.installed import InstalledHarness
from dshwatch.home.layout import Folder, Listing
from dshwatch.index import PROSPECTS, Index
from dshwatch.problems.findings import Finding, Step
from dshwatch.scan.entries import Entry, fault_kinds
from dshwatch.settings import Settings
lazy from dshwatch.logs.follow import check_file
lazy from dshwatch.logs.read import source_of
lazy from dshwatch.repair.engine.planner import plan
lazy from dshwatch.scan.outside import Outside, older_generation
lazy from dshwatch.scan.recovery import basis_for
lazy from dshwatch.scratch import scratch_folder


class Prospect(Struct, omit_defaults=True):
    steps: list[Step] = field(default_factory=list)
    obstacle: str = ""
    first_action: str = ""
    """What is done about missing content, before the steps."""
    needs_consent: bool = False
    has_older: bool = False
    """An older generation lies beside the log."""
    title: str | None = None
    cwd: str | None = None
    """Those that it has once it is filled in."""
    faults: str = ""
    evidence: str = ""
    """What it was worked out from."""


class Prospects:
    """Unless it `may_work`, it reads no log: what is not known yet stays so, and `deferred` is set."""

    def __init__(
        self, settings: Settings, listing: Listing, index: Index, harness: InstalledHarness, may_work: bool
    ) -> None:
        self._settings, self._listing, self._index, self._harness = settings, listing, index, harness
        self._may_work = may_work
        self.deferred = False

    @functools.cached_property
    def outside(self) -> Outside:
        return Outside(self._settings, self._listing, self._harness)

    def of(self, folder: Folder, entry: Entry, wanted: Callable[[Finding], bool]) -> Prospect:
        """For clearing the `wanted` faults."""
        alone, every = Prospect(entry.steps, entry.obstacle), entry.outcome.faults
        faults = list(filter(wanted, every))
        if not any(one.log_is_not_enough for one in faults) and (
            not entry.obstacle or len(faults) == len(every)
        ):
            return alone
        kinds = ascii([sorted(fault_kinds(entry.outcome)), len(faults)])
        known = self._index.get(PROSPECTS, folder.log, Prospect)
        if not self._may_work:
            self.deferred |= not known or known.faults != kinds
            return known if known and known.faults == kinds else alone
        evidence = f"{entry.stamp} {self.outside.signature(folder, entry.outcome)}"
        if known and (known.faults, known.evidence) == (kinds, evidence):
            return known
        prospect = self._work_out(folder, entry, wanted, len(faults) < len(every))
        prospect.faults, prospect.evidence = kinds, evidence
        self._index.put(PROSPECTS, {folder.log: prospect})
        return prospect

    def _work_out(
        self, folder: Folder, entry: Entry, wanted: Callable[[Finding], bool], fewer: bool
    ) -> Prospect:
        prospect = Prospect(entry.steps, entry.obstacle, has_older=bool(older_generation(folder)))
        with scratch_folder(self._settings.state) as scratch:
            basis = basis_for(folder, entry.outcome, self.outside, scratch)
            if basis.older:
                action = (
                    f"Set it aside, so that the harness migrates {os.path.basename(basis.older)} again. "
                    "Any turns from after that migration are gone."
                )
                return Prospect(first_action=action, needs_consent=True)
            hidden = any(one.hides_session for one in basis.outcome.faults)
            if basis.damage_left or not (basis.filled_from or fewer or hidden):
                return prospect
            outcome = basis.outcome if basis.filled_from else check_file(folder.log)
            hints = self.outside.hints(folder, outcome) if hidden else None
            result = plan(source_of(basis.path), outcome, outcome.id or folder.id, wanted=wanted, hints=hints)
        prospect.steps, prospect.obstacle, prospect.needs_consent = (
            result.steps,
            result.obstacle,
            basis.needs_consent,
        )
        if basis.filled_from:
            prospect.title, prospect.cwd = outcome.title, outcome.cwd
            prospect.first_action = f"Fill in what is missing from {' and '.join(basis.filled_from)}."
        return prospect
