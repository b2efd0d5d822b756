"""What each button would do. The API decides that, and this only asks it and keeps the answer."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from dshwatch.api import actions, cache, checkpoints, going_back, hiding, history, rebind, requests, running
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.errors import DshwatchError, UsageError, explain
from dshwatch.jobs.intents import Job
from dshwatch.panel.offers import Asked, Button, buttons, label_of
from dshwatch.text import plural, size

_MOST_PREVIEWS = 10
_TO_FILL_IN = "NEW"


class Outcome(Struct):
    lines: list[str]
    fell_short: bool = False


class Proposal(Struct):
    title: str = ""
    jobs: list[Job] = field(default_factory=list)
    previews: list[running.Preview] = field(default_factory=list)
    """Of the first few jobs."""
    perform: Callable[[], Outcome] | None = None
    """For what changes only our own state, and so is no job."""
    effects: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    question: str = ""
    """What the user has to fill in."""
    answer: str = ""
    destroys: bool = False
    alternatives: list[Button] = field(default_factory=list)

    @property
    def is_possible(self) -> bool:
        """Nobody is asked to quit the harness for a job that would change nothing."""
        idle = sum(preview.refused or not preview.files for preview in self.previews)
        must_end = any(job.id for job in self.jobs) or any(  # or it would stay in the way of the next
            preview.kind == "undo" and not preview.refused for preview in self.previews
        )
        return bool(self.perform) or len(self.jobs) > idle or must_end

    @property
    def meets_refusal(self) -> bool:
        return bool(self.obstacles) or any(preview.refused for preview in self.previews)


def _names(asked: Asked) -> list[str] | None:
    if not asked.of and "all" not in asked.options:
        raise UsageError("no session was named")
    return None if "all" in asked.options else asked.of


def _number(word: str) -> int:
    if not word.isdecimal() or len(word) > 15:
        raise UsageError(f"{word} is not a number")
    return int(word)


def _of_request(request: requests.Request) -> Proposal:
    proposal = Proposal(jobs=request.jobs, obstacles=[one.reason for one in request.declined])
    proposal.obstacles += [f"Left as it is: {check.message}" for check in request.left]
    proposal.alternatives = buttons(actions.fixes(request.left))
    if left := request.awaiting_upgrade:
        proposal.effects.append(
            f"It leaves alone {plural(left, 'session')} that only an upgrade would break."
        )
    return proposal


def _repair(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    options = asked.options
    return _of_request(
        requests.repair(
            diagnosis,
            asked.of or None,
            for_upgrade="for-upgrade" in options,
            ignorable=[options["ignorable"]] if "ignorable" in options else [],
            convert="convert" in options,
            keep=options.get("keep", ""),
        )
    )


def _salvage(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    return _of_request(requests.salvage(diagnosis, asked.of))


def _hide(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    name, *seqs = asked.of or [""]
    turn = _number(asked.options["from-turn"]) if "from-turn" in asked.options else None
    proposal = _of_request(hiding.hide(diagnosis, name, list(map(_number, seqs)), turn))
    if "turn" in asked.options:
        rest = Asked("hide", [name], {"from-turn": asked.options["turn"]})
        proposal.alternatives.append(Button(label_of(rest), rest))
    return proposal


def _restore(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    force, as_new, names = "force" in asked.options, "as-new" in asked.options, _names(asked)
    if names is None:
        return Proposal(jobs=going_back.restore_all(diagnosis.settings, force, as_new), destroys=force)
    jobs = going_back.restore(diagnosis.settings, names[0], asked.options.get("backup"), force, as_new)
    return Proposal(jobs=jobs, destroys=force)


def _undo(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    number, force = _number(asked.of[0]) if asked.of else None, "force" in asked.options
    return Proposal(jobs=going_back.undo(diagnosis.settings, number, force), destroys=force)


def _rebind(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    what, old, suggested, *_ = *asked.of, "", "", ""
    if what == "workspaces":
        return Proposal(jobs=rebind.workspaces(diagnosis.settings))
    if what == "folder":
        ask = rebind.folder
        question = f"Where is {old} now? Type its whole path." if old else "Which folder should it work in?"
    else:
        ask, question = rebind.preset, f"Which preset should take the place of {old}?"
    typed = asked.options.get("answer", "" if suggested == _TO_FILL_IN else suggested)
    answer = typed.strip().strip('"')  # file managers copy a path with quotes around it
    proposal = Proposal(question=question, answer=answer)
    if answer and what == "folder" and not os.path.isabs(os.path.expanduser(answer)):
        proposal.obstacles.append(
            f"that is no whole path; one looks like {os.path.join(Path.home(), 'project')}"
        )
        return proposal
    try:
        proposal.jobs = ask(diagnosis.settings, old, answer) if answer else []
    except UsageError as error:
        proposal.obstacles.append(explain(error))
    return proposal


def _reclaim(diagnosis: Diagnosis, _: Asked) -> Proposal:
    return Proposal(jobs=cache.reclaim(diagnosis.settings))


def _run_pending(diagnosis: Diagnosis, _: Asked) -> Proposal:
    return Proposal(jobs=running.list_jobs(diagnosis.settings))


def _dismiss(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    def perform() -> Outcome:
        history.dismiss(diagnosis.settings, asked.of)
        return Outcome(["The loss is accepted."])

    effects = [
        "It ends the warning about what this session has lost. The session stays as it is.",
        f"The mirror keeps its copy for {diagnosis.settings.config.mirror.keep_days:g} days after the loss.",
    ]
    return Proposal(perform=perform, effects=effects)


def _checkpoint(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    names = _names(asked)
    sessions = (
        diagnosis.find(names) if names else [one for one in diagnosis.report().sessions if not one.broken]
    )

    def perform() -> Outcome:
        results = list(checkpoints.checkpoint(diagnosis.scanner, sessions))
        failed = [f"{session.id}: {result}" for session, result in results if isinstance(result, str)]
        return Outcome([f"{plural(len(results) - len(failed), 'checkpoint')} kept.", *failed], bool(failed))

    effect = (
        f"It keeps a copy of {plural(len(sessions), 'session')} ({size(sum(one.bytes for one in sessions))}) "
        "to return to at any time. It changes nothing in the home, so the harness may go on running."
    )
    return Proposal(perform=perform, effects=[effect]) if sessions else Proposal()


def _clear(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    days = _number(asked.options["days"]) if "days" in asked.options else None
    chosen = history.clearable(diagnosis.settings, asked.of, None if days is None else days * 86400)

    def perform() -> Outcome:
        return Outcome([f"{plural(len(history.clear(diagnosis.settings, chosen)), 'backup')} deleted."])

    effects = [
        f"It deletes {plural(len(chosen.folders), 'backup')} for good, which frees {size(chosen.bytes)}.",
        "The changes that they were made for can then no longer be undone.",
        *[f"It keeps {plural(chosen.kept, 'other')}."] * bool(chosen.kept),
    ]
    return Proposal(perform=perform, effects=effects, destroys=True) if chosen.folders else Proposal()


VERBS: dict[str, Callable[[Diagnosis, Asked], Proposal]] = {
    "repair": _repair,
    "salvage": _salvage,
    "hide": _hide,
    "restore": _restore,
    "undo": _undo,
    "rebind": _rebind,
    "reclaim": _reclaim,
    "run-pending": _run_pending,
    "dismiss": _dismiss,
    "checkpoint": _checkpoint,
    "clear": _clear,
}
_OTHER_WAYS = {"restore": ("as-new", "force"), "undo": ("force",)}
"""The options that may get a refused operation through."""


def _tried(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    try:
        proposal = VERBS[asked.verb](diagnosis, asked)
    except DshwatchError as error:
        proposal = Proposal(obstacles=[explain(error)])
    proposal.title = label_of(asked)
    proposal.previews = list(running.preview(diagnosis.settings, proposal.jobs[:_MOST_PREVIEWS]))
    return proposal


def propose(diagnosis: Diagnosis, asked: Asked) -> Proposal:
    """It changes nothing."""
    proposal = _tried(diagnosis, asked)
    if proposal.meets_refusal:
        for option in _OTHER_WAYS.get(asked.verb, ()):
            other = Asked(asked.verb, asked.of, asked.options | {option: "yes"})
            if option not in asked.options and not _tried(diagnosis, other).meets_refusal:
                proposal.alternatives.append(Button(label_of(other), other))
    return proposal
