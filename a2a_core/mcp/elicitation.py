"""A task's question as elicitation, and the answer back.

A form is flat. Whatever does not fit one becomes a text field that takes JSON.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from .. import Part, Send, Task
from ..errors import ParseError, invalid
from ..support.jsontext import loads, readable
from .envelopes import JSON, object_in

_WHOLE = "answer"  # the one field of a form for a value that has no fields
_KEYWORDS = {
    "string": ("minLength", "maxLength", "enum", "enumNames", "oneOf"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
}
_FORMATS = ("email", "uri", "date", "date-time")


class OpenQuestion:
    """The question of a waiting task.

    Attributes:
        number: How many questions the task has put, with this one.
        key: What names it, and no other question of the task.
        is_for_models: False if it needs a person, or asks for a secret.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.number = sum(message.role == "agent" for message in task.history)
        name = task.status.wait.name if task.status.wait else "question"
        self.key = name if self.number == 1 else f"{name}#{self.number}"
        self.is_secret = task.state == "auth-required"
        self.is_for_models = not (task.needs_person or (self.is_secret and task.schema))

    def text(self, with_schema: bool) -> str:
        """All that it says. A form shows the schema itself."""
        lines = []
        for part in self.task.status.message.parts if self.task.status.message else ():
            marks = part.metadata or {}
            if part.is_thought or ("schema_in_words" in marks and not with_schema):
                continue
            if part.kind != "data":
                lines.append(part.text or part.url or "")
            elif not (marks and self.task.schema):  # the schema and the faults are in words too
                lines.append(readable(part.data))
        return "\n".join(filter(None, lines))

    def request(self, modes: Collection[str]) -> JSON | None:
        """The elicitation for a client that has these modes, or None if it cannot be asked."""
        message = self.text(with_schema=False)
        params: JSON
        if not self.is_secret and "form" in modes:
            params = {"mode": "form", "requestedSchema": _Form(self.task.schema).schema}
        elif self.is_secret and "url" in modes and not self.task.schema:
            link = re.search(r"https?://[^\s\"<>]*[^\s\"<>.,;:!?)]", message)
            if not link:
                return None
            params = {"mode": "url", "url": link[0]}
        else:  # a secret must not pass through a form
            return None
        return {"method": "elicitation/create", "params": {**params, "message": message}}

    def read(self, response: Any) -> Send | None:
        """The answer in a client's response, or None if the user would not give one."""
        action = response.get("action") if type(response) is dict else None
        if action not in ("accept", "decline", "cancel"):
            raise invalid("action", 'must be "accept", "decline" or "cancel"')
        if action != "accept":
            return None
        value = "done"
        if not self.is_secret:
            value = _Form(self.task.schema).value(object_in(response, "content"))
        is_text = type(value) is str and self.task.schema is None
        return Send.answer(self.task, value if is_text else Part(data=value), by_person=True)


class _Form:
    def __init__(self, wanted: JSON | None) -> None:
        self._root = wanted or {"type": "string"}
        record = self._resolved(self._root)
        self._is_whole = not record.get("properties")
        if self._is_whole:
            record = {"properties": {_WHOLE: self._root}, "required": [_WHOLE]}
        self._as_json: set[str] = set()
        self._nullable: set[str] = set()
        fields = {name: self._field(name, one) for name, one in record["properties"].items()}
        self._needed = record.get("required", [])
        required = [name for name in self._needed if name not in self._nullable]
        self.schema: JSON = {"type": "object", "properties": fields, "required": required}

    def value(self, content: JSON) -> Any:
        """What a filled form means. The skill checks it, and asks again if it does not fit."""
        values = dict.fromkeys(name for name in self._needed if name in self._nullable)
        for name, value in content.items():
            field = self.schema["properties"].get(name, {})
            if value == "" and (name in self._as_json or field.keys() & {"enum", "format"}):
                continue  # it was left blank
            if name in self._as_json and type(value) is str:
                with suppress(ParseError):
                    value = loads(value)
            values[name] = value
        if self._is_whole and len(values) == 1:
            return next(iter(values.values()))
        return values

    def _field(self, name: str, wanted: Any) -> JSON:
        schema = self._resolved(wanted)
        members = schema.get("anyOf", [])
        if {"type": "null"} in members:
            self._nullable.add(name)
            others = [member for member in members if member != {"type": "null"}]
            schema = {**schema, "anyOf": others}
            if len(others) == 1:
                del schema["anyOf"]
                schema = self._resolved(others[0]) | schema
            members = schema.get("anyOf", [])
        field: JSON = {key: schema[key] for key in ("title", "description") if key in schema}
        default = schema.get("default")
        if flat := self._flat(schema):
            return field | flat | ({} if default is None else {"default": default})
        self._as_json.add(name)
        if "enum" in schema:
            field["enum"] = list(map(readable, schema["enum"]))
            if members and all("title" in member for member in members):
                field["enumNames"] = [member["title"] for member in members]
        else:
            shape = {key: value for key, value in schema.items() if key not in field}
            if "$ref" in readable(shape):
                shape["$defs"] = self._root.get("$defs", {})
            hint = f"As JSON, by this schema: {readable(shape)}"
            field["description"] = f"{field.get('description', '')} {hint}".strip()
        return (
            field | {"type": "string"} | ({} if default is None else {"default": readable(default)})
        )

    def _flat(self, schema: JSON) -> JSON | None:
        kind = _kind(schema)
        if kind not in _KEYWORDS or ("enum" in schema and kind != "string"):
            return None
        flat = {"type": kind} | {key: schema[key] for key in _KEYWORDS[kind] if key in schema}
        if schema.get("format") in _FORMATS:
            flat["format"] = schema["format"]
        if kind == "array":  # only as a choice of several
            items = self._resolved(schema.get("items"))
            choices = items.get("anyOf", [])
            if "enum" in items and _kind(items) == "string":
                flat["items"] = {"type": "string", "enum": items["enum"]}
            elif choices and all(choice.keys() == {"const", "title"} for choice in choices):
                flat["items"] = {"anyOf": choices}
            else:
                return None
        return flat

    def _resolved(self, schema: Any) -> JSON:
        if type(schema) is not dict:
            return {}
        if "$ref" not in schema:
            return schema
        target = self._root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
        return {**target, **{key: value for key, value in schema.items() if key != "$ref"}}


def _kind(schema: JSON) -> str:
    if "enum" in schema:
        return "string" if all(type(value) is str for value in schema["enum"]) else ""
    kinds = {str(member.get("type")) for member in schema.get("anyOf", ())}
    if "string" in kinds and kinds <= {"string", "number", "integer"}:
        return "string"  # as for pydantic's Decimal, which a number would round
    return str(schema.get("type"))
