"""Names each deviation from a row's shape as a problem of the catalogue."""

import re
from typing import Any

from dshwatch.check.ledger import Ledger
from dshwatch.formats.shapes.language import Deviation, Path
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Unknown

_HARMLESS_TO_RULES = (
    Code.TOOL_CALL_ID_EMPTY,
    Code.TOOL_CALL_NAME_EMPTY,
    Code.MESSAGE_INCOMPLETE,
    Code.INCOMPLETE_INSERTED,
    Code.RETIRED_SOURCE_KIND,
    Code.STALE_DESCRIPTOR,
)
_IN_EVERY_RELEASE = r"""
    \S+\ (?!data$)[^/]* | \S+\ surfaceOp/.*
  | (user/message|assistant/message|tool/result)\ data(/message)?
        (/id|/role|/source(/kind|/provider|/model)?|/content(/type|/text|/content(/text)?)?)?
  | agent/inbox/spliced\ data(/target|/start|/removedCount|/inserted)?
  | request/header\ data(/header(/config(/provider|/model|/reasoningEffort)?|/adapterDefaults.*)?)?
  | sandbox/mode\ data/mode | subagent/model-selection-policy\ .*
"""
_ALWAYS_CHECKED = (
    re.compile(rf"{_IN_EVERY_RELEASE} | (turn/end|\S+-chunks)\ .*", re.VERBOSE),
    re.compile(
        rf"{_IN_EVERY_RELEASE} | system/message\ .* | assistant/\S+\ data(/stream|/turn|/step)?", re.VERBOSE
    ),
)
"""Event types and places that a release checks when it loads its own format: before v3, and in v3."""


def value_at(value: Any, path: Path) -> Any:
    """What lies at `path`, or None if the way there is broken."""
    for step in path:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and type(step) is int and step < len(value):
            value = value[step]
        else:
            return None
    return value


def source_path(kind: str, path: Path) -> Path | None:
    """The path of the source that `path` lies in, if that is the source of a message in the user's role."""
    match kind, path:
        case ("user/message", ("data", "source", *_)):
            return path[:2]
        case ("developer/message", ("data", "message", "source", *_)):
            return path[:3]
        case _, ("data", "inserted" | "messages", _, "source", *_):
            return path[:4]
    return None


def problem_code(row: dict[str, Any], deviation: Deviation, version: int) -> Code:
    path = deviation.path
    if deviation.code == Code.MESSAGE_INCOMPLETE and "inserted" in path:
        return Code.INCOMPLETE_INSERTED
    if deviation.code:
        return deviation.code
    if deviation.kind == "extra":
        return Code.V0_UNKNOWN_PAYLOAD_MEMBER if version < 3 else Code.UNKNOWN_MEMBER
    source = source_path(row["type"], path)
    if source and (
        (deviation.kind == "unknown" and path == (*source, "kind"))
        or (version > 3 and value_at(row, (*source, "kind")) == "plugin")
    ):
        return Code.RETIRED_SOURCE_KIND
    return Code.PAYLOAD_INVALID


def _only_migration_minds(kind: str, deviation: Deviation, code: str, version: int) -> bool:
    if code in (Code.TOOL_CALL_NAME_EMPTY, Code.RETIRED_SOURCE_KIND):
        return True
    if deviation.kind == "extra" and len(deviation.path) > 1 and not kind.endswith(("-chunks", "turn/end")):
        return deviation.path[0] == "data" and not (
            version == 3 and kind in ("system/message", "request/header")
        )
    place = "/".join(step for step in deviation.path if type(step) is str)
    return not re.fullmatch(_ALWAYS_CHECKED[version > 2], f"{kind} {place}")


def _writer(row: dict[str, Any], path: Path) -> str:
    source = value_at(
        row, source_path(row["type"], (*path, "source")) or source_path(row["type"], path) or ("",)
    )
    named = value_at(source, ("plugin",)) or value_at(source, ("kind",)) or value_at(row, ("data", "name"))
    return named if type(named) is str and named != "user" else ""


def minded_only_while_shown(row: dict[str, Any], deviation: Deviation, version: int) -> bool:
    """v4 loads a bare value among blocks. It fails each request until a compaction takes the message."""
    match row["type"], deviation.path:
        case ("user/message", ("data", "content", int())) | ("tool/result", (_, "message", "content", int())):
            return version > 3 and type(value_at(row, deviation.path)) not in (dict, type(None))
    return False


def report(ledger: Ledger, row: dict[str, Any], deviations: list[Deviation], *, upgrade: bool = True) -> None:
    """Without `upgrade`, every release minds these, whatever their place."""
    kind, version = row["type"], ledger.version
    for deviation in deviations:
        code = problem_code(row, deviation, version)
        place = "".join("[]" if type(step) is int else f".{step[:60]}" for step in deviation.path)  # type: ignore[index]
        detail = f"{kind}: {place[1:]} {deviation.complaint}"
        novel = None
        if deviation.kind == "unknown" and not deviation.code:
            novel = Unknown("value", f"{kind}{place} {str(value_at(row, deviation.path))[:60]}")
        elif code == Code.UNKNOWN_MEMBER:
            novel = Unknown("member", f"{kind}{place}")
        if code == Code.TOOL_CALL_ID_EMPTY:
            ledger.report(code)
        else:
            later = upgrade and _only_migration_minds(kind, deviation, code, version)
            ledger.report(
                code,
                detail,
                writer=_writer(row, deviation.path),
                upgrade=later,
                unknown=novel,
                only_in_use=version > 2
                and bool(re.search(r"\.(content|tools\[\]|inserted\[\]\.role)", place)),
            )
        if deviation.kind != "extra" and not novel and code not in _HARMLESS_TO_RULES:
            ledger.suppress_followups()
