"""Prepares the repair of one log, which loses nothing."""

from pathlib import Path

from dshwatch.jobs.intents import Repair
from dshwatch.jobs.kinds.mend import Mending
from dshwatch.jobs.work import Work
from dshwatch.scan.scanner import Scanner


def prepare(job: Repair, scanner: Scanner, scratch: Path) -> Work:
    return Mending(job, scanner, scratch).prepare()
