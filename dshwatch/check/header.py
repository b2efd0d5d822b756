"""The first line of a log."""

import codecs
from typing import Any

from msgspec import Struct

from dshwatch import jsontext
from dshwatch.check.ledger import Ledger
from dshwatch.formats.rows import header_deviations
from dshwatch.formats.traits import TRAITS
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome, Unknown
from dshwatch.problems.variants import Variant
lazy from dshwatch.problems.shape_errors import shape_error


class Identity(Struct, frozen=True):
    """What the rules need to know from the header."""

    id: str
    has_parent: bool = False
    seeded: bool = False
    seed_length: int | None = None


def _member[T](header: dict[str, Any], name: str, kind: type[T]) -> T | None:
    value = header.get(name)
    if type(value) is float and value.is_integer():
        value = int(value)  # JavaScript has one kind of number
    return value if type(value) is kind else None


def version_of(header: dict[str, Any], named: int) -> int:
    """The header's format, unless the file's name is of one that we do not know."""
    version = _member(header, "version", int)
    return version if version is not None and version >= 0 and named in TRAITS else named


def _in_place_of_header(line: bytes) -> Variant:
    try:
        jsontext.loads(line)
    except ValueError, RecursionError:
        return Variant.HEADER_NOT_JSON if line else Variant.HEADER_UNDECODABLE
    return Variant.NO_HEADER


def check(header: dict[str, Any], line: bytes, ledger: Ledger) -> Identity:
    if not header:
        ledger.report(_in_place_of_header(line))
    elif line.startswith(codecs.BOM_UTF8):
        ledger.report(Variant.BYTE_ORDER_MARK)
    for deviation in header_deviations(header, ledger.traits.version) if header else ():
        name = str(deviation.path[0])[:60]
        if name == "version" and (stated := _member(header, name, int)) in TRAITS:
            ledger.report(Variant.OTHER_VERSION, str(stated))
            continue
        detail = f"{name} {deviation.complaint}"
        is_unknown = deviation.kind in ("extra", "unknown") and not deviation.code
        unknown = Unknown("member", f"header {detail}") if is_unknown else None
        quote = shape_error(ledger.traits.version, "session", name, deviation.kind, deviation.form, None)
        ledger.report(deviation.code or Code.HEADER_INVALID, detail, unknown=unknown, quote=quote)
    in_header = ledger.traits.seed_in_header
    return Identity(
        str(header.get("id", "")),
        "parentSession" in header,
        not in_header and header.get("isSeeded") is True,
        _member(header, "seedLength", int) if in_header else None,
    )


def outcome_of(header: dict[str, Any], version: int) -> Outcome:
    """As far as the header tells."""
    cwd, created_at = _member(header, "cwd", str), _member(header, "createdAt", int)
    return Outcome(
        format=version,
        id=_member(header, "id", str),
        cwd=cwd,
        subagent=header.get("origin") == "subagent",
        created_at=created_at,
        updated_at=created_at,
        parent=_member(header, "parentSession", str),
        seeded=header.get("isSeeded") is True or "seedLength" in header,
        folder=cwd,
        preset=_member(header, "agentPreset", str),
    )
