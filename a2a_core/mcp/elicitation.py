"""A task's question as elicitation, and the answer back.

A form is flat. So a record that an answer must hold gets a form of its own, and all the forms of a
question are open at once. Whatever else does not fit one becomes a text field that takes JSON.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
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
        draft: By key, the forms that were filled while others were not.
    """

    def __init__(self, task: Task, draft: JSON | None = None) -> None:
        self.task = task
        self.draft = draft or {}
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

    def requests(self, modes: Collection[str]) -> dict[str, JSON]:
        """By key, the open elicitations for a client with these modes, if it can be asked."""
        message = self.text(with_schema=False)
        if not self.is_secret and "form" in modes:
            requests = {key: form.request(message) for key, form in self._forms.items()}
            still_open = {key: one for key, one in requests.items() if key not in self.draft}
            return still_open or requests  # a crash may come between the last piece and the answer
        link = re.search(r"https?://[^\s\"<>]*[^\s\"<>.,;:!?)]", message)
        if self.is_secret and "url" in modes and link and not self.task.schema:
            return {self.key: _elicitation(mode="url", url=link[0], message=message)}
        return {}  # a secret must not pass through a form

    def read(self, responses: JSON) -> JSON | None:
        """By key, what a client's responses give this question. None if the user would not."""
        pieces = {}
        for key, response in responses.items():
            if key not in self._forms:
                continue
            action = response.get("action") if type(response) is dict else None
            if action not in ("accept", "decline", "cancel"):
                raise invalid("action", 'must be "accept", "decline" or "cancel"')
            if action != "accept":
                return None
            pieces[key] = object_in(response, "content")
        return pieces

    def answer(self, pieces: JSON) -> Send | None:
        """The answer that pieces make, if none is missing."""
        if self._forms.keys() - pieces.keys():
            return None
        if self.is_secret:
            return Send.answer(self.task, "done", by_person=True)
        value: Any = {}
        for key, form in self._forms.items():
            if form.within is None:  # that one is first
                value = form.value(pieces[key])
            else:
                value[form.within] = form.value(pieces[key])
        is_text = type(value) is str and self.task.schema is None
        return Send.answer(self.task, value if is_text else Part(data=value), by_person=True)

    @cached_property
    def _forms(self) -> dict[str, _Form]:
        if self.is_secret or not self.task.schema:
            return {self.key: _Form({"type": "string"})}
        return {
            self.key if form.within is None else f"{self.key}/{form.within}": form
            for form in _split(self.task.schema)
        }


def _elicitation(**params: object) -> JSON:
    return {"method": "elicitation/create", "params": params}


def _split(root: JSON) -> list[_Form]:
    """A form for a schema's own fields, and one for each record that it requires."""
    record = _resolved(root, root)
    fields = dict(record.get("properties") or {})
    definitions = {"$defs": root.get("$defs", {})}
    required = []
    inner_forms = []
    for name in record.get("required", ()):
        inner = _resolved(fields.get(name), root)
        if inner.get("properties") and inner.get("type") == "object":
            inner_forms.append(_Form(inner | definitions, within=name))
            del fields[name]
        else:
            required.append(name)
    if not inner_forms:
        return [_Form(root)]
    if not fields:
        return inner_forms
    return [_Form({"properties": fields, "required": required, **definitions}), *inner_forms]


class _Form:
    def __init__(self, wanted: JSON, within: str | None = None) -> None:
        self.within = within  # the field of the answer that it fills, unless that is the whole
        self._root = wanted
        record = _resolved(wanted, wanted)
        self._is_whole = not record.get("properties")
        if self._is_whole:
            record = {"properties": {_WHOLE: self._root}, "required": [_WHOLE]}
        self._as_json: set[str] = set()
        self._nullable: set[str] = set()
        fields = {name: self._field(name, one) for name, one in record["properties"].items()}
        self._needed = record.get("required", [])
        required = [name for name in self._needed if name not in self._nullable]
        self.schema: JSON = {"type": "object", "properties": fields, "required": required}

    def request(self, message: str) -> JSON:
        """Its elicitation, for a question with this message."""
        if self.within is not None:
            about = self._root.get("description")
            message += f"\n{self.within}: {about}" if about else f"\n{self.within}:"
        return _elicitation(mode="form", requestedSchema=self.schema, message=message)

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
        schema = _resolved(wanted, self._root)
        members = schema.get("anyOf", [])
        if {"type": "null"} in members:
            self._nullable.add(name)
            others = [member for member in members if member != {"type": "null"}]
            schema = {**schema, "anyOf": others}
            if len(others) == 1:
                del schema["anyOf"]
                schema = _resolved(others[0], self._root) | schema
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
            items = _resolved(schema.get("items"), self._root)
            choices = items.get("anyOf", [])
            if "enum" in items and _kind(items) == "string":
                flat["items"] = {"type": "string", "enum": items["enum"]}
            elif choices and all(choice.keys() == {"const", "title"} for choice in choices):
                flat["items"] = {"anyOf": choices}
            else:
                return None
        return flat


def _resolved(schema: Any, root: JSON) -> JSON:
    if type(schema) is not dict:
        return {}
    if "$ref" not in schema:
        return schema
    target = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    return {**target, **{key: value for key, value in schema.items() if key != "$ref"}}


def _kind(schema: JSON) -> str:
    if "enum" in schema:
        return "string" if all(type(value) is str for value in schema["enum"]) else ""
    kinds = {str(member.get("type")) for member in schema.get("anyOf", ())}
    if "string" in kinds and kinds <= {"string", "number", "integer"}:
        return "string"  # as for pydantic's Decimal, which a number would round
    return str(schema.get("type"))
