"""A small language for the shapes of JSON values.

A shape compiles to a msgspec type, which decodes ordinary rows at full speed. When that refuses a row,
`read` walks the same shape to say what deviates, and still builds the Structs that the rules expect, with
blanks in place of what is unusable. The type may accept less than `read`, never more.
"""

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct

from dshwatch.problems.codes import Code

Path = tuple[str | int, ...]
Rule = Callable[[Any], str | None]
"""Relates the members of one decoded object, and returns a complaint or nothing."""

Form = Literal["", "object", "array", "string", "name", "boolean", "integer", "count", "number", "choice"]
"""What sort of value a shape wants, by which the harness words its errors."""

SAFE = 2**53 - 1


class Deviation(Struct):
    path: Path
    kind: Literal["extra", "missing", "invalid", "unknown"]
    """`unknown` is a well-formed value that is not among those we know."""
    complaint: str
    code: Code | None = None
    optional: Path | None = None
    """The nearest member, this one or one around it, that the format lets a row leave out."""
    form: Form = ""
    """Empty if the value is of the right sort, and breaks a rule or a limit."""


class Shape:
    code: Code | None = None
    form: Form = ""

    @property
    def annotation(self) -> Any:
        raise NotImplementedError

    def blank(self) -> Any:
        raise NotImplementedError

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        raise NotImplementedError

    def read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        before = len(found)
        if value is UNSET:
            found.append(Deviation(path, "missing", "is missing", form=self.form))
            result = self.blank()
        else:
            result = self._read(value, path, found)
        for deviation in found[before:]:
            deviation.code = deviation.code or self.code
        return result

    def reported_as(self, code: Code) -> Self:
        """The same shape, whose deviations are a problem with a name of its own."""
        twin = copy.copy(self)
        twin.code = code
        return twin

    def _refuse(self, path: Path, found: list[Deviation], expected: str) -> Any:
        found.append(Deviation(path, "invalid", f"must be {expected}", form=self.form))
        return self.blank()


class Value(Shape):
    """A leaf. `also` admits rare values that the type cannot describe."""

    def __init__(
        self, kind: Any, expected: str, blank: Any, also: Callable[[Any], bool] | None = None, form: Form = ""
    ) -> None:
        self.form = form
        self._kind, self._expected, self._blank, self._also = kind, expected, blank, also
        self._holder = functools.cache(lambda: msgspec.defstruct("Holder", [("value", kind)]))

    @property
    def annotation(self) -> Any:
        return self._kind

    def blank(self) -> Any:
        return copy.copy(self._blank)

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if type(value) is float and value.is_integer():
            value = int(value)  # JavaScript has one kind of number
        try:
            return msgspec.structs.astuple(msgspec.convert({"value": value}, self._holder()))[0]
        except ValueError:
            return value if self._also and self._also(value) else self._refuse(path, found, self._expected)


class Choice(Value):
    def __init__(self, *choices: str | int) -> None:
        expected = " or ".join(msgspec.json.encode(choice).decode() for choice in choices)
        super().__init__(Literal[choices], expected, choices[0], form="choice")

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        before = len(found)
        result = super()._read(value, path, found)
        if len(found) > before and value and type(value) is type(self._blank):
            found[-1].kind = "unknown"
            return value
        return result


class _Around(Shape):
    def __init__(self, inner: Shape) -> None:
        self._inner, self.form = inner, inner.form

    @property
    def annotation(self) -> Any:
        return self._inner.annotation

    def blank(self) -> Any:
        return self._inner.blank()


class Optional(_Around):
    """A member that may be left out. It then decodes to UNSET."""

    def blank(self) -> Any:
        return UNSET

    def read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if value is UNSET:
            return UNSET
        before = len(found)
        result = self._inner.read(value, path, found)
        for deviation in found[before:]:
            deviation.optional = deviation.optional or path
            if deviation.path == path and deviation.kind != "unknown":
                result = UNSET
        return result


class Absent(Optional):
    """A member that must not be there, in an object that is otherwise open."""

    def __init__(self, code: Code | None = None) -> None:
        super().__init__(Value(Annotated[int, Meta(gt=0, lt=1)], "", 0))
        self.code = code

    def read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if value is not UNSET:
            found.append(Deviation(path, "extra", "is not allowed here", self.code))
        return UNSET


class Lenient(_Around):
    """Anything is accepted, and what does not fit decodes to blanks."""

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        return self._inner.read(value, path, [])


class NotNull(_Around):
    """For a shape that would else let null pass."""

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        return (
            self._refuse(path, found, "an object") if value is None else self._inner.read(value, path, found)
        )


