"""Records of the projection cache, and workspace.json, as the harness writes them."""

import json


def pretty(document):
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def record(first_message="hello", version=7):
    rows = {
        "title": {"ver": 1, "seq": 9, "val": "A title"},
        "titleInput": {"ver": 3, "seq": 9, "val": {"first": {"seq": 8, "text": first_message}, "count": 1}},
        "inbox": {"ver": 1, "seq": 9, "val": {"next-turn": [], "next-step": []}},
        "sessionListMetadata": {
            "ver": 1,
            "seq": 9,
            "val": {"blank": False, "lastPromptAt": 1_790_000_000_160},
        },
    }
    identity = {"formatVersion": 4, "createdAt": 1_790_000_000_000, "cwd": "/tmp", "isSeeded": False}
    return {"version": version, "record": {"identity": identity, "rows": rows}}


def write_record(home, session_id, document):
    path = home / "storages/session_projcache/sessions" / f"{session_id}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(document if isinstance(document, bytes) else pretty(document))
    return path


def workspaces(order, **table):
    """Each keyword is a workspace's id, with its path and its sessions."""
    times = dict.fromkeys(("createdAt", "updatedAt"), "2026-01-01T00:00:00.000Z")
    rows = {
        one: {"path": path, "title": one, "sessionIds": ids, **times} for one, (path, ids) in table.items()
    }
    state = {"initialized": True, "workspaceIds": order, "archivedSessionIds": [], "pinnedSessionIds": []}
    return pretty(
        {"unit": {"name": "workspace", "version": 2}, "global": state, "tables": {"workspaces": rows}}
    )


def write_workspaces(home, data):
    path = home / "storages/workspace.json"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def sidebar(home):
    """By folder, the sessions that workspace.json lists."""
    document = json.loads((home / "storages/workspace.json").read_bytes())
    table = document["tables"]["workspaces"]
    return {table[one]["path"]: table[one]["sessionIds"] for one in document["global"]["workspaceIds"]}
