"""The plan for `Any`, which writes a value by the type that it has."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

from ..support.functions import is_record
from .containers import DictOf, ListOf, SetOf
from .hints import is_pydantic
from .models import dump
from .plans import Definitions, Plan, Schema, Walk, WrongType
from .scalars import Integer, Number, String, formatted


class Anything(Plan):
    """`Any`. What it reads stays JSON."""

    expected = "any value"

    def __init__(self) -> None:
        self._dict = DictOf(self, self)
        self._by_class: list[tuple[Any, Plan]] = [
            (str, String()),
            (int, Integer()),
            (float, Number()),
            (list | tuple, ListOf(self)),
            (Mapping, self._dict),
            (Set, SetOf(self)),
        ]

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) not in (dict, list):
            return value
        key = (id(self), id(value))
        if key not in walk.seen:  # each member of a union may come by here
            walk.seen[key] = (value, self._copy(value, walk), 0)
        return walk.seen[key][1]

    def _copy(self, value: Any, walk: Walk) -> Any:
        if type(value) is list:
            return [self.read(item, walk) for item in value]
        return {name: self.read(item, walk) for name, item in value.items()}

    def write(self, value: Any, walk: Walk) -> Any:
        if value is None or type(value) in (str, bool):
            return value
        if isinstance(value, Enum):
            return self.write(value.value, walk)
        for base, plan in self._by_class:
            if isinstance(value, base):
                return plan.write(value, walk)
        kind = type(value)
        if is_pydantic(kind):
            return dump(value, kind)
        if is_record(kind):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
            return self._dict.write(fields, walk)
        for base in kind.__mro__:
            if as_text := formatted(base):
                return as_text.write(value, walk)
        raise WrongType("a value that JSON can carry", value)

    def schema(self, definitions: Definitions) -> Schema:
        return {}

    def key_schema(self) -> Schema:
        return {}


ANYTHING = Anything()