class Mostly(_Around):
    """`inner` decides, but only `usual` values are decoded at full speed, so rules see the others raw."""

    def __init__(self, usual: Shape, inner: Shape) -> None:
        super().__init__(inner)
        self._usual = usual

    @property
    def annotation(self) -> Any:
        return self._usual.annotation

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        return self._inner.read(value, path, found)


class UnlessBare(_Around):
    """A string, number, boolean or array is accepted in place of the object, and decodes to blanks."""

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        return self._inner.read(value, path, found) if value is None or type(value) is dict else self.blank()


class AsIs(Mostly):
    """Checked by `inner`, but handed to the rules as plain JSON."""

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        self._inner.read(value, path, found)
        return value


class List(Shape):
    form: Form = "array"

    def __init__(self, member: Shape, least: int = 0, most: int | None = None) -> None:
        self._member, self._least, self._most = member, least, most

    @property
    def annotation(self) -> Any:
        plain: Any = list.__class_getitem__(self._member.annotation)
        limits = Meta(min_length=self._least, max_length=self._most)
        return Annotated[plain, limits] if self._least or self._most else plain

    def blank(self) -> Any:
        return [self._member.blank() for _ in range(self._least)]

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if type(value) is not list:
            return self._refuse(path, found, "an array")
        if not self._least <= len(value) <= (self._most or len(value)):
            limit = f"{'exactly' if self._most else 'at least'} {self._least}"
            found.append(Deviation(path, "invalid", f"must be an array of {limit}"))
            return self.blank()
        if isinstance(self._member, Value):
            try:
                return msgspec.convert(value, self.annotation)
            except ValueError:
                pass
        return [self._member.read(member, (*path, at), found) for at, member in enumerate(value)]


class IfList(List):
    """Checked only where it is an array, and its members only where they are objects."""

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if type(value) is not list:
            return UNSET
        return super()._read([member if type(member) is dict else {} for member in value], path, found)


class Exact(Shape):
    """An object with these members and no others."""

    form: Form = "object"
    _closed = _typed_closed = True

    def __init__(self, rule: Rule | None = None, /, **members: Shape) -> None:
        self.members, self._rule = members, rule
        self._tag: tuple[str, str] | None = None
        self._names: dict[str, str] = {}
        self._settle: Callable[[Any], None] | None = None
        self._properties: dict[str, object] = {}
        self._blamed: Path = ()
        """The member that a rare rule complains of."""

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin.__dict__.pop("_struct", None)
        twin.__dict__.pop("annotation", None)
        return twin

    def tagged(self, field: str, tag: str) -> Self:
        twin = self._twin()
        twin._tag = field, tag
        return twin

    def plus(self, **members: Shape) -> Self:
        twin = self._twin()
        twin.members = self.members | members
        return twin

    def stored_as(self, **names: str) -> Self:
        """The same shape, where these attributes have other names in the JSON."""
        twin = self._twin()
        twin._names = names
        return twin

    def with_shortcut(self, settle: Callable[[Any], None], **properties: property) -> Self:
        """`settle` finishes what full speed left undecoded, or raises ValueError. It takes a rule's place."""
        assert self._rule is None
        twin = self._twin()
        twin._settle, twin._properties = settle, dict(properties)
        return twin

    def with_rare_rule(self, rule: Rule, blamed: Path) -> Self:
        """A rule that holds for whatever decodes at full speed, so only `read` asks it."""
        assert self._rule is None
        twin = self._twin()
        twin._rule, twin._blamed = rule, blamed
        return twin

    def with_constants(self, **constants: object) -> Self:
        """Attributes that are not in the JSON, so that a rule need not ask which variant it has."""
        twin = self._twin()
        twin._properties = constants
        return twin

    def _fields(self) -> list[Any]:
        return [
            (name, shape.annotation, UNSET) if isinstance(shape, Optional) else (name, shape.annotation)
            for name, shape in self.members.items()
        ]

    @functools.cached_property
    def _struct(self) -> Any:
        field, tag = self._tag or (None, None)
        return msgspec.defstruct(
            "Object",
            self._fields(),
            tag_field=field,
            tag=tag,
            namespace={**self._properties, **({field: tag} if field else {})},
            rename=self._names,
            forbid_unknown_fields=self._typed_closed,
            kw_only=True,
            gc=False,
        )

    @functools.cached_property
    def annotation(self) -> Any:
        rule = None if self._blamed else self._rule
        if not rule and not self._settle:
            return self._struct

        def enforce(value: Any) -> None:
            if rule and (complaint := rule(value)):
                raise ValueError(complaint)

        field, tag = self._tag or (None, None)
        hook = {"__post_init__": self._settle or enforce}
        return msgspec.defstruct(
            "Object", [], bases=(self._struct,), tag_field=field, tag=tag, namespace=hook
        )

    def blank(self) -> Any:
        return self._struct(**{name: shape.blank() for name, shape in self.members.items()})

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if type(value) is not dict:
            return self._refuse(path, found, "an object")
        try:
            return msgspec.convert(value, self.annotation)
        except ValueError:
            pass
        before, rest, members = len(found), dict(value), {}
        if self._tag:
            del rest[self._tag[0]]
        for name, shape in self.members.items():
            key = self._names.get(name, name)
            members[name] = shape.read(rest.pop(key, UNSET), (*path, key), found)
        result = self._struct(**members)
        usable = all(deviation.kind == "extra" for deviation in found[before:])
        if self._rule and usable and (complaint := self._rule(result)):
            found.append(Deviation((*path, *self._blamed), "invalid", complaint))
        if self._closed:
            found += [Deviation((*path, key), "extra", "is not a member of this format") for key in rest]
        elif rest and self._typed_closed:
            result.others = rest
        return result


