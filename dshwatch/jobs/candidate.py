"""What all jobs that rewrite one log have in common: planning on a candidate file, and proving that."""

import os
from collections.abc import Callable
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.harness.probe import Sample
from dshwatch.home.layout import is_compressed
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.intents import Job
from dshwatch.jobs.work import locate
from dshwatch.logs.follow import Follower, check_file
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.repair.engine.case import Mend
from dshwatch.repair.engine.draft import Draft, Edit
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.engine.planner import Plan, plan
from dshwatch.repair.preservation import lost_messages
from dshwatch.scan.scanner import Scanner


def samples_of(content: Path, outcome: Outcome) -> list[Sample]:
    """With a fault or something later left in, a refusal by the harness would say nothing about the job."""
    if outcome.newer or outcome.faults or not outcome.id:
        return []
    return [Sample(str(content), outcome.id, outcome.cwd, outcome.format)]


class Candidate:
    def __init__(self, job: Job, scanner: Scanner, scratch: Path) -> None:
        self._job, self._scanner = job, scanner
        self.folder = locate(job, scanner)
        self.path = self.folder.log
        follower = Follower(self.path)
        follower.advance()
        self._stamp, self.before = follower.reader.stamp, follower.outcome()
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
        start, checked, edits = str(self.content), self.after, list[Edit]()

        def check(draft: Draft, version: int) -> Outcome:
            nonlocal checked
            edits.clear()
            write_log(draft(edits.append), start, self._candidate, is_compressed(self.path))
            checked = check_file(str(self._candidate))
            return checked

        result = plan(
            source_of(start, by_frame=True),
            self.after,
            self.session_id,
            wanted=wanted,
            check=check,
            prove=lambda *_: lost_messages(source_of(start), source_of(str(self._candidate))),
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
