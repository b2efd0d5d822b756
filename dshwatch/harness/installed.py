"""The installed harness as a second opinion. It is asked only when needed, and once per version."""

import contextlib
import functools
import os
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from dshwatch.errors import DshwatchError
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.home.processes import Process
from dshwatch.index import Index
from dshwatch.problems.catalogue import REFERENCE_RELEASE
from dshwatch.problems.findings import Outcome
from dshwatch.settings import Settings

if TYPE_CHECKING:
    from dshwatch.harness.probe import Sample

_SHELF = "harness"
_VERSION_SECONDS = 3600


class _Knowledge(Struct):
    format: int
    types: list[str]
    patched: list[str]
    """The v0 event types whose frozen description it has differently."""
    accepts: dict[str, bool] = field(default_factory=dict)


def release_order(version: str) -> tuple[int, ...]:
    """Orders `0.2.1-rc.2` and `0.2.1rc2` alike, and before `0.2.1`."""
    found = re.match(r"(\d+)\.(\d+)\.(\d+)-?(?:(a|b|rc)[a-z]*\.?(\d+))?", version)
    if not found:
        return ()
    return (*map(int, found.group(1, 2, 3)), ("a", "b", "rc", None).index(found[4]), int(found[5] or 0))


def find_program(settings: Settings) -> str | None:
    found = shutil.which(os.path.expanduser(settings.config.validator.dsh or "dsh"))
    return found and os.path.abspath(found)


def _version_beside(program: str) -> str:
    """The version of a running harness, from the package that it lies in."""
    for folder in Path(os.path.realpath(program)).parents[:4]:
        for info in folder.glob("deepseek_harness_runtime*.dist-info"):
            return info.name.removesuffix(".dist-info").rpartition("-")[2]
        with contextlib.suppress(OSError, ValueError):
            if folder.name == "dsh" and (
                found := re.search(r'"version":\s*"(.*?)"', (folder / "package.json").read_text())
            ):
                return found[1]
    return ""


