"""What to do next, for any interface to offer."""

import itertools
from typing import Literal

from msgspec import Struct

from dshwatch.api.grouping import Group, by_problem
from dshwatch.platform import shell
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check, Report, Session, command_on

Kind = Literal["repair", "salvage", "restore", "hide", "rebind", "dismiss", "show", "report", "shell"]
"""The dshwatch command that it runs, or `shell` for a command of the system's."""

_PURPOSES: dict[Kind, str] = {
    "repair": "quit the harness, then run",
    "salvage": "see what a salvage would keep",
    "restore": "quit the harness, then restore what is gone",
    "hide": "see what hiding the likeliest cause would do",
    "rebind": "quit the harness, then run",
    "dismiss": "if you can do without what is gone, end the warning",
    "show": "see what is wrong, and what can be done",
    "report": "please send us what this prints, which is safe to post",
    "shell": "quit the harness, then run",
}


class Action(Struct, frozen=True):
    kind: Kind
    words: tuple[str, ...]
    """The whole command."""
    purpose: str

    def command(self, flags: tuple[str, ...] = ()) -> str:
        """Ready to paste. `flags` are those that name the home."""
        return shell.join(self.words if self.kind == "shell" else ("dshwatch", *flags, *self.words[1:]))


def _action(*words: str, purpose: str = "") -> Action:
    named: list[Kind] = [kind for kind in _PURPOSES if words[:2] == ("dshwatch", kind)]
    kind: Kind = named[0] if named else "shell"
    if kind == "rebind" and "NEW" in words:
        purpose = f"quit the harness, then run this with the {words[2]} to use in place of NEW"
    return Action(kind, words, purpose or _PURPOSES[kind])


def _on(session: Session, verb: str, *flags: str, purpose: str = "") -> Action:
    return _action(*command_on(verb, session.id, *flags), purpose=purpose)


def fixes(checks: list[Check]) -> list[Action]:
    return list(dict.fromkeys(_action(*check.fix) for check in checks if check.fix))


def for_session(session: Session) -> list[Action]:
    """The most useful first."""
    grave = [check for check in session.checks if check.broken]
    actions = fixes(grave)
    own = [check for check in grave if not check.fix and check.path in ("", session.path)]
    if any(check.severity == "blocked" and not check.path for check in grave):
        actions.append(_on(session, "salvage", "--dry-run"))
    elif session.severity == "repairable" and own:
        when = "just before you upgrade, quit the harness and run" if session.awaits_upgrade else ""
        actions.append(_on(session, "repair", "--now", purpose=when))
    if any(check.severity == "repairable" and not check.fix and check not in own for check in grave):
        actions.append(_action("dshwatch", "repair", "--all", "--now"))
    mild = [check for check in session.checks if not check.broken]
    if session.severity != "repairable":  # a repair may settle these too
        actions += fixes(mild)
    if session.check(Code.EVENTS_LOST) and not session.broken:
        actions.append(_on(session, "dismiss"))
    if session.check(Code.DSHWATCH_FAILED) or session.check(Code.HARNESS_DISAGREES):
        actions.append(_on(session, "report"))
    return list(dict.fromkeys(actions))


def for_report(report: Report) -> list[Action]:
    """For the home as a whole. Of what takes a choice for each session, only the most recent is named."""
    actions = fixes(report.store.checks)[:3]
    repairable = [one for one in report.sessions if one.severity == "repairable"]
    if any(
        check.severity == "repairable" and not check.needs_consent for check in report.store.checks
    ) or any(
        not one.awaits_upgrade and not all(check.needs_consent for check in one.checks if check.broken)
        for one in repairable
    ):
        actions.append(_action("dshwatch", "repair", "--all", "--now"))
    if any(one.awaits_upgrade for one in repairable):
        words = ("dshwatch", "repair", "--all", "--for-upgrade", "--now")
        actions.append(_action(*words, purpose="just before you upgrade, run"))
    groups = [group for group in by_problem(report.sessions) if group.check.severity != "repairable"]
    return list(dict.fromkeys([*actions, *itertools.islice(filter(None, map(_for_group, groups)), 2)]))


def _for_group(group: Group) -> Action | None:
    """A command that says all that there is to know is given as it is. For the others, `show` says more."""
    action = next(iter(fixes([group.check])), None)
    if action and action.kind in ("rebind", "restore", "shell") and not group.check.broken:
        return action
    return _on(group.sessions[0], "show") if action or group.check.broken else None
