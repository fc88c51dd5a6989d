"""A skill as a tool: how it is listed, how its arguments become a message, and its result."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import uuid4

from .. import Artifact, Message, Part, Send, Skill, Task
from ..errors import invalid
from ..support.jsontext import readable
from .envelopes import JSON, LEGACY

CONTINUE = "continue_task"
CONTINUE_TOOL: JSON = {
    "name": CONTINUE,
    "description": "Go on with a task that another tool has left unfinished: answer its question, "
    "wait for its result, or cancel it.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "task_id": {"type": "string"},
            "question_id": {"type": "string", "description": "The question that you answer."},
            "answer": {"type": "string", "description": "Text, or JSON if the question wants it."},
            "cancel": {"type": "boolean", "description": "True cancels the task."},
        },
        "required": ["task_id"],
    },
}
_FILE: JSON = {"type": "string", "description": "A file, as an http(s) URL or a data: URL."}
_MESSAGE: JSON = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "What to tell the agent."},
        "data": {"type": "object", "description": "Any data that goes with the message."},
    },
    "required": ["message"],
}
_CONTEXT = {
    "type": "string",
    "description": 'Optional. To begin a conversation pass "new", and then the id that you get.',
}
_NEW_CONTEXT = "6d6370"  # begins the UUIDs that a model has asked for, so that results give them
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that models take
_ROOT_KEYWORDS = ("$schema", "$defs", "definitions")


class _FileArgument(NamedTuple):
    name: str
    description: str = ""
    is_list: bool = True
    required: bool = False


class Tool:
    """One skill. `listing` is its entry in `tools/list`."""

    def __init__(self, skill: Skill) -> None:
        self.skill = skill
        self.name = _tool_name(skill.id)
        schema = _MESSAGE if skill.input_schema is None else skill.input_schema
        own = schema.get("properties", {})
        files: Sequence[Any] = skill.file_parameters
        if not files and "files" not in own and (schema is _MESSAGE or _asks_for_files(skill)):
            files = [_FileArgument("files")]
        self._files = sorted(files, key=lambda file: file.is_list)  # as the skill takes them
        self._has_context = bool(skill.context_names) and "context_id" not in own
        self.listing: JSON = {
            "name": self.name,
            "title": skill.name,
            "description": skill.description,
            "inputSchema": self._input_schema(schema),
        }
        output = dict(skill.output_schema or {})
        self._count = output.pop("x-count", None)
        self._is_wrapped = bool(self._count) or output.get("type") != "object"
        if output:
            self.listing["outputSchema"] = self._wrapped(output) if self._is_wrapped else output

    def _input_schema(self, schema: JSON) -> JSON:
        properties = dict(schema.get("properties", {}))
        for file in self._files:
            one = {**_FILE, "description": f"{file.description} {_FILE['description']}".strip()}
            properties[file.name] = {"type": "array", "items": one} if file.is_list else one
        if self._has_context:
            properties["context_id"] = _CONTEXT
        schema = {**schema, "type": "object", "properties": properties}
        if required := [file.name for file in self._files if file.required]:
            schema["required"] = [*schema.get("required", ()), *required]
        return schema

    def _wrapped(self, schema: JSON) -> JSON:
        """Legacy clients take only an object."""
        root = {key: schema.pop(key) for key in _ROOT_KEYWORDS if key in schema}
        inner = {"type": "array", "items": schema} if self._count == "many" else schema
        required = [] if self._count == "optional" else ["result"]
        return {**root, "type": "object", "properties": {"result": inner}, "required": required}

    def send(self, arguments: JSON, metadata: JSON) -> Send:
        """The message for a call. Raises `InvalidParams`."""
        arguments = dict(arguments)
        files = self._take_files(arguments)
        context_id = _context_id(arguments.pop("context_id", None)) if self._has_context else None
        is_typed = self.skill.input_schema is not None
        parts = [Part(data=arguments)] if is_typed else _message_parts(arguments)
        return Send.parsed(Message(parts + files, context_id=context_id), self.skill.id, metadata)

    def _take_files(self, arguments: JSON) -> list[Part]:
        files: list[Part] = []
        skipped = None
        for file in self._files:
            given = arguments.pop(file.name, None) or []
            urls: list[Any] = given if type(given) is list else [given]
            if urls and skipped:  # a message's files have an order, and no names
                raise invalid(skipped, f"is required if {file.name} is given")
            if not urls and file.required:
                raise invalid(file.name, "is required")
            if len(urls) > 1 and not file.is_list:
                raise invalid(file.name, "takes one file")
            try:
                files += map(Part.at, urls)
            except (TypeError, ValueError):
                raise invalid(file.name, "must be an http(s) URL, or a data: URL") from None
            skipped = skipped or (None if urls else file.name)
        return files

    def structured(self, task: Task) -> JSON | None:
        """The data of a completed task, in the form that the listing promises."""
        parts = [
            part for part in task.output_parts() if part.kind == "data" and not part.is_thought
        ]
        results = [part for part in parts if ".output.v1+json" in (part.media_type or "")]
        is_typed = self.skill.output_schema and "output_schema" not in self.skill.written
        values = [part.data for part in (results if results or is_typed else parts)]
        if "outputSchema" not in self.listing:
            if len(values) == 1 and type(values[0]) is dict:
                return values[0]
            return {"result": values[0] if len(values) == 1 else values} if values else None
        if self._count == "many":
            return {"result": values}
        if not values:
            return {} if self._count else None
        return {"result": values[-1]} if self._is_wrapped else values[-1]


def _message_parts(arguments: JSON) -> list[Part]:
    text = arguments.pop("message", None)
    data = arguments.pop("data", None)
    if type(text) is not str:
        raise invalid("message", "is required, as a string")
    if data and type(data) is not dict:
        raise invalid("data", "must be an object")
    if arguments:
        raise invalid(next(iter(arguments))[:100], "is unknown")
    return [Part(text), Part(data=data)] if data else [Part(text)]


def _asks_for_files(skill: Skill) -> bool:
    return bool(skill.context_names and {*skill.input_modes} - {"text/plain", "application/json"})


def _tool_name(skill_id: str) -> str:
    if re.fullmatch(r"[\w.-]{1,128}", skill_id, re.ASCII) and skill_id != CONTINUE:
        return skill_id
    digest = hashlib.sha256(ascii(skill_id).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', skill_id)[:55]}_{digest}"


def _context_id(given: object) -> str | None:
    if given is None or given == "":
        return None
    if type(given) is not str:
        raise invalid("context_id", "must be a string")
    return _NEW_CONTEXT + str(uuid4())[len(_NEW_CONTEXT) :] if given == "new" else given


def text_block(text: str) -> JSON:
    """One item of a result's content."""
    return {"type": "text", "text": text}


