"""Arguments as language models send them, put right where they have only one meaning.

It goes by the schema, so it serves pydantic's models too. Only arguments that did not fit get here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any

from ..errors import ParseError
from ..model.limits import Limits
from ..support import jsontext
from .plans import Schema, mismatch
from .records import spellings

_PLACEHOLDERS = (None, "", "null")
_FREE_FORMATS = (None, "password", "binary", "base64", "base64url", "path", "regex")


def as_meant(given: Any, schema: Schema, root: Schema, limits: Limits) -> Any:
    """`given` without placeholders for what has a default, and with quoted JSON read."""
    reader = _Reader(root, limits)
    try:
        return reader.read(given, reader.members([schema]))
    except RecursionError:
        raise mismatch("is nested too deep") from None


class _Reader:
    """A value's `members` are the schemas that it may be meant for: one, or those of a union."""

    def __init__(self, root: Schema, limits: Limits) -> None:
        self._definitions = root.get("$defs", {})
        self._limits = limits
        self._values = count(1)  # quotes have hidden some from the request's own count

    def members(self, schemas: Iterable[Any]) -> list[Schema]:
        found: dict[int, Schema] = {}
        pending = [schema if isinstance(schema, dict) else {} for schema in schemas]
        while pending:
            schema = pending.pop()
            if "$ref" in schema:
                pending.append(self._definitions.get(schema["$ref"].rpartition("/")[2], {}))
            elif union := schema.get("anyOf") or schema.get("oneOf"):
                pending += union
            else:
                found[id(schema)] = schema
        return list(found.values())

    def read(self, value: Any, members: list[Schema]) -> Any:
        if next(self._values) > self._limits.values:
            raise mismatch(f"have more than {self._limits.values} values (Limits.values)")
        if type(value) is str and not _holds(members, value):
            value = self._unquoted(value, members)
        if type(value) is list and (arrays := _of_type(members, "array")):
            return [self.read(item, self._item(arrays, at)) for at, item in enumerate(value)]
        if type(value) is dict and (objects := _of_type(members, "object")):
            return self._read_fields(value, objects)
        return value

    def _unquoted(self, text: str, members: list[Schema]) -> Any:
        if text == "null" and _holds(members, None):
            return None
        kind = {"[": "array", "{": "object"}.get(text.lstrip()[:1])
        if kind and _of_type(members, kind):
            with suppress(ParseError):
                return jsontext.loads(text, self._limits.depth, self._limits.values)
        return text

    def _item(self, arrays: list[Schema], index: int) -> list[Schema]:
        places = (array.get("prefixItems", [])[index:] or [array.get("items")] for array in arrays)
        return self.members(place[0] for place in places)

    def _read_fields(self, value: dict[str, Any], objects: list[Schema]) -> dict[str, Any]:
        meant = {}
        for key, item in value.items():
            names = spellings(key) if len(key) < 100 else {key}
            fields = [
                (schema, name in one.get("required", ()))
                for one in objects
                for name, schema in one.get("properties", {}).items()
                if name in names
            ]
            others = (one.get("additionalProperties") for one in objects)
            members = self.members([schema for schema, _ in fields] or others)
            item = self.read(item, members)
            has_default = fields and not any(is_required for _, is_required in fields)
            if not (has_default and item in _PLACEHOLDERS and not _holds(members, item)):
                meant[key] = item
        return meant


def _of_type(members: list[Schema], kind: str) -> list[Schema]:
    """If one member takes anything, there are none: a value is meant as it is."""
    if any(not schema.keys() & {"type", "enum", "const"} for schema in members):
        return []
    return [schema for schema in members if schema.get("type") == kind]


def _holds(members: list[Schema], value: str | None) -> bool:
    return any(_allows(schema, value) for schema in members)


def _allows(schema: Schema, value: str | None) -> bool:
    if "enum" in schema or "const" in schema:
        return value in schema.get("enum", [schema.get("const")])
    if value is None or schema.get("type") != "string":
        return schema.get("type") is None or (value is None and schema["type"] == "null")
    if not schema.get("minLength", 0) <= len(value) <= schema.get("maxLength", len(value)):
        return False
    if value not in _PLACEHOLDERS:  # what else is wrong with it is for the type to say
        return True
    with suppress(re.error):  # in pydantic's own dialect
        if not re.search(schema.get("pattern", ""), value):
            return False
    return schema.get("format") in _FREE_FORMATS
