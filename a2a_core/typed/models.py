"""The plan for a pydantic model or dataclass, which pydantic itself reads, checks and writes.

We never import pydantic: a program that has such a class has loaded it.
"""

from __future__ import annotations

import sys
from functools import cached_property, lru_cache
from typing import Any, get_origin

from ..errors import brief
from ..support import jsontext
from . import hints
from .plans import MAX_FAULTS, Definitions, Fault, Mismatch, Plan, Schema, Walk, WrongType, mismatch
from .rechecking import schema_generator, validator_for


class PydanticPlan(Plan):
    """A pydantic model or dataclass."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self._kind = get_origin(annotation) or annotation
        self.expected = f"a {self._kind.__name__}"
        fields = hints.pydantic_fields(self._kind)
        self.field_names = {*fields, *(field.alias for field in fields.values() if field.alias)}

    def read(self, value: Any, walk: Walk) -> Any:
        text = jsontext.dumps(value)  # from JSON text, a strict model too takes a string for a date
        try:
            if hints.is_model(self._kind):
                return self._kind.model_validate_json(text)
            return _adapter(self._annotation).validate_json(text)
        except ValueError as error:
            raise _as_mismatch(error, value) from None

    def write(self, value: Any, walk: Walk) -> Any:
        """Of a subclass, only the fields of this class are written: the others may be private."""
        if not isinstance(value, self._kind):
            raise WrongType(self.expected, value)
        if type(value) is self._kind:
            written = dump(value, self._annotation)
        else:
            walk.coercions += 1
            added = _written_fields(type(value)) - _written_fields(self._kind)
            written = dump(value, type(value), exclude=added)
        try:
            self._output_validator.validate_python(written)
        except ValueError as error:
            raise _as_mismatch(error, written) from None
        return written

    def schema(self, definitions: Definitions) -> Schema:
        prefix = definitions.name(self, self._kind.__name__)  # two models' `$defs` may share names
        options = {
            "mode": "serialization" if definitions.for_output else "validation",
            "ref_template": f"#/$defs/{prefix}.{{model}}",
            "schema_generator": schema_generator(),
        }
        try:
            if hints.is_model(self._kind):
                schema: Schema = self._kind.model_json_schema(**options)
            else:
                schema = _adapter(self._annotation).json_schema(**options)
        except (AttributeError, NameError, RuntimeError) as error:
            raise TypeError(f"pydantic has no schema for {self._kind.__name__}: {error}") from None
        for name, inner in schema.pop("$defs", {}).items():
            definitions.schemas[f"{prefix}.{name}"] = inner
        return schema

    @cached_property
    def _output_validator(self) -> Any:
        return validator_for(self.document(for_output=True))


def dump(value: Any, annotation: Any, exclude: set[str] | None = None) -> Any:
    """A model or pydantic dataclass as JSON. Raises `Mismatch`."""
    options = {"mode": "json", "by_alias": True, "exclude": exclude, "warnings": "error"}
    try:
        if hints.is_model(type(value)):
            return jsontext.copy(value.model_dump(**options))
        return jsontext.copy(_adapter(annotation).dump_python(value, **options))
    except ValueError as error:
        raise mismatch(f"is not valid: {error}") from None


@lru_cache(256)
def _adapter(annotation: Any) -> Any:
    """A dataclass has none of a model's methods."""
    return sys.modules["pydantic"].TypeAdapter(annotation)


def _written_fields(kind: Any) -> set[str]:
    fields = getattr(kind, "__dataclass_fields__", None) or hints.pydantic_fields(kind)
    return {*fields, *kind.__pydantic_decorators__.computed_fields}


def _as_mismatch(error: ValueError, value: Any) -> Mismatch:
    if not hasattr(error, "errors"):
        return mismatch(f"is not valid: {brief(error)}")
    return Mismatch([_fault(detail, value) for detail in error.errors()[: MAX_FAULTS + 1]])


def _fault(detail: dict[str, Any], value: Any) -> Fault:
    """Pydantic's path also names the members of unions, which are no places in the value."""
    path = []
    for step in detail["loc"]:
        is_key = type(value) is dict and step in value
        is_index = type(value) is list and type(step) is int and step < len(value)
        if is_key or is_index:
            path.append(step)
            value = value[step]
    if detail["type"] == "missing":
        return Fault((*path, *detail["loc"][-1:]), "is required")
    return Fault(tuple(path), f"is not valid: {brief(detail['msg'])}")
