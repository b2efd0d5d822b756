"""What the harness refuses in workspace.json, and the edits that make it acceptable."""

import os
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from dshwatch.formats.lines import Json, as_object
from dshwatch.home.documents import read_document
from dshwatch.home.layout import Home
from dshwatch.home.records import read_stamped

_VERSION = 2
_OPTIONAL = ("defaultWorkspaceId", "pendingMutation", "archivedSessionIds", "pinnedSessionIds")
_LAST_MILLISECOND = 253_402_300_799_999


class _Workspace(Struct, rename="camel"):
    path: str
    title: str
    session_ids: list[str]
    created_at: str
    updated_at: str


class _Pending(Struct, rename="camel"):
    operation: Literal["create", "delete"]
    workspace_id: str


class _State(Struct, rename="camel"):
    initialized: bool
    workspace_ids: list[str]
    default_workspace_id: str | UnsetType = UNSET
    pending_mutation: _Pending | UnsetType = UNSET
    archived_session_ids: list[str] = field(default_factory=list)
    pinned_session_ids: list[str] = field(default_factory=list)


class _Tables(Struct):
    workspaces: dict[str, _Workspace] = field(default_factory=dict)


class _Unit(Struct):
    name: Literal["workspace"]
    version: int


class _Document(Struct):
    unit: _Unit
    tables: _Tables
    state: _State | None = field(default=None, name="global")


class Verdict(Struct):
    complaints: list[str]
    mended: Json | None
    """The document with every complaint met, if that can be done."""
    familiar: bool = True
    """False for another release's version, whose members we leave alone."""


def timestamp(milliseconds: float) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(
        milliseconds=min(max(milliseconds, 0), _LAST_MILLISECOND)
    )
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def default_title(path: str) -> str:
    return os.path.basename(path) or path


def judge(data: bytes) -> Verdict:
    if not (document := read_document(data)):
        return Verdict(["it is cut short, or is not JSON" if data.strip(b"\0 \r\n") else "it is empty"], None)
    complaints, value = document.complaints, as_object(document.value)
    version = as_object(value.get("unit")).get("version")
    if type(version) is int and version != _VERSION:
        return Verdict(complaints, value, familiar=False)
    state, table = as_object(value.get("global")), as_object(as_object(value.get("tables")).get("workspaces"))
    complaints += _fill_in(state, table)
    try:
        msgspec.convert(value, _Document)
    except msgspec.ValidationError as error:
        return Verdict([f"it has the wrong shape: {error}"], None)
    if state:
        complaints += reconcile(state, table)
    return Verdict(list(dict.fromkeys(complaints)), value)


def is_sound(data: bytes) -> bool:
    return not judge(data).complaints


def _fill_in(state: Json, table: Json) -> list[str]:
    """Mend the members that scripts get wrong, where the right value is evident."""
    complaints = []
    for key in _OPTIONAL:
        if state.get(key, UNSET) is None:
            del state[key]
            complaints.append(f"its {key} is null")
    for workspace in map(as_object, table.values()):
        if workspace.get("title") is None and type(workspace.get("path")) is str:
            workspace["title"] = default_title(workspace["path"])
            complaints.append("a workspace has no title")
        for key, other in (("createdAt", "updatedAt"), ("updatedAt", "createdAt")):
            if type(time := workspace.get(key)) is not str:
                time = workspace.get(other, 0) if time is None else time
                workspace[key] = timestamp(time) if type(time) in (int, float) else time or timestamp(0)
                complaints.append(f"a workspace's {key} is not a date")
    return complaints


def reconcile(state: Json, table: Json) -> list[str]:
    """Make the order, the paths and the sessions of the workspaces agree, and say what did not."""
    complaints = []
    order = [one for one in dict.fromkeys(state["workspaceIds"]) if one in table]
    if order != state["workspaceIds"]:
        complaints.append("its order repeats a workspace or names one that is gone")
    listed = set(order)
    if (pending := as_object(state.get("pendingMutation")).get("workspaceId")) in listed:
        del state["pendingMutation"]
        complaints.append("an unfinished change names a workspace that is still listed")
    unlisted = [one for one in table if one not in listed and one != pending]  # the harness drops that one
    if unlisted and state["initialized"]:
        complaints.append("its order leaves out a workspace")
        order += unlisted
    owners: dict[str, str] = {}
    placed: set[str] = set()
    for one in dict.fromkeys([*order, *unlisted]):
        sessions = [session for session in dict.fromkeys(table[one]["sessionIds"]) if session not in placed]
        if sessions != table[one]["sessionIds"]:
            complaints.append("a session is listed twice")
        placed.update(sessions)
        table[one]["sessionIds"] = sessions
        if (owner := owners.setdefault(table[one]["path"], one)) != one:
            complaints.append("two workspaces have one path")
            table[owner]["sessionIds"] += table.pop(one)["sessionIds"]
            state.update({"defaultWorkspaceId": owner} if state.get("defaultWorkspaceId") == one else {})
    state["workspaceIds"] = [one for one in order if one in table]
    return complaints


def archived_ids(home: Home) -> set[str]:
    try:
        verdict = judge(read_stamped(home.workspaces)[0])
    except OSError:
        return set()
    state = as_object(verdict.mended.get("global")) if verdict.mended and verdict.familiar else {}
    return set(state.get("archivedSessionIds", ()))
