"""Turns TOML into a typed config, and says how to write what is wrong in it."""

import re
import tomllib
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct, inspect

_WINDOWS_PATH = re.compile(r'(?m)^[^#\'\n]*?"((?:[A-Za-z]:|~|\.\.?|%\w+%)\\(?!\\)[^"\n]*)"')
"""With single backslashes, in double quotes. TOML refuses most, and reads a tab into "D:\\temp"."""


def _expected(annotation: Any) -> str:
    kind = inspect.type_info(annotation)
    match kind.types[0] if isinstance(kind, inspect.UnionType) else kind:
        case inspect.LiteralType(values=_):
            return "one of " + ", ".join(f'"{value}"' for value in get_args(annotation))
        case inspect.BoolType():
            return "true or false, without quotes"
        case inspect.IntType() | inspect.FloatType() as number:
            bounds = (("above", number.gt), ("at least", number.ge), ("at most", number.le))
            limits = " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
            return (
                f"a {'whole ' if isinstance(number, inspect.IntType) else ''}number {limits}, without quotes"
            )
        case inspect.VarTupleType():
            return 'a list of words in quotes, such as ["my-program", "--quiet"]'
        case _:
            return "text in quotes"


def _annotations(shape: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(shape)}


def _is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def _places_of(key: str, whole: type[Struct]) -> list[str]:
    top = _annotations(whole)
    below = [f"under [{name}]" for name, one in top.items() if _is_section(one) and key in _annotations(one)]
    return below or ["at the top, above every [section]"] * (key in top)


def _section[S: Struct](table: dict[str, Any], shape: type[S], prefix: str, whole: type[Struct]) -> S:
    annotations = _annotations(shape)
    values: dict[str, Any] = {}
    for key, value in table.items():
        annotation = annotations.get(key)
        if annotation is None:
            if places := _places_of(key, whole):
                raise ValueError(f"`{key}` belongs {' or '.join(places)}")
            where = f"in [{prefix[:-1]}]" if prefix else "at the top"
            raise ValueError(
                f"there is no setting `{prefix}{key}`. Those {where} are: {', '.join(annotations)}"
            )
        if _is_section(annotation):
            if not isinstance(value, dict):
                raise ValueError(f"`{key}` is a section: write [{key}] on a line, and its settings below it")
            values[key] = _section(value, annotation, f"{key}.", whole)
            continue
        is_choice = get_origin(annotation) is Literal and isinstance(value, str)
        try:
            values[key] = msgspec.convert(value.lower() if is_choice else value, annotation)
        except msgspec.ValidationError:
            given = msgspec.json.encode(value).decode()
            raise ValueError(f"`{prefix}{key}` is {given}, but must be {_expected(annotation)}") from None
    return shape(**values)


def parse[S: Struct](text: str, shape: type[S]) -> S:
    """Raise ValueError, or UnicodeError for UTF-16 that has passed for UTF-8."""
    if "\0" in text:
        raise UnicodeError
    if found := _WINDOWS_PATH.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise ValueError(
            f"line {line}: inside double quotes, a backslash starts an escape. Put the path in single "
            f"quotes, as in '{found[1]}', or write it with forward slashes"
        )
    try:
        return _section(tomllib.loads(text), shape, "", shape)
    except tomllib.TOMLDecodeError as error:
        hint = "Write each setting as name = value, with text in quotes"
        if "\\" in text:
            hint += ", and a path that has backslashes in single quotes"
        raise ValueError(f"{error}. {hint}") from error
