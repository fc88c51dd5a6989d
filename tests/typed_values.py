"""Random types, values of those types, and JSON that a schema allows."""

import base64
import enum
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Optional, TypedDict
from uuid import UUID

from hypothesis import strategies as st

from a2a_core.typed.bounds import Bounds

from .strategies import exact, json_values


class Cabin(enum.Enum):
    ECONOMY = "economy"
    FIRST = "first"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass
class Tree:
    label: str
    sub_trees: list["Tree"] = field(default_factory=list)


class Chain(TypedDict):
    number: int
    rest: NotRequired[Optional["Chain"]]


class Typed(NamedTuple):
    annotation: Any
    values: st.SearchStrategy


zones = st.none() | st.just(UTC)
floats = st.floats(allow_nan=False, allow_infinity=False)
KEYS = [
    Typed(str, exact),
    Typed(int, st.integers()),
    Typed(date, st.dates()),
    Typed(UUID, st.uuids()),
    Typed(Cabin, st.sampled_from(Cabin)),
    Typed(Level, st.sampled_from(Level)),
    Typed(Access, st.integers(0, 3).map(Access)),
    Typed(Annotated[str, Bounds(max_length=3)], st.text(max_size=3)),
]
HASHABLE = [
    *KEYS,
    Typed(float, floats),
    Typed(bool, st.booleans()),
    Typed(None, st.none()),
    Typed(bytes, st.binary(max_size=9)),
    Typed(time, st.times(timezones=zones)),
    Typed(datetime, st.datetimes(timezones=zones)),
    Typed(Decimal, st.decimals(-(10**30), 10**30, places=4)),
    Typed(Literal["a", 2, False, None], st.sampled_from(["a", 2, False, None])),
    Typed(Annotated[int, "Seats", Bounds(ge=1, lt=9, multiple_of=2)], st.sampled_from([2, 4, 6, 8])),
    Typed(Annotated[float, Bounds(gt=0, le=1)], st.floats(0, 1, exclude_min=True)),
    Typed(Annotated[str, Bounds(pattern="^[A-Z]{3}$")], st.text("ABC", min_size=3, max_size=3)),
]
trees = st.recursive(st.builds(Tree, exact), lambda t: st.builds(Tree, exact, st.lists(t, max_size=2)), max_leaves=3)
chains = st.recursive(
    st.none(), lambda rest: st.fixed_dictionaries({"number": st.integers()}, optional={"rest": rest}), max_leaves=3
).filter(bool)
LEAVES = [
    *HASHABLE,
    Typed(Any, json_values),
    Typed(Tree, trees),
    Typed(Chain, chains),
    Typed(int | str | float | bool, st.integers() | st.sampled_from(["2", "true", "x"]) | floats | st.booleans()),
]


def some(typed, least=0):
    return st.lists(typed.values, min_size=least, max_size=2)


def a_dataclass(first, second):
    kind = make_dataclass("Made", [("first_one", first.annotation), ("other", optional(second.annotation), None)])
    return Typed(kind, st.builds(kind, first.values, second.values | st.none()))


def a_typed_dict(first, second):
    kind = TypedDict("Keyed", {"first_one": first.annotation, "other": NotRequired[second.annotation]})  # noqa: UP013
    return Typed(kind, st.fixed_dictionaries({"first_one": first.values}, optional={"other": second.values}))


def a_union(first, second):
    """Two members that read the same JSON could not both get their values back."""
    return Typed(list[first.annotation] | dict[str, second.annotation], some(first) | a_dict(KEYS[0], second).values)


def a_dict(key, item):
    return Typed(dict[key.annotation, item.annotation], st.dictionaries(key.values, item.values, max_size=2))


