"""Plans for objects with named fields: dataclasses, `TypedDict`s, and a skill's arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ..errors import brief
from . import hints
from .plans import (
    Definitions,
    Fault,
    Mismatch,
    Plan,
    Schema,
    Walk,
    WrongType,
    add,
    add_inner,
    mismatch,
)
from .scalars import Choice

NO_DEFAULT: Any = object()


class Field(NamedTuple):
    """One field of a record. Its `default` is only for the schema, unless it is pydantic's."""

    name: str
    plan: Plan
    required: bool
    default: Any = NO_DEFAULT
    description: str = ""
    computed: bool = False  # the constructor does not take it, so no caller may set it


class RecordPlan(Plan):
    """A dict with known keys. Each may be spelled in snake_case or in camelCase."""

    expected = "an object"

    def __init__(self, fields: Sequence[Field], title: str = "", description: str = "") -> None:
        self.fields = fields
        self._title = title
        self._description = description
        self._exact = {field.name: field for field in fields}
        self._required = [field.name for field in fields if field.required]
        self._settable = [field.name for field in fields if not field.computed]
        self._pydantic = [field for field in fields if hints.is_pydantic_field(field.default)]
        others = {spelling: field for field in fields for spelling in spellings(field.name)}
        self.field_names: dict[str, Field] = others | self._exact

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) is not dict:
            raise WrongType(self.expected, value)
        try:
            return self._read_fields(value, walk)
        except Mismatch as error:
            error.tag = self._other_tag(value)
            raise

    def write(self, value: Any, walk: Walk) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise WrongType("a dict", value)
        written: dict[str, Any] = {}
        faults: list[Fault] = []
        for key, item in value.items():
            if key not in self._exact:
                add(faults, Fault((str(key),), "is unknown", self._settable))
                continue
            field = self._exact[key]
            try:
                written[field.name] = field.plan.write(item, walk)
            except Mismatch as inner:
                add_inner(faults, field.name, inner)
        self._finish(value, faults)
        return written

    def schema(self, definitions: Definitions) -> Schema:
        fields = [field for field in self.fields if definitions.for_output or not field.computed]
        schema: Schema = {"type": "object"}
        if self._title:
            schema["title"] = self._title
        if self._description:
            schema["description"] = self._description
        schema["properties"] = {field.name: _field_schema(field, definitions) for field in fields}
        if self._required:
            schema["required"] = list(self._required)
        schema["additionalProperties"] = False
        return schema

    def _read_fields(self, value: dict[str, Any], walk: Walk) -> dict[str, Any]:
        found: dict[str, Any] = {}
        faults: list[Fault] = []
        for key, item in value.items():
            field = self._exact.get(key)
            if field is None:
                walk.coercions += 1
                field = self.field_names.get(key)
            if field is None:
                if not walk.is_result:
                    add(faults, Fault((key,), "is unknown", self._settable))
                continue
            name = field.name
            if name in found:
                add(faults, Fault((key,), "is given twice, in two spellings"))
            try:
                found[name] = field.plan.read(item, walk)
            except Mismatch as inner:
                found[name] = None  # it is wrong, but not missing
                add_inner(faults, key, inner)
        self._finish(found, faults)
        for field in self._pydantic:  # left to Python, the value would be the `Field` itself
            if field.name not in found:
                found[field.name] = field.default.get_default(call_default_factory=True)
        return found

    def _finish(self, given: Mapping[str, Any], faults: list[Fault]) -> None:
        for name in self._required:
            if name not in given:
                add(faults, Fault((name,), "is required"))
        if faults:
            raise Mismatch(faults)

    def _other_tag(self, value: dict[str, Any]) -> tuple[str, str] | None:
        """The field with one allowed value, if that says that another record was meant."""
        for field in self.fields:
            plan = field.plan.bare
            is_tag = isinstance(plan, Choice) and len(plan.values) == 1
            if is_tag and field.name in value:
                try:
                    plan.read(value[field.name], Walk())
                except Mismatch:
                    return field.name, plan.expected
        return None


class Dataclass(RecordPlan):
    """A dataclass. A `ValueError` from its `__post_init__` is a fault of the value."""

    def __init__(self, kind: type, fields: Sequence[Field], description: str) -> None:
        super().__init__(fields, kind.__name__, description)
        self._kind = kind
        self._computed = [field.name for field in fields if field.computed]

    def read(self, value: Any, walk: Walk) -> Any:
        found = super().read(value, walk)
        computed = {name: found.pop(name) for name in self._computed if name in found}
        try:
            instance = self._kind(**found)
        except ValueError as error:
            raise mismatch(f"is not valid: {brief(error)}") from None
        if walk.is_result:
            for name, item in computed.items():
                object.__setattr__(instance, name, item)  # it may be frozen
        return instance

    def write(self, value: Any, walk: Walk) -> dict[str, Any]:
        """Of a subclass, only the fields of this class are written: the others may be private."""
        if not isinstance(value, self._kind):
            raise WrongType(f"a {self._kind.__name__}", value)
        if type(value) is not self._kind:
            walk.coercions += 1
        return super().write({name: getattr(value, name) for name in self._exact}, walk)

    def schema(self, definitions: Definitions) -> Schema:
        schema = super().schema(definitions)
        if definitions.for_output and self.fields:
            schema["required"] = list(self._exact)
        return schema


@lru_cache(4096)
def spellings(name: str) -> set[str]:
    """A name, with its snake_case and camelCase forms."""
    camel_case = re.sub(r"(?<=[^_])_([^_])", lambda match: match[1].upper(), name)
    snake_case = re.sub(r"(?<=[a-z0-9])[A-Z]+", lambda match: f"_{match[0].lower()}", name)
    return {name, camel_case, snake_case}


def _field_schema(field: Field, definitions: Definitions) -> Schema:
    schema = field.plan.schema(definitions)
    if description := field.plan.description or field.description:  # `Annotated` is nearer
        schema["description"] = description
    default = field.default.default if hints.is_pydantic_field(field.default) else field.default
    if default is not NO_DEFAULT and not definitions.for_output:
        with suppress(Mismatch):  # a sentinel, which no caller can send
            schema["default"] = field.plan.to_json(default)
    return schema
