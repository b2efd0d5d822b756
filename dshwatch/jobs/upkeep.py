"""Prepares the jobs on the store as a whole: putting logs in their places, and reclaiming the cache."""

import os
import shutil
import stat
from pathlib import Path

from dshwatch import jsontext
from dshwatch.config import private_folder
from dshwatch.diagnose import examine, records
from dshwatch.diagnose.copies import compare
from dshwatch.diagnose.scan import Scanner
from dshwatch.diagnose.store import review_store
from dshwatch.diagnose.survey import survey_home
from dshwatch.errors import RefusedError
from dshwatch.home.layout import generation, is_compressed, stamp_of
from dshwatch.jobs.candidate import write_log
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.queue import Job
from dshwatch.jobs.work import Work, mend_workspaces
from dshwatch.text import plural, size

DAEMON_GRACE = 7 * 86400
"""People move sessions away for a while, so the daemon's own job spares an orphan for this long."""


def _recoded(source: str, destination: str, scratch: Path) -> Path:
    write_log(examine.source(source, by_frame=True)(), source, scratch, is_compressed(destination))
    comparison = compare(source, str(scratch))
    damaged = any(one.code == "frame-damaged" for one in examine.examine(source).outcome.findings)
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


def prepare_reclaim(job: Job, scanner: Scanner, scratch: Path) -> Work:
    home, config = scanner.home, job.cache or scanner.settings.config.cache
    survey = survey_home(
        Scanner(scanner.settings, scanner.index), config, DAEMON_GRACE if job.by_daemon else 0
    )
    for guard in survey.guards:
        if not guard.passes:
            raise RefusedError(guard.detail)
    changes = []
    if survey.single_file_superseded:  # first, or the harness would import it again were all records to go
        changes.append(Change(home.single_file_cache, None, stamp_of(home.single_file_cache)))
    for session_id in survey.clampable:
        data, stamp = records.read(path := home.records / f"{session_id}.json")
        document = jsontext.loads(data)
        if jsontext.stringify(document) != data:
            raise RefusedError(f"{path} is not written as the harness writes it")
        if records.clamp(document, config):
            changes.append(Change(path, jsontext.stringify(document), stamp))
    for session_id in survey.orphans:
        path = home.records / f"{session_id}.json"
        changes.append(Change(path, None, stamp_of(path)))
    done = [
        plural(len(survey.orphans), "orphan"),
        plural(len(survey.clampable), "title input"),
    ]
    done += ["the single-file cache"] if survey.single_file_superseded else []
    return Work(
        f"{size(survey.reclaimable_bytes)} in {', '.join(done)}"
        if changes
        else "there is nothing to reclaim",
        changes,
    )
