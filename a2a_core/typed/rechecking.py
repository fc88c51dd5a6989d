"""Keeps a pydantic model's output and its published schema in agreement, from both sides.

Pydantic's schemas make a few claims that valid values break. `schema_generator` leaves those out.

A model is checked when it is made, and may be changed afterwards. To validate its output with the
model itself would not do: validators would run twice, and aliases, excluded fields and serializers
make the output differ from the input. So `validator_for` rewords the JSON Schema as a schema of
pydantic-core, which has none of the program's code in it.
"""

from __future__ import annotations

import re
import sys
from enum import Flag
from functools import cache
from typing import Any

from .plans import Schema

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
            return super().enum_schema(schema)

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
    """A validator of pydantic-core for a JSON Schema that pydantic wrote."""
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
