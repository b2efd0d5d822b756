"""What the harness refuses in workspace.json, and the edits that make it acceptable."""

import codecs
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.formats.lines import Json, as_object
from dshwatch.home.layout import Home
from dshwatch.platform.files import open_regular

_VERSION = 2


class _Workspace(Struct, rename="camel"):
    path: str
    title: str
    session_ids: list[str]
    created_at: str
    updated_at: str


class _Order(Struct, rename="camel"):
    initialized: bool
    workspace_ids: list[str]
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
    order: _Order | None = field(default=None, name="global")


class Review(Struct):
    complaints: list[str]
    mended: Json | None
    """The document with every complaint met, if that can be done."""


def review(data: bytes) -> Review:
    complaints = ["it starts with a byte order mark"] if data.startswith(codecs.BOM_UTF8) else []
    try:
        document = jsontext.loads(data.removeprefix(codecs.BOM_UTF8))
        version = as_object(as_object(document).get("unit")).get("version")
        if type(version) is int and version != _VERSION:
            return Review(complaints, document if complaints else None)  # another release's rules apply
        msgspec.convert(document, _Document)
    except msgspec.ValidationError as error:
        return Review([f"it has the wrong shape: {error}"], None)
    except (ValueError, RecursionError):
        return Review(["it is not JSON in UTF-8"], None)
    if document.get("global"):
        complaints += _reconcile(document["global"], document["tables"].get("workspaces", {}))
    return Review(complaints, document)


def _reconcile(state: Json, table: Json) -> list[str]:
    complaints = []
    order = [one for one in dict.fromkeys(state["workspaceIds"]) if one in table]
    if order != state["workspaceIds"]:
        complaints.append("its order repeats a workspace or names one that is gone")
    pending = as_object(state.get("pendingMutation")).get("workspaceId")  # the harness finishes that itself
    unlisted = [one for one in table if one not in order and one != pending]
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
    return list(dict.fromkeys(complaints))


def readmit(document: Json, session_id: str, paths: tuple[str, ...]) -> bool:
    """List a session in the workspace of its folder, unless one has it already."""
    workspaces: list[Any] = list(as_object(as_object(document.get("tables")).get("workspaces")).values())
    home = [one for one in workspaces if one.get("path") in paths]
    if not home or any(session_id in one.get("sessionIds", ()) for one in workspaces):
        return False
    home[0]["sessionIds"].insert(0, session_id)
    return True


def archived_ids(home: Home) -> set[str]:
    try:
        with open_regular(home.workspaces) as file:
            order = jsontext.load_as(file.read().removeprefix(codecs.BOM_UTF8), _Document).order
    except (OSError, ValueError, RecursionError):
        return set()
    return set(order.archived_session_ids) if order else set()