class Open(Exact):
    """An object with these members and any others, which are skipped."""

    _closed = _typed_closed = False


class IfObject(Open):
    """Checked only where it is an object."""

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        return super()._read(value, path, found) if type(value) is dict else self.blank()


class Whole(Exact):
    """Like Open, but other members are kept in `others`, so that two decoded values can be compared."""

    _closed = False

    def _fields(self) -> list[Any]:
        return [*super()._fields(), ("others", Absent().annotation, UNSET)]


@functools.cache
def _never(field: str) -> Any:
    """Variants that no object has. In a union the tag is required, but a lone Struct may omit it."""
    return Exact().tagged(field, "\0").annotation | Exact().tagged(field, "\1").annotation


class OneOf(Shape):
    """Objects told apart by the member `field`. `otherwise` must have that member among its own."""

    form: Form = "object"

    def __init__(self, field: str, variants: Mapping[str, Exact], otherwise: Exact | None = None) -> None:
        self.field, self._otherwise = field, otherwise
        self.variants = {tag: shape.tagged(field, tag) for tag, shape in variants.items()}

    @functools.cached_property
    def annotation(self) -> Any:
        return self.annotation_of(self.variants)

    def annotation_of(self, tags: Iterable[str]) -> Any:
        """The type for only some of the variants."""
        kinds = (self.variants[tag].annotation for tag in tags)
        return functools.reduce(operator.or_, kinds, _never(self.field))

    def blank(self) -> Any:
        return next(iter(self.variants.values())).blank()

    def _read(self, value: Any, path: Path, found: list[Deviation]) -> Any:
        if type(value) is not dict:
            return self._refuse(path, found, "an object")
        tag = value.get(self.field, UNSET)
        if type(tag) is str and tag in self.variants:
            return self.variants[tag].read(value, path, found)
        if self._otherwise:
            return self._otherwise.read(value, path, found)
        Choice(*self.variants).read(tag, (*path, self.field), found)
        return self.blank()


def integer(least: int, most: int = SAFE) -> Value:
    bounds = f"from {least} to {most}" if most < SAFE else f"of at least {least}"
    return Value(
        Annotated[int, Meta(ge=least, le=most)], f"a whole number {bounds}", max(least, 0), form="count"
    )


def number(**bounds: Any) -> Value:
    return Value(
        Annotated[float, Meta(**bounds)] if bounds else float, "a number in range", 0.0, form="number"
    )


def matching(pattern: str, expected: str) -> Value:
    return Value(Annotated[str, Meta(pattern=pattern)], expected, "")


ANY = Value(Any, "", None)
MAYBE = Optional(ANY)
PRESENT = Value(str, "present and not null", "", also=lambda value: value is not None)
TEXT = Value(str, "a string", "", form="string")
NAME = Value(Annotated[str, Meta(min_length=1)], "a non-empty string", "", form="name")
BOOLEAN = Value(bool, "true or false", False, form="boolean")
TRUE = Value(Literal[True], "true", True, form="choice")
OBJECT = Value(dict[str, Any], "an object", {}, form="object")
INTEGER = Value(Annotated[int, Meta(ge=-SAFE, le=SAFE)], "a whole number", 0, form="integer")
COUNT = integer(0)
POSITIVE = integer(1)
COUNT_OR_NULL = Value(COUNT.annotation | None, "a whole number or null", None, form="count")
