"""A skill's arguments in words, for language models, which read descriptions and no schemas."""

from __future__ import annotations

from collections.abc import Sequence

from ..support.jsontext import readable
from .files import FileParameter
from .plans import Schema

_FORMATS = {
    "date": "date as YYYY-MM-DD",
    "time": "time as hh:mm:ss",
    "date-time": "ISO 8601 date and time",
    "duration": "ISO 8601 duration such as P2DT1H30M",
    "uuid": "UUID",
    "decimal": "decimal as a string",
    "base64": "base64 string",
}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "over {}",
    "exclusiveMaximum": "under {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "$comment": "{}",
}


def describe(schema: Schema, text_name: str | None, files: Sequence[FileParameter]) -> str:
    """A list of the arguments. `text_name` is the one that plain text fills."""
    properties = schema["properties"]
    required = schema.get("required", ())
    sketch = _Sketch(schema.get("$defs", {}))
    lines = []
    if list(properties) == [text_name]:
        lines.append("Its argument is the message's plain text:")
    elif properties:
        lines.append("Its arguments go in a JSON object, as data or as the whole text:")
    for name, inner in properties.items():
        notes = [sketch.of(inner)]
        if "default" in inner:
            notes.append(f"default {readable(inner['default'])}")
        else:
            notes.append("required" if name in required else "optional")
        lines.append(_line(name, notes, inner.get("description", "")))
    if files:
        lines.append("Its files go in the message's file parts:")
    for file in files:
        notes = ["files" if file.is_list else "one file"]
        if file.required:
            notes.append("required")
        lines.append(_line(file.name, notes, file.description))
    return "\n".join(lines)


def describe_value(schema: Schema) -> str:
    """One value of a type."""
    return _Sketch(schema.get("$defs", {})).of(schema)


def _line(name: str, notes: list[str], description: str) -> str:
    line = f"- {name} ({', '.join(notes)})"
    return f"{line}: {description}" if description else line


class _Sketch:
    """Short forms of schemas, pydantic's included. Each definition is spelled out once."""

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._unseen = dict(definitions)

    def of(self, schema: Schema | bool) -> str:
        if isinstance(schema, bool):
            return "any"
        if "prefixItems" in schema:
            return f"[{', '.join(map(self.of, schema['prefixItems']))}]"
        bounds = [words.format(schema[key]) for key, words in _BOUNDS.items() if key in schema]
        if "pattern" in schema and "format" not in schema:
            bounds.append(f"matching {schema['pattern']}")
        return " ".join([self._kind(schema), *(f"[{bound}]" for bound in bounds)])

    def _kind(self, schema: Schema) -> str:
        if "$ref" in schema:
            return self._definition(schema["$ref"].rpartition("/")[2])
        if members := schema.get("anyOf") or schema.get("oneOf"):
            return " or ".join(map(self.of, members))
        if "allOf" in schema and "type" not in schema:  # as pydantic 2.8 wraps a `$ref`
            return self.of(schema["allOf"][0])
        if "enum" in schema or "const" in schema:
            return " or ".join(map(readable, schema.get("enum") or [schema["const"]]))
        if "properties" in schema:
            return self._object(schema)
        if schema.get("type") == "array":
            return f"list of ({self.of(schema.get('items', True))})"
        if schema.get("type") == "object":
            return f"object of ({self.of(schema.get('additionalProperties', True))})"
        form = schema.get("format") or schema.get("contentEncoding", "")
        return str(_FORMATS.get(form, form) or schema.get("type", "any"))

    def _definition(self, key: str) -> str:
        name = key.rpartition(".")[2]
        if key not in self._unseen:
            return name
        return f"{name} = {self.of(self._unseen.pop(key))}"

    def _object(self, schema: Schema) -> str:
        required = schema.get("required", ())
        fields = [
            f"{name}{'' if name in required else '?'}: {self.of(inner)}"
            for name, inner in schema["properties"].items()
        ]
        return f"{{{', '.join(fields)}}}"
