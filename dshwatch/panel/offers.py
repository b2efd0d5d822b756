"""Turns the next actions that the API names into buttons."""

from collections.abc import Iterable

from msgspec import Struct, field

from dshwatch.api.actions import Action
from dshwatch.text import clip, project_name

_FLAGS_WITH_VALUES = ("keep", "ignorable", "backup", "from-turn")
_ONLY_FOR_A_TERMINAL = ("now", "dry-run")
_LABELS = {
    "repair": "Back up and repair",
    "repair all": "Back up and repair all",
    "repair for-upgrade": "Prepare for an upgrade",
    "repair convert": "Convert the store",
    "repair keep": "Keep this copy",
    "repair ignorable": "Mark the event as a plugin's",
    "salvage": "Salvage",
    "restore": "Restore",
    "restore all": "Restore all that is missing",
    "restore as-new": "Restore as a new session",
    "restore force": "Force the restore, and discard the newer work",
    "undo": "Undo",
    "undo force": "Force the undo, and discard the newer work",
    "hide": "Hide from the model",
    "hide from-turn": "Hide all from this turn on",
    "rebind folder": "Point to the right folder",
    "rebind preset": "Use another preset",
    "rebind workspaces": "Regroup the sidebar",
    "rebind": "Rebind",
    "dismiss": "Dismiss the loss",
    "checkpoint": "Make a checkpoint",
    "reclaim": "Reclaim the cache",
    "clear": "Delete backups",
    "run-pending": "Run the queue",
}


class Asked(Struct, frozen=True):
    """An operation, named as the command line names it."""

    verb: str
    of: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)


class Button(Struct, frozen=True):
    label: str
    asked: Asked | None
    """None for a command of the system's, which the user has to run."""
    command: str = ""


def _asked(words: Iterable[str]) -> Asked:
    rest = iter(words)
    asked = Asked(next(rest))
    for word in rest:
        name = word.removeprefix("--")
        if word == "--":
            asked.of.extend(rest)
        elif name == word:
            asked.of.append(word)
        elif name not in _ONLY_FOR_A_TERMINAL:
            asked.options[name] = next(rest, "") if name in _FLAGS_WITH_VALUES else "yes"
    return asked


def label_of(asked: Asked) -> str:
    details = [
        *sorted(asked.options, key=lambda name: (name != "force", name == "all")),
        *asked.of[: asked.verb == "rebind"],
    ]
    names = (*(f"{asked.verb} {detail}" for detail in details), asked.verb)
    return next((_LABELS[name] for name in names if name in _LABELS), "")


def buttons(actions: Iterable[Action]) -> list[Button]:
    """What only shows or lists needs no button, since the page does that already."""
    found = []
    for action in actions:
        if action.kind == "shell":
            found.append(Button(action.purpose, None, action.command()))
        elif label := label_of(asked := _asked(action.words[1:])):
            if asked.verb == "hide":
                label = "Hide the likeliest suspect"
            elif asked.verb == "rebind" and asked.of[1:] and asked.of[1]:
                label += f" for {clip(project_name(asked.of[1]), 30)}"
            found.append(Button(label, asked))
    return found
