"""JSON as JavaScript reads and writes it: lone surrogates are legal, NaN is not."""

import contextlib
import gc
import re
from typing import Any, NoReturn
lazy import json

import msgspec

SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ARRAY_INDEX = re.compile("0|[1-9][0-9]{0,9}")
_EXACT_INTEGERS = 2**53
MAX_DEPTH = 1000
SHALLOW_BYTES = 2 * MAX_DEPTH
"""What is no longer than this cannot be too deep."""
_STRIDE, _MANY_BRACKETS = 127, 10
"""Of the brackets of `MAX_DEPTH` levels, every 127th byte holds about 16."""
_IS_BRACKET = bytes(byte in b"[]{}" for byte in range(256))


def _reject(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def may_be_deep(data: bytes) -> bool:
    """Judged by a sample of its brackets, since counting them all would slow a scan by a tenth."""
    return data[::_STRIDE].translate(_IS_BRACKET).count(1) >= _MANY_BRACKETS


def _limit_depth(value: Any) -> None:
    """Decoders go as deep as the stack lets them, which is far deeper than the harness or our own code."""
    level = [value]
    for _ in range(MAX_DEPTH):
        if not (level := gc.get_referents(*level)):
            return
    raise RecursionError


def loads(data: bytes) -> Any:
    """Raise ValueError where JSON.parse throws, and RecursionError past about `MAX_DEPTH` levels."""
    try:
        value = msgspec.json.decode(data)
    except ValueError:
        value = json.loads(data.decode(errors="replace"), parse_constant=_reject)
    if len(data) > SHALLOW_BYTES and may_be_deep(data):
        _limit_depth(value)
    return value


def is_too_deep(data: bytes) -> bool:
    """For JSON that a typed decoder has taken, which skips what it is not asked for at any depth."""
    try:
        loads(data)
    except RecursionError:
        return True
    except ValueError:
        pass
    return False


def load_as[T](data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except ValueError:
        return msgspec.convert(loads(data), kind)


def dumps(value: Any) -> bytes:
    """Compact JSON of plain values and Structs."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")


def for_display(value: Any) -> str:
    """Compact JSON in which no character can act on a terminal."""
    text = dumps(value).decode()
    return (
        text
        if text.isascii() and "\x7f" not in text
        else _CONTROLS.sub(lambda c: f"\\u{ord(c[0]):04x}", text)
    )


def stringify(value: Any) -> bytes:
    """The bytes of `JSON.stringify(value, null, 2) + "\\n"`."""
    if _is_spelt_alike([value]):
        with contextlib.suppress(UnicodeEncodeError):
            return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"
    parts: list[bytes] = []
    _indented(value, b"\n", parts)
    parts.append(b"\n")
    return b"".join(parts)


def _is_spelt_alike(pending: list[Any]) -> bool:
    """msgspec differs from JavaScript only in fractions, huge integers and keys that start with a digit."""
    for value in pending:
        kind = type(value)
        if kind is dict:
            if value and min(value) < ":":
                return False
            pending += value.values()
        elif kind is list:
            pending += value
        elif kind is float or (kind is int and abs(value) > _EXACT_INTEGERS):
            return False
    return True


def _indented(value: Any, margin: bytes, parts: list[bytes]) -> None:
    kind = type(value)
    if kind is dict and value:
        inner, lead = margin + b"  ", b"{"
        for key in _in_property_order(value):
            parts.append(b"%s%s%s: " % (lead, inner, dumps(key)))
            _indented(value[key], inner, parts)
            lead = b","
        parts.append(margin + b"}")
    elif kind is list and value:
        inner, lead = margin + b"  ", b"["
        for member in value:
            parts.append(lead + inner)
            _indented(member, inner, parts)
            lead = b","
        parts.append(margin + b"]")
    elif kind is float or (kind is int and abs(value) > _EXACT_INTEGERS):
        parts.append(_number(float(str(value))).encode())
    else:
        parts.append(dumps(value))


def _in_property_order(members: dict[str, Any]) -> list[str]:
    """JavaScript lists keys that look like array indexes first, in ascending order."""
    indexes = {key for key in members if key < ":" and _ARRAY_INDEX.fullmatch(key) and int(key) < 2**32 - 1}
    return [*sorted(indexes, key=int), *(key for key in members if key not in indexes)]


def _number(value: float) -> str:
    if value in (float("inf"), float("-inf")):
        return "null"
    if value <= 0:
        return "-" + _number(-value) if value else "0"
    mantissa, _, exponent = repr(value).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    point = len(digits) - len(fraction) + int(exponent or 0)
    digits = digits.rstrip("0")
    if 0 < point <= 21:
        return digits.ljust(point, "0") if len(digits) <= point else f"{digits[:point]}.{digits[point:]}"
    if -6 < point <= 0:
        return "0." + "0" * -point + digits
    return f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{point - 1:+}"


def whole_characters(text: str, errors: str = "replace") -> str:
    """Join surrogate pairs. A lone half becomes U+FFFD, or stays with `errors="surrogatepass"`."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)