def content_of(task: Task, version: str) -> list[JSON]:
    """A task's output so far, as the content of a result."""
    blocks = [block for artifact in task.artifacts for block in _blocks(artifact, version)]
    if task.context_id.startswith(_NEW_CONTEXT):
        blocks.append(text_block(f"context_id: {task.context_id}"))
    return blocks


def _blocks(artifact: Artifact, version: str) -> list[JSON]:
    blocks = []
    for part, after in zip_longest(artifact.parts, artifact.parts[1:]):
        if part.is_thought or part.text == "":
            continue
        if part.text is not None:
            blocks.append(text_block(part.text))
        elif part.kind == "file":
            blocks.append(_file_block(part, version))
        elif not (after and after.is_copy):
            blocks.append(text_block(readable(part.data)))
    return blocks


def _file_block(part: Part, version: str) -> JSON:
    media_type = part.media_type or "application/octet-stream"
    name = part.filename or "file"
    if part.raw is None:
        if version == LEGACY[-1]:  # it has no links
            return text_block(str(part.url))
        known = {"mimeType": part.media_type} if part.media_type else {}
        return {"type": "resource_link", "uri": part.url, "name": name, **known}
    encoded = base64.b64encode(part.raw).decode()
    if media_type in _IMAGES or media_type.startswith("audio/"):
        return {"type": media_type.partition("/")[0], "data": encoded, "mimeType": media_type}
    body = {"blob": encoded}
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        with suppress(UnicodeDecodeError):
            body = {"text": part.raw.decode()}
    uri = f"attachment:///{quote(name, safe='', errors='replace')}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, **body}}
