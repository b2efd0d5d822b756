"""Prepares the job that puts logs in their places, and mends the files around them."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.formats.lines import Json, Line
from dshwatch.history.mirror import Mirror
from dshwatch.home.layout import generation, is_compressed
from dshwatch.home.records import read_stamped
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import edit_sidebar, update_records
from dshwatch.jobs.intents import StoreRepair
from dshwatch.jobs.rewriting import rewrite
from dshwatch.jobs.work import Work
from dshwatch.logs.compare import compare
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder, replace, stamp_of
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
from dshwatch.repair.edits.rebind import of_family
from dshwatch.scan.scanner import Scanner
from dshwatch.store.placement import Rearrangement
from dshwatch.store.review import Review, review_store
from dshwatch.store.workspaces import is_sound, judge
from dshwatch.text import plural

_FORGETS = (
    "the harness will group the sessions by folder again, and forgets the names and order of workspaces, "
    "and which sessions were pinned or archived"
)


def _convert(source: str, target: Path) -> None:
    write_log(source_of(source, by_frame=True)(), source, target, is_compressed(str(target)))
    comparison = compare(source, str(target))
    if comparison.first_ahead or comparison.second_ahead:
        raise RefusedError(f"{source} cannot be brought to the store's encoding without loss")


def _own_descriptor(log: str) -> Json:
    """A fork's own comes after any that it inherited."""
    lines: Iterator[Line] = source_of(log)()
    return [line.data for line in lines if line.type == "subagent/descriptor"][-1]


class _Preparation:
    def __init__(self, scanner: Scanner, review: Review, scratch: Path) -> None:
        self._scanner, self._home, self._review, self._scratch = scanner, scanner.home, review, scratch
        self.work = Work("")
        self.done: list[str] = []

    def _candidate(self, name: str) -> Path:
        return private_folder(self._scratch / str(len(self.work.changes))) / os.path.basename(name)

    def rearrange(self, plan: Rearrangement) -> None:
        stamps = {path: stamp_of(path) for path in plan.leaving}
        converted = 0
        for destination, source in plan.moves.items():
            content = self._candidate(destination)
            if generation(destination) >= 0 and is_compressed(source) != is_compressed(destination):
                _convert(source, content)
                converted += 1
            else:
                replace(content, Path(source))
            mode = stat.S_IMODE(os.stat(source).st_mode)
            self.work.changes.append(Change(Path(destination), content, stamp_of(destination), mode))
            self.work.details.append(f"{source} goes to {destination}")
        self.work.changes += [
            Change(Path(path), None, stamps[path]) for path in sorted(plan.leaving - plan.moves.keys())
        ]
        aside = sorted(plan.leaving - set(plan.moves.values()))
        self.work.details += [f"{path} goes to quarantine" for path in aside]
        counts = {
            "{} converted": converted,
            "{} moved to the right place": len(plan.moves) - converted,
            "{} moved to quarantine": len(aside),
        }
        self.done += [text.format(plural(count, "file")) for text, count in counts.items() if count]

    def mend_families(self) -> dict[str, Json]:
        """The parent knows when a subagent started, and the subagent how. Returns what changes in headers."""
        outcomes: dict[str, Outcome] = {}
        headers: dict[str, Json] = {}
        descriptors: dict[str, Json] = {}
        for conflict in self._review.conflicts:
            if conflict.in_time:
                outcomes[conflict.child_log] = conflict.child
                headers[conflict.child_log] = {"createdAt": conflict.recorded.created_at}
            if conflict.in_role:
                outcomes[conflict.parent_log] = conflict.parent
                descriptors[conflict.recorded.id] = _own_descriptor(conflict.child_log)
        mended = {}
        for log, outcome in outcomes.items():
            stamp, content = stamp_of(log), self._candidate(log)
            try:
                if log in self._review.rearrangement.leaving:
                    raise RefusedError("it is being moved; repair once more")
                rewrite(log, outcome, of_family(headers.get(log, {}), descriptors), content)
            except RefusedError as error:
                self.work.incomplete = True
                self.done.append(f"{outcome.id} still disagrees with its parent or subagent: {error}")
                continue
            self.work.changes.append(Change(Path(log), content, stamp))
            self.work.details.append(f"{log} is made to agree with its parent and subagents")
            mended[str(outcome.id)] = headers.get(log, {})
        if mended:
            self.done.append(f"parents and subagents made to agree in {plural(len(mended), 'log')}")
        return mended

    def mend_manifests(self) -> None:
        for path, content in self._review.manifests.items():
            self.work.changes.append(Change(path, content, stamp_of(path)))
            self.done.append(f"package.json of the profile {path.parent.name} mended")

    def mend_workspaces(self) -> list[Change]:
        home, rehomed = self._home, self._review.rearrangement.rehomed
        if not any(check.code == Code.WORKSPACE_INVALID for check in self._review.checks):
            return (
                edit_sidebar(home, lambda sidebar: sidebar.group(rehomed, create=False), True)
                if rehomed
                else []
            )
        data, stamp = read_stamped(home.workspaces)
        if judge(data).mended is not None:
            self.done.append("workspace.json mended")
            return edit_sidebar(home, lambda sidebar: sidebar.group(rehomed, create=False), False)
        copy = Mirror(self._scanner.settings).workspaces()
        if copy and is_sound(copy):
            self.done.append("workspace.json brought back from the mirror")
            return [Change(home.workspaces, copy, stamp)]
        self.done.append(f"workspace.json moved to quarantine: {_FORGETS}")
        return [Change(home.workspaces, None, stamp)]


def prepare(job: StoreRepair, scanner: Scanner, scratch: Path) -> Work:
    scanner = Scanner(scanner.settings, scanner.index)
    scanner.refresh()
    review = review_store(scanner, job.convert, job.keep)
    plan = review.rearrangement
    if job.keep and not plan.kept:
        reasons = [
            check.message
            for check in plan.checks
            if check.severity == "blocked" and check.path.startswith(job.keep)
        ]
        why = reasons[0] if reasons else "it is not one of several copies of a session"
        raise RefusedError(f"{job.keep} cannot be kept: {why}")
    preparation = _Preparation(scanner, review, scratch)
    preparation.rearrange(plan)
    identities: dict[str, Json] = {
        session_id: {} for session_id in plan.replaced
    } | preparation.mend_families()
    preparation.mend_manifests()
    work = preparation.work
    work.changes[:0] = update_records(scanner.home, identities) + preparation.mend_workspaces()
    unconverted = [
        check
        for check in plan.checks
        if job.convert and check.code == Code.WRONG_ENCODING and check.severity == "blocked"
    ]
    if unconverted:
        work.incomplete = True
        preparation.done.append(f"{plural(len(unconverted), 'log')} not converted; `scan` says why")
    work.message = "; ".join(preparation.done) or "there is nothing to repair in the store"
    return work