def around(inner):
    hashable = st.sampled_from(HASHABLE)
    return st.one_of(
        inner.map(lambda t: Typed(list[t.annotation], some(t))),
        inner.map(lambda t: Typed(Annotated[list[t.annotation], Bounds(min_length=1, max_length=2)], some(t, 1))),
        inner.map(lambda t: Typed(tuple[t.annotation, ...], some(t).map(tuple))),
        inner.map(lambda t: Typed(optional(t.annotation), t.values | st.none())),
        hashable.map(lambda t: Typed(set[t.annotation], some(t).map(set))),
        hashable.map(lambda t: Typed(frozenset[t.annotation], some(t).map(frozenset))),
        st.builds(lambda a, b: Typed(tuple[a.annotation, b.annotation], st.tuples(a.values, b.values)), inner, inner),
        st.builds(a_dict, st.sampled_from(KEYS), inner),
        *(st.builds(make, inner, inner) for make in (a_dataclass, a_typed_dict, a_union)),
    )


def optional(annotation):
    return Optional[annotation]  # noqa: UP045


types = st.recursive(st.sampled_from(LEAVES), around, max_leaves=4)

FORMATS = {
    "date": st.dates().map(date.isoformat),
    "time": st.times().map(lambda moment: f"{moment.isoformat()}z"),
    "date-time": st.tuples(st.datetimes(), st.sampled_from(["Z", "z", "-08:00"])).map(
        lambda pair: pair[0].isoformat("t") + pair[1]
    ),
    "uuid": st.uuids().map(lambda value: str(value).upper()),
}


def allowed_by(schema, root=None, depth=0):
    """JSON that a schema allows, written from the specification. It knows the keywords that we publish."""
    root = root or schema
    if schema is True or not schema.keys() & {"type", "enum", "anyOf", "$ref"}:
        return json_values

    def inner(part):
        return st.deferred(lambda: allowed_by(part, root, depth + 1))

    if "$ref" in schema:
        return allowed_by(root["$defs"][schema["$ref"].removeprefix("#/$defs/")], root, depth)
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if "anyOf" in schema:
        return st.one_of(map(inner, schema["anyOf"]))
    if "prefixItems" in schema:
        return st.tuples(*map(inner, schema["prefixItems"])).map(list)
    if schema["type"] == "array":
        least = schema.get("minItems", 0)
        most = least if depth > 4 else schema.get("maxItems", 2)
        unique = repr if schema.get("uniqueItems") else None
        return st.lists(inner(schema["items"]), min_size=least, max_size=most, unique_by=unique)
    if "properties" in schema:
        others = {name: inner(part) for name, part in schema["properties"].items()}
        required = {name: others.pop(name) for name in schema.get("required", ())}
        return st.fixed_dictionaries(required, optional={} if depth > 4 else others)
    if schema["type"] == "object":
        keys = inner({"type": "string", **schema.get("propertyNames", {})})
        return st.dictionaries(keys, inner(schema["additionalProperties"]), max_size=2)
    return scalars_allowed_by(schema)


def scalars_allowed_by(schema):
    def is_within(number):
        above = number >= schema.get("minimum", number) and number > schema.get("exclusiveMinimum", -1e999)
        below = number <= schema.get("maximum", number) and number < schema.get("exclusiveMaximum", 1e999)
        return above and below and ("multipleOf" not in schema or number % schema["multipleOf"] == 0)

    if schema["type"] in ("integer", "number"):
        near = [number for step in range(-2, 11) for number in (step, float(step))]
        near += [0.5, 1e-9] if schema["type"] == "number" else []
        far = st.integers() | (floats if schema["type"] == "number" else st.integers(-(2**52), 2**52).map(float))
        return st.sampled_from(list(filter(is_within, near))) | far.filter(is_within)
    if "pattern" in schema:
        return st.from_regex(schema["pattern"], fullmatch=True)
    if "contentEncoding" in schema:
        return st.binary(max_size=9).map(lambda raw: base64.b64encode(raw).decode())
    if schema["type"] == "string":
        return FORMATS[schema["format"]] if "format" in schema else st.text(max_size=schema.get("maxLength", 9))
    return st.booleans() if schema["type"] == "boolean" else st.none()
