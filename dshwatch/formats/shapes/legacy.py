"""Other spellings that a migration understands, nearly all from before the first release."""

from typing import Any

from dshwatch.formats.shapes.early_events import GOAL_CHANGE
from dshwatch.formats.shapes.language import Deviation

Json = dict[str, Any]
_MESSAGE_ID = "legacy-message"


def modernise(row: Json, version: int, session_id: str) -> Json:
    """The row as the migration would spell it. Any other row is returned as it is."""
    kind, data = row.get("type"), row.get("data")
    if version == 3 and kind == "tool/result" and type(data) is dict:
        return row | {"data": _wrapped(data)}
    if version > 1 or type(kind) is not str or type(data) is not dict:
        return row
    if version == 0:
        cited = row["surfaceOp"].get("start") if type(row.get("surfaceOp")) is dict else None
        origin = cited if kind == "tool/result" and cited is not None else row.get("seq")
        kind, data = _event(kind, data, f"{_MESSAGE_ID}:{session_id}:{origin}")
    if kind == "user/message" and _is_goal_change(data.get("source")):
        data = data | {"source": {"kind": "plugin", "plugin": "goal"}}
    return row | {"type": kind, "data": data}


def _without(data: Json, *names: str) -> Json:
    return {key: value for key, value in data.items() if key not in names}


def _wrapped(data: Json) -> Json:
    """The migration from v3 lets a result through that is already spelt as in v4."""
    message: Any = data.get("message")
    match message:
        case {"role": "tool", "toolCallId": call, "content": list(content)}:
            failed = {"isError": message["isError"]} if "isError" in message else {}
            block = {"type": "tool-result", "toolCallId": call, "content": content, **failed}
            rest = _without(message, "toolCallId", "isError")
            return data | {"message": rest | {"role": "user", "content": [block]}}
    return data


def _event(kind: str, data: Json, message_id: str) -> tuple[str, Json]:
    if kind in ("compact/start", "compact/summary", "compact/end", "compact/prune"):
        return kind.replace("compact", "compaction"), data
    if kind == "steering/message" and type(data.get("turn")) is int:
        wrapped = data.keys() == {"turn", "message"} and type(data["message"]) is dict
        kind, data = "user/message", data["message"] if wrapped else _without(data, "turn")
    match kind, data:
        case "user/message", {"content": _, "source": _} if not data.keys() & {"id", "role"}:
            data = data | {"id": message_id, "role": "user"}
        case "assistant/message", {"content": content, "provenance": dict(origin)} if "message" not in data:
            message = {
                "id": message_id,
                "role": "assistant",
                "content": content,
                "source": origin | {"kind": "model"},
            }
            data = _without(data, "content", "provenance") | {"message": message}
        case "tool/result", {"callId": str(call), "content": content, "isError": bool(failed)} if (
            "message" not in data
        ):
            block = {"type": "tool-result", "toolCallId": call, "content": content, "isError": failed}
            message = {
                "id": message_id,
                "role": "user",
                "content": [block],
                "source": {"kind": "tool", "callId": call},
            }
            data = _without(data, "callId", "content", "isError") | {"message": message}
        case "turn/start", {"trigger": {"kind": str(trigger)}} if trigger:
            data = _without(data, "trigger")
        case "turn/end", {"reason": dict(reason)}:
            data = data | {"reason": _reason(reason)}
        case "request/header", {"header": {"messagePrefix": list()} as header}:
            data = data | {"header": _without(dict(header), "messagePrefix")}
    return kind, data


def _reason(reason: Json) -> Json:
    if reason in ({"kind": "aborted"}, {"kind": "disposed"}):
        return {
            "kind": "aborted",
            "reason": {"kind": "legacy" if reason["kind"] == "aborted" else "disposed"},
        }
    if reason.get("kind") == "disposed":
        return {"kind": "aborted", "reason": reason}
    if reason.get("kind") != "error" or "error" in reason or type(reason.get("step")) is not int:
        return reason
    if "failure" in reason:
        return _without(reason, "step", "failure") | {"error": reason["failure"]}
    failure = {"message": reason.get("message"), "code": reason.get("code", "UNKNOWN")}
    return _without(reason, "step", "message", "code") | {"error": failure}


def _is_goal_change(source: Any) -> bool:
    if type(source) is not dict or source.get("kind") != "goal" or "change" not in source:
        return False
    found: list[Deviation] = []
    change = GOAL_CHANGE.read(source["change"], (), found)
    goal = change.cleared if change.operation == "clear" else change.goal
    expected = {"kind": "goal", "goalId": goal.id, "revision": goal.revision, "round": 0}
    return not found and _without(source, "change") == expected