class InstalledHarness:
    """Unless `may_ask`, no harness is started: what is not known yet stays so, and `unasked` is set."""

    def __init__(self, settings: Settings, index: Index, may_ask: bool = True) -> None:
        self._settings, self._index, self._may_ask = settings, index, may_ask
        self._program = find_program(settings) if settings.config.validator.enabled else None
        self.unasked = False
        self._trouble = ""
        self._known: _Knowledge | None = None

    @functools.cached_property
    def version(self) -> str | None:
        validator = self._settings.config.validator
        if not self._program:
            missing = f"{validator.dsh} is not a program" if validator.dsh else "no dsh on PATH"
            self._trouble = missing if validator.enabled else "turned off"
            return None
        status = os.stat(self._program)
        key = f"program {os.path.realpath(self._program)} {status.st_mtime_ns} {status.st_size}"
        version, asked_at = self._index.get(_SHELF, key, tuple[str, float]) or ("", 0)
        if not version or (self._may_ask and time.time() - asked_at > _VERSION_SECONDS):
            if not self._can_ask():
                return None
            from dshwatch.harness.probe import ask_version

            try:
                version = ask_version(self._program, self._settings.state)
            except DshwatchError as error:
                self._trouble = str(error)
                return None
            self._index.put(_SHELF, {key: (version, time.time())})
        return version

    def _can_ask(self) -> bool:
        if not self._may_ask:
            self.unasked, self._trouble = True, "not asked yet"
        return self._may_ask

    def describe(self) -> str:
        return self.version if self.version and not self._trouble else f"UNAVAILABLE ({self._trouble})"

    @property
    def _key(self) -> str:
        return f"knowledge {self.version} {os.path.realpath(self._program or '')}"

    def _remembered(self) -> _Knowledge | None:
        if self._known is None and self.version:
            self._known = self._index.get(_SHELF, self._key, _Knowledge)
        return self._known

    def _knowledge(self) -> _Knowledge | None:
        if not self._remembered() and self._program and not self._may_ask:
            self._can_ask()
        elif not self._known and self.version and not self._trouble:
            with contextlib.suppress(DshwatchError):
                self.refusals([])
        return self._known

    @property
    def patched(self) -> list[str]:
        return known.patched if (known := self._remembered()) else []

    def reads(self, version: int) -> bool:
        known = self._knowledge()
        return known is not None and known.format >= version

    def refusals(self, samples: "Sequence[Sample]") -> dict[str, str]:
        """By path, the harness's error or "", for each sample in a format that it reads. One boot."""
        if not self.version or not self._program or not self._can_ask():
            return {}
        from dshwatch.harness import inventory, probe

        distinct = list({sample.id: sample for sample in reversed(samples)}.values())
        try:
            answer = probe.ask(self._program, self._settings.state, distinct)
        except (DshwatchError, OSError) as error:
            self._trouble = str(error)
            raise probe.ProbeError(self._trouble) from error
        accepts = known.accepts if (known := self._remembered()) else {}
        self._known = _Knowledge(
            answer.format, answer.types, inventory.differences(answer.inventory), accepts
        )
        self._index.put(_SHELF, {self._key: self._known})
        pairs = zip(distinct, answer.refusals, strict=True)
        return {sample.path: refusal for sample, refusal in pairs if sample.format <= answer.format}

    def saw_running(self, processes: list[Process]) -> None:
        seen = self._index.get(_SHELF, "running", str) or ""
        newest = max([seen, *(_version_beside(process.program) for process in processes)], key=release_order)
        if newest != seen:
            self._index.put(_SHELF, {"running": newest})

    def cannot_judge_v4(self) -> str:
        """Why the installed harness has no say on what is new in a v4 log, if it has none."""
        if not self.reads(NEWEST_FORMAT):
            return (
                f"the installed {self.version} does not read v4"
                if self._known
                else f"no harness to ask: {self._trouble}"
            )
        running = self._index.get(_SHELF, "running", str) or ""
        if release_order(running) > release_order(self.version or ""):
            return f"the installed {self.version} is older than the {running} that was seen running"
        return ""

    def learn(self, logs: dict[str, Outcome]) -> None:
        """Have the harness load the logs whose unknown members or values it has not judged yet."""
        from dshwatch.harness.probe import Sample

        wanted = {
            path: novelties
            for path, outcome in logs.items()
            if (
                novelties := [
                    one.novel for one in outcome.faults if one.novel.startswith(("member", "value"))
                ]
            )
        }
        if not wanted or self.cannot_judge_v4() or not self._known:
            return
        accepts = self._known.accepts
        keys = {
            path: f"{path} {sorted((one.code, one.detail) for one in logs[path].faults)}" for path in wanted
        }
        unjudged = [
            path for path in wanted if keys[path] not in accepts and not all(map(accepts.get, wanted[path]))
        ]
        samples = [
            Sample(path, logs[path].id or "unknown", logs[path].cwd, NEWEST_FORMAT) for path in unjudged
        ]
        with contextlib.suppress(DshwatchError):
            for path, refusal in (self.refusals(samples) if samples else {}).items():
                # A refusal may be for another fault of that log, so it holds for that log alone.
                accepts.update({keys[path]: False} if refusal else dict.fromkeys(wanted[path], True))
            self._index.put(_SHELF, {self._key: self._known})

    def knows(self, novelty: str) -> bool | None:
        """None if there is no telling."""
        if self.cannot_judge_v4() or not self._known:
            return None
        kind, _, name = novelty.partition(" ")
        if kind == "use":  # only running a turn would show it
            return None if release_order(self.version or "") > release_order(REFERENCE_RELEASE) else False
        if kind == "type":
            return name in self._known.types
        return self._known.accepts.get(novelty) or (None if self._trouble else False)
