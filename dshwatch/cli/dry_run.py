"""What --dry-run prints."""

from argparse import Namespace
from collections import Counter
from typing import Any

from msgspec import UNSET

from dshwatch import jsontext
from dshwatch.api import running
from dshwatch.cli.output import LABEL, emit, progress_bar, say
from dshwatch.jobs.intents import Job
from dshwatch.settings import Settings
from dshwatch.text import clip, plural

_JOBS_SHOWN, _JOBS_DETAILED, _FILES_SHOWN, _DETAILS_SHOWN = 8, 3, 3, 6
_VERBS = {"change": "change", "insert": "add", "move": "move", "remove": "take out"}


def _brief(value: Any) -> str:
    return "nothing" if value is UNSET else clip(jsontext.for_display(value), 34)


def _in_full(preview: running.Preview) -> None:
    for line in preview.details:
        say(line, 2)
    for one in preview.files:
        say(f"{one.action} {one.path}", 2, wrap=False)
    for edit in preview.edits:
        if edit.action in _VERBS:
            where = "" if edit.seq is None else f" at event {edit.seq}"
            say(f"{_VERBS[edit.action]} {edit.type or 'a line'}{where} ({edit.reason})", 2)
            for change in edit.changes[:8]:
                say(f"{change.path}: {_brief(change.old)} -> {_brief(change.new)}", 4)


def _in_brief(preview: running.Preview) -> None:
    for line in preview.details[:_DETAILS_SHOWN]:
        say(line, LABEL)
    if len(preview.details) > _DETAILS_SHOWN:
        say(f"and {len(preview.details) - _DETAILS_SHOWN} more", LABEL)
    counts = Counter(_VERBS[edit.action] for edit in preview.edits if edit.action in _VERBS)
    if counts:
        say(
            "It would " + ", ".join(f"{verb} {plural(count, 'row')}" for verb, count in counts.items()) + ".",
            LABEL,
        )
    for one in preview.files[:_FILES_SHOWN]:
        say(f"{one.action} {one.path}", LABEL, wrap=False)
    if len(preview.files) > _FILES_SHOWN:
        say(f"and {plural(len(preview.files) - _FILES_SHOWN, 'more file')}", LABEL)


def show(settings: Settings, args: Namespace, jobs: list[Job]) -> int:
    kept, refused, left_out = [], False, 0
    with progress_bar("Trying jobs") as progress:
        for number, preview in enumerate(running.preview(settings, jobs, progress)):
            refused |= preview.refused
            if args.json:
                kept.append(preview)
            elif args.verbose or preview.refused or number < _JOBS_SHOWN:
                say(f"{preview.name}: {preview.message}", label="refused" if preview.refused else "dry run")
                if args.verbose or len(jobs) <= _JOBS_DETAILED:
                    (_in_full if args.verbose else _in_brief)(preview)
            else:
                left_out += 1
    if args.json:
        emit({"jobs": kept})
    else:
        if left_out:
            say(f"and {plural(left_out, 'more job')}", LABEL)
        say("Nothing was queued or changed.")
        if jobs and not refused:
            more = "" if args.verbose else ", and --verbose says every edit"
            say(f"--now in place of --dry-run does it{more}.")
    return 4 if refused else 0
