"""Prepares the clean-up of the projection cache."""

from pathlib import Path

from dshwatch import jsontext
from dshwatch.cache import records
from dshwatch.cache.survey import edited_elsewhere, survey_home
from dshwatch.errors import RefusedError
from dshwatch.home.records import read_stamped
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.intents import Reclaim
from dshwatch.jobs.work import Work
from dshwatch.platform.files import stamp_of
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural, size

DAEMON_GRACE = 7 * 86400
"""People move sessions away for a while, so the daemon's own job spares an orphan for this long."""


def prepare(job: Reclaim, scanner: Scanner, scratch: Path) -> Work:
    home, config = scanner.home, job.cache or scanner.settings.config.cache
    survey = survey_home(scanner.settings, config, DAEMON_GRACE if job.by_daemon else 0)
    for guard in survey.guards:
        if not guard.passes:
            raise RefusedError(guard.detail)
    changes = []
    if survey.single_file_superseded:  # first, or the harness would import it again were all records to go
        changes.append(Change(home.single_file_cache, None, stamp_of(home.single_file_cache)))
    for session_id in survey.clampable:
        data, stamp = read_stamped(path := home.records / f"{session_id}.json")
        document = jsontext.loads(data)
        if jsontext.stringify(document) != data:
            raise RefusedError(edited_elsewhere(path))
        if records.clamp(document, config):
            changes.append(Change(path, jsontext.stringify(document), stamp))
    for session_id in survey.orphans:
        path = home.records / f"{session_id}.json"
        changes.append(Change(path, None, stamp_of(path)))
    done = [f"{plural(len(survey.orphans), 'record')} of deleted sessions"] if survey.orphans else []
    done += [plural(len(survey.clampable), "long first message")] if survey.clampable else []
    done += ["the cache file of older releases"] if survey.single_file_superseded else []
    message = (
        f"{size(survey.reclaimable_bytes)} in {', '.join(done)}" if changes else "there is nothing to reclaim"
    )
    return Work(message, changes)
