"""What `Annotated` adds to a type: a description, and bounds."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import date, datetime, time, timedelta
from typing import Any

from ..support.functions import is_model
from . import hints
from .containers import DictOf, ListOf, OneOf
from .patterns import compile_pattern
from .plans import Definitions, Plan, Schema, Walk, mismatch
from .publishing import allow_naive
from .scalars import Formatted, Integer, Null, Number, String


@dataclass(frozen=True, kw_only=True)
class Bounds:
    r"""Limits on a value, as in `Annotated[int, Bounds(ge=1, le=9)]`.

    The same bounds may be written with annotated-types or `msgspec.Meta` in `Annotated`, or with
    pydantic's `Field`, there or as the default. If a bound is given twice, both hold. Those
    libraries' other rules, such as validators, aliases, `exclude` and time zones, are an error at
    registration. Put them in a pydantic model or dataclass, or in `__post_init__`.

    JSON Schema has no keywords for bounds on a date, time, decimal or bytes, so the schema states
    those in `$comment`.

    Args:
        gt: A number, date, time or duration must be greater than this.
        ge: It must be at least this.
        lt: It must be less than this.
        le: It must be at most this.
        multiple_of: A number must be a multiple of this.
        min_length: The least length of a string, bytes, list, set or dict.
        max_length: The greatest length.
        pattern: A regular expression that must be found in a string, as JSON Schema reads it.
            That is ECMA-262 with the `u` flag: `\d`, `\w` and `\b` know only ASCII, and `$` is the
            very end. Syntax that Python does not share with it is refused at registration: flags,
            named groups, backreferences, `\A`, `\Z`, `\p`, a lone `{` or `]`, and a needless
            escape such as `\-` outside brackets. Inside a pydantic model, pydantic's rules hold.
    """

    gt: Any = None
    ge: Any = None
    lt: Any = None
    le: Any = None
    multiple_of: Any = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None


def _is_multiple(value: Any, step: Any) -> bool:
    from fractions import Fraction  # it loads `decimal`

    return Fraction(str(value)) % Fraction(str(step)) == 0  # as floats, 0.3 is no multiple of 0.1


def _matches(value: str, pattern: str) -> bool:
    return compile_pattern(pattern).search(value) is not None


# For each bound: its test, its words, and its keyword in JSON Schema.
_RULES: dict[str, tuple[Callable[[Any, Any], bool], str, str]] = {
    "gt": (operator.gt, "be greater than", "exclusiveMinimum"),
    "ge": (operator.ge, "be at least", "minimum"),
    "lt": (operator.lt, "be less than", "exclusiveMaximum"),
    "le": (operator.le, "be at most", "maximum"),
    "multiple_of": (_is_multiple, "be a multiple of", "multipleOf"),
    "min_length": (lambda value, least: len(value) >= least, "have a length of at least", "min"),
    "max_length": (lambda value, most: len(value) <= most, "have a length of at most", "max"),
    "pattern": (_matches, "match", "pattern"),
}
_ALL_BOUNDS = "x-bounds"  # JSON Schema cannot bound a date, a Decimal or bytes
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
# To ignore what these libraries' marks say would let in what they are meant to refuse.
_CONSTRAINT_LIBRARIES = ("annotated_types.", "pydantic.", "msgspec.Meta", "beartype.vale.")
# Their settings that refuse nothing that we take.
_HARMLESS = (
    *("description", "documentation", "title", "examples", "deprecated", "unit"),
    *("json_schema_extra", "extra_json_schema", "extra", "field_title_generator"),
    *("annotation", "default", "default_factory", "validate_default", "repr", "frozen", "kw_only"),
    *("allow_inf_nan", "discriminator", "fail_fast"),
)


class Refined(Plan):
    """A plan with a description or bounds."""

    def __init__(self, plan: Plan, description: str, bounds: list[tuple[str, Any]]) -> None:
        self.expected = plan.expected
        self.field_names = plan.field_names
        self.description = description or plan.description
        self._plan = plan
        self._bounds: list[tuple[str, Any]] = []
        for name, limit in bounds:
            _check_bound(plan.bare, name, limit)
            if isinstance(plan.bare, Formatted) and type(limit) is float:
                limit = plan.bare.kind(str(limit))  # the float 0.1 is over a tenth
            self._bounds.append((name, limit))

    @property
    def bare(self) -> Plan:
        return self._plan.bare

    def read(self, value: Any, walk: Walk) -> Any:
        converted = self._plan.read(value, walk)
        self.check(converted)
        return converted

    def write(self, value: Any, walk: Walk) -> Any:
        written = self._plan.write(value, walk)
        self.check(value)
        return written

    def check(self, value: Any) -> None:
        """Refuse a value of the right type that is out of bounds."""
        for name, limit in self._bounds:
            holds, words, _ = _RULES[name]
            try:
                is_within = holds(value, limit)
            except TypeError:  # only one of two times has a zone
                zone = "have no" if value.tzinfo else "have a"
                raise mismatch(f"must {zone} time zone") from None
            if not is_within:
                raise mismatch(f"must {words} {limit}")

    def schema(self, definitions: Definitions) -> Schema:
        schema = self._plan.schema(definitions)
        if self.description:
            schema["description"] = self.description
        if definitions.is_private:
            for name, limit in self._bounds:
                is_plain = type(limit) in (int, float, str)
                written = limit if is_plain else self.bare.to_json(limit)
                schema.setdefault(_ALL_BOUNDS, []).append([name, written])
            return schema
        for name, limit in self._bounds:
            _, words, keyword = _RULES[name]
            if isinstance(self.bare, Formatted):  # no keyword bounds what a string stands for
                schema["$comment"] = f"{schema.get('$comment', '')} Must {words} {limit}.".lstrip()
                if isinstance(limit, time | datetime) and limit.tzinfo is None:
                    allow_naive(schema)  # the format would ask for the zone that `check` refuses
                continue
            if name.endswith("_length"):
                keyword += _LENGTHS[schema["type"]]
            if schema.get(keyword, limit) != limit:  # both hold
                schema.setdefault("allOf", []).append({keyword: schema[keyword]})
            schema[keyword] = limit
        return schema

    def key_schema(self) -> Schema | None:
        if isinstance(self.bare, String):
            return self.schema(Definitions(for_output=False))
        return None if self._bounds else self._plan.key_schema()


def refine(plan: Plan, marks: Iterable[Any]) -> Plan:
    """`plan` with what the marks of `Annotated` say. Marks for other tools are passed over."""
    description = ""
    found = []
    for mark in _flatten(marks):
        description = _description_in(mark) or description
        found.append(_bounds_in(mark))
    bounds = [(name, one[name]) for name in _RULES for one in found if name in one]  # pattern last
    if bounds and isinstance(plan, OneOf):
        members = [
            member if isinstance(member, Null) else Refined(member, "", bounds)
            for member in plan.members
        ]
        return Refined(OneOf(members), description, [])
    if bounds or description:
        return Refined(plan, description, bounds)
    return plan


def bounds_in_schema(schema: Schema, plan: Plan) -> list[tuple[str, Any]]:
    """The bounds that a schema has as keywords. `plan` is for that schema without them."""
    bounds = []
    for name, limit in schema.get(_ALL_BOUNDS, ()):
        is_formatted = isinstance(plan, Formatted) and type(limit) is str
        bounds.append((name, plan.from_json(limit) if is_formatted else limit))
    if isinstance(plan, Formatted):  # the keywords are about its text
        return bounds
    for name, (_, _, keyword) in _RULES.items():
        if name.endswith("_length"):
            keyword += _LENGTHS.get(str(schema.get("type")), "")
        if keyword in schema:
            bounds.append((name, schema[keyword]))
    return bounds


def is_constraint(mark: Any) -> bool:
    """Whether it is a `Bounds`, or a mark of a library that checks values."""
    is_theirs = any(name.startswith(_CONSTRAINT_LIBRARIES) for name in hints.class_names(mark))
    return isinstance(mark, Bounds) or (is_theirs and not is_model(type(mark)))


def _flatten(marks: Iterable[Any]) -> Iterator[Any]:
    for mark in marks:
        if hasattr(type(mark), "__is_annotated_types_grouped_metadata__"):
            yield from _flatten(mark)
            continue
        yield mark
        inner = getattr(mark, "metadata", None)  # where pydantic's `Field` keeps its bounds
        if isinstance(inner, list):
            yield from inner


def _description_in(mark: Any) -> str:
    texts = (mark, getattr(mark, "description", None), getattr(mark, "documentation", None))
    return next((" ".join(text.split()) for text in texts if isinstance(text, str)), "")


def _bounds_in(mark: Any) -> dict[str, Any]:
    """`Bounds`, pydantic and annotated-types all use the same names."""
    if unenforced := _unenforced(mark):
        raise TypeError(f"{unenforced} would not be enforced: check it in a model or a dataclass")
    found = {field.name: getattr(mark, field.name, None) for field in fields(Bounds)}
    if isinstance(found["pattern"], re.Pattern):
        raise TypeError("a pattern must be a str, as JSON Schema has no flags")
    return {name: limit for name, limit in found.items() if limit is not None}


def _unenforced(mark: Any) -> str | None:
    """The name of a rule in the mark that is none of our bounds."""
    kind = hints.class_names(mark)[0].rpartition(".")[2]
    if hasattr(mark, "__get_pydantic_core_schema__") or kind == "Timezone":
        return kind
    if not is_constraint(mark):
        return None
    for name in getattr(mark, "_attributes_set", dir(mark)):  # a `Field` says what it was given
        if name.startswith("_") or name in _RULES or name in _HARMLESS:
            continue
        value = getattr(mark, name, None)
        is_off = value is None or (value is False and name != "tz")  # that one asks for no zone
        if not is_off:
            return f"{kind}'s {name}"
    return None


def _check_bound(plan: Plan, name: str, limit: Any) -> None:
    kind = plan.kind if isinstance(plan, Formatted) else None
    is_decimal = kind is not None and kind.__name__ == "Decimal"
    if name == "pattern":
        fits = isinstance(plan, String) and type(limit) is str and bool(compile_pattern(limit))
    elif name.endswith("_length"):
        has_length = isinstance(plan, String | ListOf | DictOf) or kind is bytes
        fits = has_length and type(limit) is int and limit >= 0
    elif kind in (date, time, datetime, timedelta):
        fits = name != "multiple_of" and type(limit) is kind
    else:
        is_number = isinstance(plan, Integer | Number) or is_decimal
        fits = is_number and type(limit) in (int, float, kind) and math.isfinite(limit)
        fits = fits and (name != "multiple_of" or limit > 0)
    if not fits:
        raise TypeError(f"{name}={limit!r} cannot bound {plan.expected}")
