"""Edits which sessions the sidebar shows under which project folder."""

import functools
import os
import time
import uuid
from collections.abc import Callable, Iterable

from dshwatch.formats.lines import Json
from dshwatch.problems.findings import Outcome
from dshwatch.store.workspaces import default_title, judge, reconcile, timestamp

_MARKS = ("pinnedSessionIds", "archivedSessionIds")


class Sidebar:
    """A workspace.json that the harness accepts, which is changed in place."""

    def __init__(self, document: Json) -> None:
        self._state: Json = document.get("global") or {"initialized": False, "workspaceIds": []}
        self._table: Json = document["tables"].get("workspaces", {})
        self._tables: Json = document["tables"]

    @classmethod
    def of(cls, data: bytes) -> Sidebar | None:
        verdict = judge(data)
        return cls(verdict.mended) if verdict.mended and verdict.familiar else None

    def sessions(self) -> set[str]:
        return {one for workspace in self._listed() for one in workspace["sessionIds"]}

    def recall(self, ids: Iterable[str], earlier: Iterable[bytes]) -> None:
        """For sessions that have dropped out, take over from the first `earlier` file that lists each.

        That is whether it was pinned or archived, and its workspace's name if the harness has made it anew.
        """
        wanted = set(ids) - self.sessions() if self._state["initialized"] else set()
        for before in filter(None, map(Sidebar.of, earlier if wanted else ())):
            known = wanted & before.sessions()
            wanted -= known
            for key, workspace in before._table.items():
                if key not in self._table and not known.isdisjoint(workspace["sessionIds"]):
                    self._name(workspace["path"], workspace["title"])
            known -= {one for mark in _MARKS for one in self._state.get(mark, ())}
            for mark in _MARKS:
                if again := [one for one in before._state.get(mark, ()) if one in known]:
                    self._state[mark] = self._state.get(mark, []) + again
            if not wanted:
                break

    def _name(self, path: str, title: str) -> None:
        """A name that the user has given it since then stays."""
        workspace = next((one for one in self._listed() if one["path"] == path), None)
        if not workspace and os.path.isdir(path) and os.path.realpath(path) == path:
            workspace = self._create(path)
        if workspace and workspace["title"] == default_title(path):
            workspace["title"] = title

    def _listed(self) -> list[Json]:
        return [self._table[one] for one in self._state["workspaceIds"]]

    def move(self, relocate: Callable[[str], str | None]) -> int:
        """Point workspaces at their folders' new places, and count them. One already there takes them in."""
        moved = 0
        for workspace in self._table.values():
            if new := relocate(old := workspace["path"]):
                if workspace["title"] == old.replace("\\", "/").rpartition("/")[2]:
                    workspace["title"] = default_title(new)
                workspace["path"] = os.path.realpath(new)
                moved += 1
        reconcile(self._state, self._table)
        return moved

    def group(self, outcomes: Iterable[Outcome], create: bool = True) -> list[str]:
        """List each session in the workspace of its folder. Returns the ids of those that were not."""
        if not self._state["initialized"]:
            return []  # the harness is about to group them all
        by_path = {workspace["path"]: workspace for workspace in self._listed()}
        owners = {one: workspace for workspace in by_path.values() for one in workspace["sessionIds"]}
        resolve = functools.cache(lambda cwd: os.path.realpath(cwd) if os.path.isdir(cwd) else None)
        joining: dict[str, list[str]] = {}
        for outcome in sorted(outcomes, key=lambda outcome: -(outcome.created_at or 0)):
            if not outcome.id or not outcome.cwd or outcome.subagent:
                continue
            real, owner = resolve(outcome.cwd), owners.get(outcome.id)
            if owner and (not real or owner["path"] == real):
                continue
            if real and create and real not in by_path:
                by_path[real] = self._create(real)
            if (path := real or outcome.cwd) in by_path:
                owners[outcome.id] = by_path[path]
                joining.setdefault(path, []).append(outcome.id)
        for path, workspace in by_path.items():
            staying = [one for one in workspace["sessionIds"] if owners[one] is workspace]
            workspace["sessionIds"] = joining.get(path, []) + staying
        return [one for ids in joining.values() for one in ids]

    def _create(self, path: str) -> Json:
        now = timestamp(time.time() * 1000)
        workspace = {
            "path": path,
            "title": default_title(path),
            "sessionIds": [],
            "createdAt": now,
            "updatedAt": now,
        }
        self._table[workspace_id := str(uuid.uuid4())] = workspace
        self._tables["workspaces"] = self._table
        self._state["workspaceIds"].append(workspace_id)
        return workspace


def lists_more(earlier: bytes, later: bytes) -> bool:
    """Whether the `earlier` workspace.json has a session that the `later` one has not."""
    before, after = Sidebar.of(earlier), Sidebar.of(later)
    return bool(before and after and before.sessions() - after.sessions())
