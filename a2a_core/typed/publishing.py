"""What is changed in a schema before anyone sees it, whether we or pydantic wrote it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from enum import Enum
from itertools import chain, repeat
from typing import Any

Schema = dict[str, Any]

INTEGER_KEY = {"pattern": "^(0|-?[1-9][0-9]{0,99})$"}
_NUMERIC_FORMATS = ("date", "time", "date-time", "duration", "decimal")
_NUMERIC_TEXT = r"[-+:.0-9TZEPYMDHS]+"
# RFC 3339 gives these formats less room than Python's values need. We invent no zone.
_LOOSER = {
    "time": "time, which may have no zone",
    "date-time": "date and time, which may have no zone",
    "duration": "duration, which may have a sign or a fraction",
}
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs")
_VALUES = ("default", "const", "enum", "examples")


def withhold(root: Schema, for_output: bool) -> None:
    """Remove the defaults that may be secret, and the formats that an output may not have."""
    for schema in _schemas_in(root):
        if "default" in schema and not _is_public(schema["default"], schema, root):
            del schema["default"]
        # `dataclass` makes up a docstring that shows the defaults, and pydantic may publish it.
        if re.fullmatch(r"\w+\(\w+: .* = .*\)", str(schema.get("description")), re.DOTALL):
            del schema["description"]
        if for_output:
            allow_naive(schema)


def allow_naive(schema: Schema) -> None:
    """If it is the schema of a time, say so in words instead of by a format."""
    if schema.get("format") in _LOOSER:
        words = f"An ISO 8601 {_LOOSER[schema.pop('format')]}."
        schema["$comment"] = f"{words} {schema.get('$comment', '')}".rstrip()


def member_titles(members: Collection[Any]) -> Schema:
    """The names of an enum's members if their values are integers, which say nothing alone."""
    if not all(isinstance(one, Enum) and type(one.value) is int for one in members):
        return {}
    return {"anyOf": [{"const": one.value, "title": one.name or "none"} for one in members]}


def _schemas_in(node: Any) -> Iterator[Schema]:
    if isinstance(node, list):
        for item in node:
            yield from _schemas_in(item)
    elif isinstance(node, dict):
        yield node
        for keyword, inner in node.items():
            if keyword in _SCHEMAS_BY_NAME:
                yield from _schemas_in(list(inner.values()))
            elif keyword not in _VALUES:
                yield from _schemas_in(inner)


def _is_public(value: Any, schema: Any, root: Schema) -> bool:
    """Whether each string in `value` is a choice, a field's name, a number or a time."""
    if not isinstance(value, str | list | dict):
        return True
    if not isinstance(schema, dict):
        schema = {}
    if value in schema.get("enum", [schema.get("const")]):
        return True
    members = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    if "$ref" in schema:
        members.append(root.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/")))
    if any(_is_public(value, member, root) for member in members):
        return True
    if isinstance(value, str):
        is_numeric = schema.get("format") in _NUMERIC_FORMATS or schema == INTEGER_KEY
        return is_numeric and re.fullmatch(_NUMERIC_TEXT, value) is not None
    if isinstance(value, list):
        places = chain(schema.get("prefixItems", ()), repeat(schema.get("items")))
        return all(map(_is_public, value, places, repeat(root)))
    fields = schema.get("properties", {})
    return all(
        (key in fields or _is_public(key, schema.get("propertyNames"), root))
        and _is_public(item, fields.get(key, schema.get("additionalProperties")), root)
        for key, item in value.items()
    )
