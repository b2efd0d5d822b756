"""What --dry-run prints."""

from typing import Any

from msgspec import UNSET

from dshwatch import jsontext
from dshwatch.cli.output import emit, say
from dshwatch.jobs.executor import rehearse
from dshwatch.jobs.queue import Job
from dshwatch.jobs.work import Work
from dshwatch.repair.engine.draft import Edit
from dshwatch.settings import Settings
from dshwatch.text import clip

_SHOWN = 200


def _files(work: Work) -> list[dict[str, str]]:
    return [
        {"path": str(one.path), "action": "remove" if one.content is None else "write"}
        for one in work.changes
    ]


def _brief(value: Any) -> str:
    return "nothing" if value is UNSET else clip(jsontext.for_display(value), 34)


def _show_edit(edit: Edit) -> None:
    where = "" if edit.seq is None else f" at seq {edit.seq}"
    say(f"{edit.action} {edit.type or 'a line'}{where} ({edit.reason})", 2)
    for change in edit.changes[:8]:
        say(f"{change.path}: {_brief(change.old)} -> {_brief(change.new)}", 4)


def _show_work(job: Job, work: Work, refused: bool) -> None:
    say(f"{job.name}: {work.message}", label="refused" if refused else "dry run")
    for one in _files(work)[:_SHOWN]:
        say(f"{one['action']} {one['path']}", 2, wrap=False)
    for edit in work.edits[:_SHOWN]:
        if edit.action != "lose":  # the message has said those
            _show_edit(edit)
    if max(len(work.edits), len(work.changes)) > _SHOWN:
        say("and more, which --json lists", 2)


def show(settings: Settings, jobs: list[Job], as_json: bool) -> int:
    results, code = [], 0
    for job, work, refused in rehearse(settings, jobs):
        code = 4 if refused else code
        if as_json:
            about = {"kind": job.kind, "session": job.session, "refused": refused, "message": work.message}
            results.append(about | {"files": _files(work), "edits": work.edits})
        else:
            _show_work(job, work, refused)
    if as_json:
        emit({"jobs": results})
    else:
        say("Nothing was queued or changed.")
    return code
