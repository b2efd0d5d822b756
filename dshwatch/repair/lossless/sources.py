"""Gives a message a source that its format accepts. Never `user`, which carries the user's authority."""

from typing import Any

from dshwatch.formats.lines import Json, as_object, is_name
from dshwatch.formats.shapes.early_messages import PLUGIN_SOURCE
from dshwatch.formats.shapes.language import Deviation
from dshwatch.repair.engine.case import Case

_RENAMED_IN_V4 = {
    "compact": "compact-checkpoint",
    "dsh-compaction-basic": "compact-basic",
    "tools-code-mode": "ptc-mode",
    "tools-ptc": "ptc-mode",
    "@deepseek-ai/dsh-system-prompt": "runtime-context",
}
_OWN_KIND_IN_V4 = frozenset(
    """agent-instructions agent-message coordinator cordis-host-runner dsh-session-title-llm goal
    hooks-claude-code hooks-codex model-selection plan-mode repeat-tool-reminder schedule session-reference
    skill-catalog skill-invocation subagent-report subagent-settled team-message time-context tmux-context
    tool-cordis tool-goal tool-jobs user-approval webhook""".split()  # noqa: SIM905 (a list would take 25 lines)
)


def mend_source(value: Any, case: Case) -> Json:
    source = as_object(value)
    kind = None if source.get("kind") == "plugin" else source.get("kind")
    name = str(next(filter(is_name, (source.get("plugin"), kind, value)), "unknown"))
    members = {key: member for key, member in source.items() if key not in ("kind", "plugin")}
    if case.traits.plugins_own_kinds:
        kind = name if name in _OWN_KIND_IN_V4 else _RENAMED_IN_V4.get(name, f"plugin:{name}")
        return {"kind": kind, **members}
    if case.traits.closed_payloads:
        needed = {"snapshot": "sections", "notice": "summary"}.get(str(members.get("form")))
        kept = ("form", needed, *(("compactionId", "sourceCommandId") if name == "compact" else ()))
        members = {key: member for key, member in members.items() if key in kept}
        found: list[Deviation] = []
        PLUGIN_SOURCE.read({"plugin": name, **members}, (), found)
        if found:
            members = {
                key: member for key, member in members.items() if key == "compactionId" and is_name(member)
            }
    return {"kind": "plugin", "plugin": name, **members}
