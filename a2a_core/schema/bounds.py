"""What `Annotated` adds to a type: a description, and bounds."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import date, datetime, time
from typing import Any

from .containers import DictOf, ListOf
from .faults import mismatch
from .formats import Formatted
from .plans import Definitions, Plan, Schema, Walk
from .scalars import Integer, Null, Number, String
from .unions import OneOf


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """Limits on a value, as in `Annotated[int, Bounds(ge=1, le=9)]`.

    Args:
        gt: A number, date or time must be greater than this.
        ge: It must be at least this.
        lt: It must be less than this.
        le: It must be at most this.
        multiple_of: A number must be a multiple of this.
        min_length: The least length of a string, bytes, list, set or dict.
        max_length: The greatest length.
        pattern: A regular expression that must be found in a string.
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
    # In Python, but not in JSON Schema, `$` also matches before a last line feed.
    return re.search(re.sub(r"(?<!\\)\$$", r"\\Z", pattern), value) is not None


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
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
# To ignore these marks of pydantic and annotated-types would let in what they are meant to refuse.
_UNENFORCED = (
    *("func", "__get_pydantic_core_schema__", "alias", "tz", "strict"),
    *("max_digits", "decimal_places", "strip_whitespace", "to_lower", "to_upper"),
)


class Refined(Plan):
    """A plan with a description or bounds."""

    def __init__(self, plan: Plan, description: str, bounds: dict[str, Any]) -> None:
        self.expected = plan.expected
        self.field_names = plan.field_names
        self.description = description or plan.description
        self._plan = plan
        self._bounds = dict(bounds)
        for name, limit in bounds.items():
            _check_bound(plan.bare, name, limit)
            if isinstance(plan.bare, Formatted) and type(limit) is float:
                self._bounds[name] = plan.bare.kind(str(limit))  # the float 0.1 is over a tenth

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
        for name, limit in self._bounds.items():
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
        for name, limit in self._bounds.items():
            _, words, keyword = _RULES[name]
            if isinstance(self.bare, Formatted):  # no keyword bounds what a string stands for
                schema["$comment"] = f"{schema.get('$comment', '')} Must {words} {limit}.".lstrip()
            elif name.endswith("_length"):
                schema[keyword + _LENGTHS[schema["type"]]] = limit
            else:
                schema[keyword] = limit
        return schema

    def key_schema(self) -> Schema | None:
        if isinstance(self.bare, String):
            return self.schema(Definitions(for_output=False))
        return None if self._bounds else self._plan.key_schema()


def refine(plan: Plan, marks: Iterable[Any]) -> Plan:
    """`plan` with what the marks of `Annotated` say. Marks for other tools are passed over."""
    description = ""
    bounds: dict[str, Any] = {}
    for mark in _flatten(marks):
        description = _description_in(mark) or description
        bounds |= _bounds_in(mark)
    bounds = {name: bounds[name] for name in _RULES if name in bounds}  # a pattern comes last
    if bounds and isinstance(plan, OneOf):
        members = [
            member if isinstance(member, Null) else Refined(member, "", bounds)
            for member in plan.members
        ]
        return Refined(OneOf(members), description, {})
    if bounds or description:
        return Refined(plan, description, bounds)
    return plan


def _flatten(marks: Iterable[Any]) -> Iterator[Any]:
    for mark in marks:
        yield mark
        inner = getattr(mark, "metadata", None)  # where pydantic's `Field` keeps its bounds
        if isinstance(inner, list):
            yield from inner


def _description_in(mark: Any) -> str:
    texts = (mark, getattr(mark, "description", None), getattr(mark, "documentation", None))
    return next((" ".join(text.split()) for text in texts if isinstance(text, str)), "")


def _bounds_in(mark: Any) -> dict[str, Any]:
    """`Bounds`, pydantic and annotated-types all use the same names."""
    if any(getattr(mark, name, None) for name in _UNENFORCED):
        raise TypeError(f"{mark!r} works only inside a pydantic model")
    found = {field.name: getattr(mark, field.name, None) for field in fields(Bounds)}
    if isinstance(found["pattern"], re.Pattern):
        raise TypeError("a pattern must be a str, as JSON Schema has no flags")
    return {name: limit for name, limit in found.items() if limit is not None}


def _check_bound(plan: Plan, name: str, limit: Any) -> None:
    kind = plan.kind if isinstance(plan, Formatted) else None
    is_decimal = kind is not None and kind.__name__ == "Decimal"
    if name == "pattern":
        fits = isinstance(plan, String) and _is_pattern(limit)
    elif name.endswith("_length"):
        has_length = isinstance(plan, String | ListOf | DictOf) or kind is bytes
        fits = has_length and type(limit) is int and limit >= 0
    elif kind in (date, time, datetime):
        fits = name != "multiple_of" and type(limit) is kind
    else:
        is_number = isinstance(plan, Integer | Number) or is_decimal
        fits = is_number and type(limit) in (int, float, kind) and math.isfinite(limit)
        fits = fits and (name != "multiple_of" or limit > 0)
    if not fits:
        raise TypeError(f"{name}={limit!r} cannot bound {plan.expected}")


def _is_pattern(pattern: Any) -> bool:
    try:
        re.compile(pattern)
    except (re.error, TypeError):
        return False
    return True
