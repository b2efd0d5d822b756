"""The installed harness as a second opinion. It is asked only when needed, and once per version."""

import contextlib
import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from dshwatch.errors import DshwatchError
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.harness.releases import find_program, release_order, version_beside
from dshwatch.index import Index
from dshwatch.problems.catalogue import REFERENCE_RELEASE
from dshwatch.problems.findings import Outcome, Unknown
from dshwatch.problems.variants import Variant
from dshwatch.settings import Settings
lazy from dshwatch.harness import inventory, probe
lazy from dshwatch.harness.probe import Answer, Sample, ask_version
lazy from dshwatch.home.processes import Process

_SHELF = "harness"
_ASK_AGAIN_SECONDS = 3600


class _Abilities(Struct):
    format: int
    types: list[str]
    patched: list[str]
    """The v0 event types whose frozen description it has differently."""
    accepts: dict[str, bool] = field(default_factory=dict)


class InstalledHarness:
    """Unless `may_ask`, no harness is started: what is not known yet stays so, and `unasked` is set."""

    def __init__(self, settings: Settings, index: Index, may_ask: bool = True) -> None:
        self._settings, self._index, self._may_ask = settings, index, may_ask
        self._program = find_program(settings) if settings.config.validator.enabled else None
        self.unasked = False
        self._trouble = ""
        self._abilities: _Abilities | None = None

    def _recent(self, key: str) -> str:
        value, asked_at = self._index.get(_SHELF, key, tuple[str, float]) or ("", 0)
        return "" if self._may_ask and abs(time.time() - asked_at) > _ASK_AGAIN_SECONDS else value

    @functools.cached_property
    def _identity(self) -> str:
        status = os.stat(self._program or "")
        return f"{os.path.realpath(self._program or '')} {status.st_mtime_ns} {status.st_size}"

    @functools.cached_property
    def version(self) -> str | None:
        validator = self._settings.config.validator
        if not self._program:
            missing = f"{validator.dsh} is not a program" if validator.dsh else "no dsh on PATH"
            self._trouble = missing if validator.enabled else "turned off"
            return None
        if not (version := self._recent(key := f"program {self._identity}")):
            if not self._can_ask():
                return None
            try:
                version = ask_version(self._program, self._settings.state)
            except DshwatchError as error:
                self._trouble = str(error)
                return None
            self._index.put(_SHELF, {key: (version, time.time())})
        return version

    def _can_ask(self) -> bool:
        self.unasked |= not self._may_ask
        return self._may_ask

    @functools.cached_property
    def _is_current(self) -> bool:
        """It is the release whose rules we have, or a later one."""
        return release_order(self.version or "") >= release_order(REFERENCE_RELEASE)

    @property
    def _is_later(self) -> bool:
        return release_order(self.version or "") > release_order(REFERENCE_RELEASE)

    def describe(self) -> str:
        if not self._is_current:
            self._learn_abilities()  # an early release may have no way to be asked at all
        elif not self._remembered():
            self._trouble = self._trouble or self._recent(f"trouble {self._identity}")
        if self.version and not self._trouble:
            return self.version
        return f"UNAVAILABLE ({self._trouble or 'not asked yet'})"

    @property
    def _key(self) -> str:
        return f"abilities {self.version} {self._identity}"

    def _remembered(self) -> _Abilities | None:
        if self._abilities is None and self.version:
            self._abilities = self._index.get(_SHELF, self._key, _Abilities)
        return self._abilities

    def _learn_abilities(self) -> _Abilities | None:
        if self._remembered() or self._trouble or not self._program:
            return self._abilities
        if self.version:
            self._trouble = self._recent(f"trouble {self._identity}")
        if not self._trouble and self._can_ask() and self.version:
            try:
                self._ask([])
            except DshwatchError as error:
                self._trouble = str(error)
                self._index.put(_SHELF, {f"trouble {self._identity}": (self._trouble, time.time())})
        return self._abilities

    def _ask(self, samples: Sequence[Sample]) -> Answer:
        answer = probe.ask(self._program or "", self._settings.state, samples)
        accepts = known.accepts if (known := self._remembered()) else {}
        self._abilities = _Abilities(
            answer.format, answer.types, inventory.differences(answer.inventory), accepts
        )
        self._index.put(_SHELF, {self._key: self._abilities})
        return answer

    @property
    def patched(self) -> list[str]:
        return known.patched if (known := self._remembered()) else []

    def reads(self, version: int) -> bool | None:
        """None if there is no harness to ask."""
        if self._is_current and version <= NEWEST_FORMAT:
            return True
        return known.format >= version if (known := self._learn_abilities()) else None

    def refusals(self, samples: Sequence[Sample]) -> dict[str, str]:
        """By path, the harness's error or "", for each sample in a format that it reads. One start.

        A harness that cannot be asked anything has no say. One that gives up on these samples raises.
        """
        if not self.version or self._trouble or not self._can_ask():
            return {}
        distinct = list({sample.id: sample for sample in reversed(samples)}.values())
        try:
            answer = self._ask(distinct)
        except DshwatchError:
            self._index.drop(_SHELF, [self._key])
            self._abilities = None
            if self._learn_abilities():
                raise
            return {}
        pairs = zip(distinct, answer.refusals, strict=True)
        return {sample.path: refusal for sample, refusal in pairs if sample.format <= answer.format}

    def migrate(self, sample: Sample, target: Path) -> bool:
        """Write to `target` what the harness's migration makes of an old log, if it can."""
        with contextlib.suppress(DshwatchError):
            self.refusals([replace(sample, migrated=str(target))])
        return target.exists()

    def saw_running(self, processes: Sequence[Process]) -> None:
        seen = self._index.get(_SHELF, "running", str) or ""
        newest = max([seen, *(version_beside(process.program) for process in processes)], key=release_order)
        if newest != seen:
            self._index.put(_SHELF, {"running": newest})

    @functools.cached_property
    def superseded_by(self) -> str:
        """A later release that was seen running, and so is the one that the user works with."""
        running = self._index.get(_SHELF, "running", str) or ""
        return running if release_order(running) > release_order(self.version or "") else ""

    def why_no_say(self) -> str:
        """Why it has no say on what is unknown in the newest format, if it has none."""
        if not (known := self._learn_abilities()):
            return f"there is no harness to ask: {self._trouble}"
        if known.format < NEWEST_FORMAT:
            return f"the installed {self.version} does not read v{NEWEST_FORMAT}"
        if self.superseded_by:
            return (
                f"the installed {self.version} is older than the {self.superseded_by} that was seen running"
            )
        return ""

    def learn(self, logs: dict[str, Outcome]) -> None:
        """Have the harness load the logs with unknown or later things that it has not judged yet."""
        asked = {path: one for path, one in logs.items() if not one.newer or self._is_later}
        wanted = {path: questions for path, outcome in asked.items() if (questions := _questions(outcome))}
        if not wanted or self.why_no_say() or not self._abilities:
            return
        accepts = self._abilities.accepts
        keys = {path: _own_key(path, logs[path]) for path in wanted}
        unjudged = [
            path for path in wanted if keys[path] not in accepts and not all(map(accepts.get, wanted[path]))
        ]
        # Sound logs with the same additions get the same answer, so one of them will do.
        chosen = {
            keys[path]: Sample(path, logs[path].id or "unknown", logs[path].cwd, NEWEST_FORMAT)
            for path in unjudged
        }
        with contextlib.suppress(DshwatchError):
            for path, refusal in (self.refusals(list(chosen.values())) if chosen else {}).items():
                accepts.update({keys[path]: False} if refusal else dict.fromkeys(wanted[path], True))
            self._index.put(_SHELF, {self._key: self._abilities})

    def opens_newer(self, path: str, outcome: Outcome) -> bool | None:
        """Whether it loads a log that a later release wrote. None if there is no telling."""
        if not any(one.variant == Variant.NEWER_REFUSED for one in outcome.findings):
            return self.reads(outcome.format)
        if self.version and not self._is_later:
            return False
        if not self._learn_abilities() or not self._abilities:
            return None
        accepts = self._abilities.accepts
        return all(map(accepts.get, _questions(outcome))) or accepts.get(_own_key(path, outcome))

    def knows(self, unknown: Unknown) -> bool | None:
        """None if there is no telling."""
        if self.why_no_say() or not self._abilities:
            return None
        if unknown.kind == "use":  # only running a turn would show it
            return None if self._is_later else False
        if unknown.kind == "type":
            return unknown.name in self._abilities.types
        return self._abilities.accepts.get(str(unknown)) or (None if self.unasked else False)


def _questions(outcome: Outcome) -> list[str]:
    """What only loading the log shows the harness to accept."""
    unknowns = (one.unknown for one in outcome.findings if one.unknown)
    return [
        *(f"newer {one}" for one in outcome.newer),
        *(str(one) for one in unknowns if one.kind in ("member", "value")),
    ]


def _own_key(path: str, outcome: Outcome) -> str:
    """A refusal may be for another fault of a log, and then holds for that log alone."""
    faults = sorted((one.code.value, one.detail) for one in outcome.faults)
    return f"{path} {faults}" if faults else f"newer together {sorted(outcome.newer)}"
