"""Keeps the survey of the projection cache current, and asks for a reclaim past the threshold."""

import os
import time

from dshwatch.cache.records import Facts
from dshwatch.cache.survey import Survey, Surveyor, present_ids
from dshwatch.daemon.children import SURVEY, ChildCommands
from dshwatch.daemon.jobs import Jobs
from dshwatch.daemon.journal import print_line
from dshwatch.history.mirror import Mirror
from dshwatch.jobs.intents import Reclaim
from dshwatch.platform.files import stamp_of
from dshwatch.scan.report import partial_mark
from dshwatch.scan.scanner import Scanner
from dshwatch.text import size
lazy from dshwatch.jobs.kinds.reclaim import DAEMON_GRACE

_SHARE_OF_TIME = 0.005


def _line(survey: Survey, queued: bool) -> str:
    return (
        f"projection cache: {size(survey.reclaimable_bytes)} reclaimable "
        f"in {survey.reclaimable_records} of {survey.records} records; "
        f"stop the harness and run `dshwatch {'run-pending' if queued else 'cache reclaim --now'}`"
    ) + partial_mark(survey.surveyed, survey.records)


class CacheWatch:
    def __init__(self, scanner: Scanner, jobs: Jobs, children: ChildCommands) -> None:
        self._scanner, self._jobs, self._children = scanner, jobs, children
        self._config = scanner.settings.config.cache
        self._surveyor = Surveyor(scanner.home, scanner.index, self._config, Facts)
        self._earliest = 0.0
        self._reported = False
        self.due: float | None = None

    def touch(self) -> None:
        """A record or a log came, went or changed. The larger the cache, the less often it is looked at."""
        self.due = self.due or max(time.monotonic() + 0.5, self._earliest)

    def _spared(self) -> set[str]:
        scanner = self._scanner
        ids = {entry.outcome.id for entry in scanner.entries.values() if entry.outcome.id}
        return ids | Mirror(scanner.settings).missing(scanner.listing).keys()

    def _survey(self, deadline: float, grace: float = 0) -> Survey:
        return self._surveyor.survey(self._scanner.listing, self._spared, grace, deadline)

    def _is_surely_lean(self) -> bool:
        """By sizes alone, which spares the time and memory of a survey."""
        home, present = self._scanner.home, present_ids(self._scanner.listing)
        excess = stamp.size if (stamp := stamp_of(home.single_file_cache)) else 0
        try:
            with os.scandir(home.records) as records:
                for record in (one for one in records if one.name.endswith(".json")):
                    excess += max(0, record.stat().st_size - self._config.clamp_bytes)
                    if excess >= self._config.threshold_bytes or record.name[:-5] not in present:
                        return False
        except OSError:
            return False
        return True

    def look(self, budget: float) -> None:
        spent, self.due = time.thread_time(), None
        if self._is_surely_lean():
            self._reported = True
        else:
            self._survey_and_offer(budget)
        self._earliest = time.monotonic() + min(60, (time.thread_time() - spent) / _SHARE_OF_TIME)

    def _survey_and_offer(self, budget: float) -> None:
        started = time.monotonic()
        survey = self._survey(started + budget)
        whole = survey.surveyed == survey.records
        if not whole and not self._children.expects(SURVEY):
            self._children.request(SURVEY)
        if survey.reclaimable_bytes >= self._config.threshold_bytes:
            ours = self._survey(started, DAEMON_GRACE) if survey.orphans else survey
            worthwhile = ours.reclaimable_bytes >= self._config.threshold_bytes
            if whole and worthwhile:
                job = Reclaim(by_daemon=True)
                self._jobs.offer([(job, f"{ours.reclaimable_records} {ours.reclaimable_bytes}")])
            if not self._reported:
                print_line(_line(survey, worthwhile))
        self._reported |= whole
