"""The plan for a pydantic model or dataclass, which pydantic itself reads, checks and writes.

We never import pydantic: a program that has such a class has loaded it.
"""

from __future__ import annotations

import re
import sys
from enum import Flag
from functools import cache, cached_property, lru_cache
from typing import Any, get_origin

from ..errors import brief
from ..support import jsontext
from ..support.functions import is_model
from . import hints
from .plans import MAX_FAULTS, Definitions, Fault, Mismatch, Plan, Schema, Walk, WrongType, mismatch
from .publishing import member_titles

_ENCODED = ("password", "binary", "base64", "base64url")  # formats of another length than the value
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "none"}
_NUMBER_BOUNDS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
}
_BOUNDS = {
    "string": {"minLength": "min_length", "maxLength": "max_length", "pattern": "pattern"},
    "integer": _NUMBER_BOUNDS,
    "number": _NUMBER_BOUNDS,
    "array": {"minItems": "min_length", "maxItems": "max_length"},
    "object": {"minProperties": "min_length", "maxProperties": "max_length"},
}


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
            if is_model(self._kind):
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
            if is_model(self._kind):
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
        if is_model(type(value)):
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


@cache
def schema_generator() -> type:
    """Pydantic's `GenerateJsonSchema`, without the claims that valid values break."""
    base: Any = sys.modules["pydantic.json_schema"].GenerateJsonSchema

    class Generator(base):  # type: ignore[misc]
        def ser_schema(self, schema: Schema) -> Any:
            module = getattr(schema.get("function"), "__module__", None) or "pydantic"
            if "return_schema" not in schema and module.partition(".")[0] != "pydantic":
                return {}  # a program's serializer with no return annotation may give anything
            return super().ser_schema(schema)

        def decimal_schema(self, schema: Schema) -> Any:
            if self.mode == "serialization":
                return {"type": "string"}  # the pattern of some releases refuses 1E+3
            generated = super().decimal_schema(schema)
            generated.get("anyOf", [generated])[-1]["format"] = "decimal"  # so it is no free text
            return generated

        def enum_schema(self, schema: Schema) -> Any:
            if issubclass(schema["cls"], Flag):  # pydantic would list none of its combinations
                return {"type": "integer"}
            return super().enum_schema(schema) | member_titles(schema["members"])

        def generate_inner(self, schema: Schema) -> Any:
            generated = super().generate_inner(schema)
            if self.mode == "serialization":
                for keyword in self._untrue(schema, generated):
                    generated.pop(keyword, None)
            return generated

        def _untrue(self, schema: Schema, generated: Schema) -> list[str]:
            if generated.get("format") in _ENCODED:
                return ["minLength", "maxLength"]
            if getattr(schema.get("pattern"), "flags", 0) & ~re.UNICODE:
                return ["pattern"]  # JSON Schema has no flags
            keys = generated.get("propertyNames", {})
            if "$ref" in keys:
                keys = self.get_schema_from_definitions(keys["$ref"])
            if any(type(key) is not str for key in keys.get("enum", [keys.get("const", "")])):
                return ["propertyNames"]  # a key is a string, even if it stands for a number
            return []

    return Generator


def validator_for(root: Schema) -> Any:
    """A validator of pydantic-core for a JSON Schema that pydantic wrote.

    A model is checked when it is made, and may be changed afterwards. To validate its output with
    the model itself would not do: validators would run twice, and aliases, excluded fields and
    serializers make the output differ from the input.
    """
    definitions = [
        _reword(schema) | {"ref": f"#/$defs/{name}"}
        for name, schema in root.get("$defs", {}).items()
    ]
    return _compile({"type": "definitions", "schema": _reword(root), "definitions": definitions})


def _compile(schema: Schema) -> Any:
    return sys.modules["pydantic_core"].SchemaValidator(schema, {"strict": True})


def _reword(schema: Any) -> Schema:
    if not isinstance(schema, dict):
        return {"type": "any"}
    if "$ref" in schema:
        return {"type": "definition-ref", "schema_ref": schema["$ref"]}
    if members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return {"type": "union", "choices": list(map(_reword, members)), "mode": "left_to_right"}
    if "enum" in schema or "const" in schema:
        return {"type": "literal", "expected": schema.get("enum") or [schema["const"]]}
    kind = str(schema.get("type"))
    bounds = {name: schema[key] for key, name in _BOUNDS.get(kind, {}).items() if key in schema}
    if "pattern" in bounds:
        bounds["regex_engine"] = _engine_for(bounds["pattern"])
    if "prefixItems" in schema:
        places = list(map(_reword, schema["prefixItems"]))
        return {"type": "tuple", "items_schema": places, "strict": False}  # it is given a list
    if kind == "array":
        return {"type": "list", "items_schema": _reword(schema.get("items")), **bounds}
    if "properties" in schema:
        return _record(schema)
    if kind == "object":
        return _dict(schema) | bounds
    return {"type": _SCALARS.get(kind, "any"), **bounds}


def _record(schema: Schema) -> Schema:
    required = schema.get("required", ())
    fields = {
        name: {"type": "typed-dict-field", "schema": _reword(inner), "required": name in required}
        for name, inner in schema["properties"].items()
    }
    record = {"type": "typed-dict", "fields": fields, "config": {"strict": True}}
    others = schema.get("additionalProperties")
    if others is False:
        return record | {"extra_behavior": "forbid"}
    return record | {"extra_behavior": "allow", "extras_schema": _reword(others)}


def _dict(schema: Schema) -> Schema:
    keys = {"type": "string", **schema.get("propertyNames", {})}
    values = [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]
    return {"type": "dict", "keys_schema": _reword(keys), "values_schema": _reword(values[0])}


def _engine_for(pattern: str) -> str:
    """Pydantic's default, unless the pattern shows that its model chose Python's."""
    try:
        _compile({"type": "str", "pattern": pattern})
    except sys.modules["pydantic_core"].SchemaError:
        return "python-re"
    return "rust-regex"
