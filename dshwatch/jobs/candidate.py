"""What all jobs that rewrite one log have in common: planning on a candidate file, and proving that."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.formats.traits import TRAITS
from dshwatch.harness.probe import Sample
from dshwatch.home.layout import is_compressed
from dshwatch.index import LOGS
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.intents import Job
from dshwatch.jobs.work import locate
from dshwatch.logs.follow import Follower, check_file
from dshwatch.logs.proof import lost_between
from dshwatch.logs.read import reads_cleanly, source_of
from dshwatch.logs.write import Copied, write_log
from dshwatch.platform.files import Stamp, private_folder, stamp_of
from dshwatch.pool import run_all
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.repair.engine.case import Mend
from dshwatch.repair.engine.draft import Draft, Edit
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.planner import Plan, plan
from dshwatch.scan.entries import Entry
from dshwatch.scan.scanner import Scanner

_WORTH_WORKERS = 2_000_000


def samples_of(content: Path, outcome: Outcome) -> list[Sample]:
    """With a fault or something later left in, a refusal by the harness would say nothing about the job."""
    if outcome.newer or outcome.faults or not outcome.id:
        return []
    return [Sample(str(content), outcome.id, outcome.cwd, outcome.format)]


def _checked(path: str, scanner: Scanner) -> tuple[Stamp | None, Outcome]:
    """The last scan's outcome serves if it names every faulty row, and the checksums show no rot since."""
    entry = scanner.index.get(LOGS, path, Entry)
    if entry and entry.stamp and entry.stamp == stamp_of(path) and is_compressed(path):
        whole = all(len(one.rows) == one.count for one in entry.outcome.findings)
        if whole and reads_cleanly(path):
            return entry.stamp, entry.outcome
    follower = Follower(path)
    follower.advance()
    return follower.reader.stamp, follower.outcome()


class Candidate:
    def __init__(self, job: Job, scanner: Scanner, scratch: Path) -> None:
        self._job, self._scanner = job, scanner
        self.folder = locate(job, scanner)
        self.path = self.folder.log
        self._stamp, self.before = _checked(self.path, scanner)
        if unchecked := [one for one in self.before.findings if one.problem.unchecked]:
            raise RefusedError(f"it is never changed: {unchecked[0].problem.explanation}")
        scanner.harness.learn({self.path: self.before})
        self._candidate = private_folder(scratch) / os.path.basename(self.path)
        self.content, self.after = Path(self.path), self.before
        """The file that is to take the log's place, and what checking it came to."""
        self.edits: list[Edit] = []

    @property
    def session_id(self) -> str:
        return self.after.id or self.folder.id

    def plan(
        self,
        wanted: Callable[[Finding], bool],
        hints: Hints | None = None,
        salvage: bool = False,
        edit: Mend | None = None,
    ) -> Plan:
        """Starts from `content`, and leaves the result there. What is checked is that very file."""
        start, written = str(self.content), str(self._candidate)
        checked, edits = self.after, list[Edit]()
        lost: list[str] = []

        def check(draft: Draft, version: int) -> Outcome:
            nonlocal checked
            edits.clear()
            copied = write_log(draft(edits.append), start, self._candidate, is_compressed(self.path))
            if not draft.edited:
                return checked
            copied = Copied() if TRAITS[version].streams_as_rows else copied  # there a reply spans rows
            tasks: list[Callable[[], Outcome | list[str]]] = [partial(check_file, written)]
            tasks += [] if salvage else [partial(lost_between, start, written, copied)]
            rewritten = os.path.getsize(written) - copied.head - copied.tail
            for found in run_all(tasks, rewritten, _WORTH_WORKERS):
                if isinstance(found, Outcome):
                    checked = found
                else:
                    lost[:] = found
            return checked

        result = plan(
            source_of(start, by_frame=True),
            self.after,
            self.session_id,
            wanted=wanted,
            check=check,
            prove=lambda *_: lost,
            hints=hints,
            salvage=salvage,
            edit=edit,
        )
        if result.draft:
            self.content, self.after, self.edits = self._candidate, checked, edits
        return result

    def replacement(self, content: Path | None) -> Change:
        return Change(Path(self.path), content, self._stamp)

    def require_unmigrated(self) -> None:
        if locate(self._job, self._scanner).log != self.path:
            raise RefusedError("the harness migrated it while the job was being prepared")
