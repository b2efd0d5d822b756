"""Prepares the job that puts logs in their places."""

import os
import shutil
import stat
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.home.layout import generation, is_compressed
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.companions import mend_workspaces
from dshwatch.jobs.queue import Job
from dshwatch.jobs.work import Work
from dshwatch.logs.compare import compare
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder, stamp_of
from dshwatch.problems.codes import Code
from dshwatch.scan import examine
from dshwatch.scan.scanner import Scanner
from dshwatch.store.placement import review_store


def _recoded(source: str, destination: str, scratch: Path) -> Path:
    write_log(source_of(source, by_frame=True)(), source, scratch, is_compressed(destination))
    comparison = compare(source, str(scratch))
    damaged = any(one.code == Code.FRAME_DAMAGED for one in examine.examine(source).outcome.findings)
    if comparison.first_ahead or comparison.second_ahead or damaged:
        raise RefusedError(f"{source} cannot be brought to the store's encoding without loss")
    return scratch


def prepare_store(job: Job, scanner: Scanner, scratch: Path) -> Work:
    scanner = Scanner(scanner.settings, scanner.index)
    scanner.refresh()
    plan = review_store(scanner.home, scanner.listing, scanner.entries)
    stamps = {path: stamp_of(path) for path in plan.leaving}
    changes = []
    for number, (destination, source) in enumerate(plan.moves.items()):
        content = private_folder(scratch / str(number)) / os.path.basename(destination)
        if generation(destination) >= 0 and is_compressed(source) != is_compressed(destination):
            _recoded(source, destination, content)
        else:
            shutil.copyfile(source, content)
        changes.append(
            Change(Path(destination), content, stamp_of(destination), stat.S_IMODE(os.stat(source).st_mode))
        )
    changes += [Change(Path(path), None, stamps[path]) for path in sorted(plan.leaving - plan.moves.keys())]
    changes = mend_workspaces(scanner.home, plan.rehomed, companion=False) + changes
    codes = ", ".join(dict.fromkeys(check.code for check in plan.checks if check.severity == "repairable"))
    return Work(codes if changes else "the store needs no repair", changes)
