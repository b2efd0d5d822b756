"""Names each deviation from a row's shape as a problem of the catalogue."""

from typing import Any

from dshwatch.check.ledger import Ledger
from dshwatch.formats import strictness
from dshwatch.formats.shapes.language import Deviation, Path
from dshwatch.formats.traits import TRAITS, Traits
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Unknown
from dshwatch.problems.shape_errors import shape_error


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
    path, traits = deviation.path, TRAITS[version]
    if deviation.code == Code.MESSAGE_INCOMPLETE and "inserted" in path:
        return Code.INCOMPLETE_INSERTED
    if deviation.code:
        return deviation.code
    if deviation.kind == "extra":
        return Code.V0_UNKNOWN_PAYLOAD_MEMBER if traits.closed_payloads else Code.UNKNOWN_MEMBER
    source = source_path(row["type"], path)
    if source and (
        (deviation.kind == "unknown" and path == (*source, "kind"))
        or (traits.plugins_own_kinds and value_at(row, (*source, "kind")) == "plugin")
    ):
        return Code.RETIRED_SOURCE_KIND
    return Code.PAYLOAD_INVALID


def _writer(row: dict[str, Any], path: Path) -> str:
    source = value_at(
        row, source_path(row["type"], (*path, "source")) or source_path(row["type"], path) or ("",)
    )
    named = value_at(source, ("plugin",)) or value_at(source, ("kind",)) or value_at(row, ("data", "name"))
    return named if type(named) is str and named != "user" else ""


def minded_only_while_shown(row: dict[str, Any], deviation: Deviation, traits: Traits) -> bool:
    """v4 loads a bare value among blocks. It fails each request until a compaction takes the message."""
    match row["type"], deviation.path:
        case ("user/message", ("data", "content", int())) | ("tool/result", (_, "message", "content", int())):
            return not traits.migrates and type(value_at(row, deviation.path)) not in (dict, type(None))
    return False


def _unknown(row: dict[str, Any], deviation: Deviation, code: Code, place: str) -> Unknown | None:
    if deviation.kind == "unknown" and not deviation.code:
        return Unknown("value", f"{row['type']}{place} {str(value_at(row, deviation.path))[:60]}")
    return Unknown("member", f"{row['type']}{place}") if code == Code.UNKNOWN_MEMBER else None


def report(ledger: Ledger, row: dict[str, Any], deviations: list[Deviation], *, in_use: bool = False) -> bool:
    """Return whether the rules would be misled by the blanks in this row.

    With `in_use` the row loads, and every release fails on these when it uses them.
    """
    kind, traits, misleads = row["type"][:100], ledger.traits, False
    for deviation in deviations:
        code = problem_code(row, deviation, traits.version)
        place = "".join(f".{step[:60]}" if isinstance(step, str) else "[]" for step in deviation.path)
        unknown = _unknown(row, deviation, code, place)
        value = value_at(row, deviation.path)
        quote = shape_error(traits.version, kind, place[1:], deviation.kind, deviation.form, value)
        if code == Code.TOOL_CALL_ID_EMPTY:  # one finding, however many copies a call has
            ledger.report(code, quote=quote, quote_first=kind == "tool/result" and not traits.closed_payloads)
        else:
            ledger.report(
                code,
                f"{kind}: {place[1:]} {deviation.complaint}",
                writer=_writer(row, deviation.path),
                upgrade_only=not in_use and strictness.only_migration_minds(kind, deviation, code, traits),
                unknown=unknown,
                only_in_use=in_use or strictness.may_load(kind, deviation, traits),
                quote=quote,
            )
        blanked = deviation.kind != "extra" and (not unknown or deviation.path[0] == "surfaceOp")
        misleads |= blanked and not CATALOGUE[code].rules_allow_for_it
    return misleads
