"""What releases after the reference release add to the format that still grows.

The source is upstream's docs/persistence-changes, through 2026-11-24-todo-reminder-source. Each row names the
record that it comes from. The additions of earlier records are in the shapes.
"""

from typing import Any

from msgspec import UNSET, Struct


class Addition(Struct, frozen=True):
    record: str
    subject: str
    """An event type, `header`, or `source:` and the kind of a message's source."""
    path: tuple[str, ...] = ()
    """A member of the payload, header or source. With none, the subject itself is new."""
    value: Any = UNSET
    """The new value of that member. With none, the member itself is new."""
    unless: str = ""
    """A member beside which this one is not new."""
    refused: bool = False
    """An earlier release does not open a log that holds it."""

    @property
    def name(self) -> str:
        value = [] if self.value is UNSET else [str(self.value)]
        return " ".join([*self.subject.split(":"), *self.path, *value])


ADDITIONS = (
    Addition(
        "2026-10-13-liveshare-share-viewer-principal", "source:user", ("principal", "kind"), "share-viewer"
    ),
    Addition("2026-10-16-tree-wide-agent-names", "subagent/catalog", ("name",), refused=True),
    Addition("2026-10-16-tree-wide-agent-names", "subagent/descriptor", ("name",)),
    Addition("2026-10-19-plugin-reference-source", "source:plugin-reference"),
    Addition("2026-10-19-session-team-mode", "team/mode", refused=True),
    Addition("2026-10-19-team-task-board-inbox", "source:team-task-change"),
    Addition("2026-10-21-system-section-admissions", "source:system-prompt", ("sections",)),
    Addition("2026-10-21-system-section-admissions", "source:system-prompt", ("complete",)),
    Addition("2026-10-21-system-section-admissions", "source:system-prompt", ("reset",)),
    Addition("2026-10-22-action-card-status", "source:action-cards"),
    Addition("2026-10-25-skill-catalog-incomplete", "source:skill-catalog", ("incomplete",)),
    Addition("2026-10-25-subagent-tool-names", "subagent-name/bound", refused=True),
    Addition("2026-10-27-retry-control-input", "agent/retry", refused=True),
    Addition("2026-10-27-retry-control-input", "source:retry"),
    Addition("2026-10-27-subagent-settlement-attribution", "source:subagent-settled", ("stopReason",)),
    Addition("2026-10-28-im-message-source", "source:im"),
    Addition("2026-11-02-subagent-catalog-names", "subagent/catalog", ("version",), 3, refused=True),
    Addition("2026-11-02-team-task-owner-names", "team/task", ("task", "ownerName")),
    Addition("2026-11-03-working-directory-anchor", "working-directory/change", ("anchor",)),
    Addition("2026-11-05-timeline-priority-notice", "source:timeline-priority"),
    Addition("2026-11-09-sdk-prompt-time-zone", "source:user", ("clientTimeZone",), unless="rpcId"),
    Addition("2026-11-11-working-directory-workspace", "working-directory/change", ("workspace",)),
    Addition("2026-11-13-subagent-user-message", "source:subagent-user-message"),
    Addition("2026-11-13-workspace-root-change", "workspace-root/change", refused=True),
    Addition("2026-11-17-action-card-decision-event", "action-cards/decision", refused=True),
    Addition("2026-11-18-cua-activity-context", "source:cua-activity"),
    Addition("2026-11-19-cua-input-notices", "source:cua-held-inputs"),
    Addition("2026-11-19-cua-input-notices", "source:cua-inputs-released"),
    Addition("2026-11-20-side-session-origin", "header", ("origin",), "side", refused=True),
    Addition("2026-11-24-todo-reminder-source", "source:todo-reminder"),
)

BY_SUBJECT = {
    subject: [one for one in ADDITIONS if one.subject == subject]
    for subject in {one.subject for one in ADDITIONS}
}
CHANGES_FOLDER = ("working-directory/change", "workspace-root/change")
"""The event types whose `cwd` is where later turns run."""


def source_members(*kinds: str) -> list[str]:
    """The members that must be decoded to tell whether a source of these kinds is new."""
    rows = [one for kind in kinds for one in BY_SUBJECT[f"source:{kind}"]]
    return [member for one in rows for member in (*one.path[:1], one.unless) if member]
