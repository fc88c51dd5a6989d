"""Typed questions and their answers on the wire, by the draft extension Structured Input.

Only this file knows their form, since it may still change. The draft tags only data. An answer in
text or as a file has the same marks on its message, which other agents pass over.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # that module uses this one
    from .values import JSONObject, Message, Part, Status

URI = "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1"
PARAMS = {"jsonschema_draft": "2020-12"}


class InputRequest(NamedTuple):
    """What a question asks for."""

    schema: JSONObject
    id: str | None = None
    answer_from: str | None = None  # "person", if no program may answer
    asked_by: str | None = None  # the agent that asked first, if the question is relayed

    def part_fields(self) -> dict[str, Any]:
        """Those of the part that goes in the question."""
        marks = {"id": self.id, "answer_from": self.answer_from, "asked_by": self.asked_by}
        metadata = _tagged(None, type="input_schema", **marks)
        return {"data": self.schema, "media_type": "application/schema+json", "metadata": metadata}


class InputAnswer(NamedTuple):
    """What a message says of itself as an answer."""

    parts: list[Part]  # those that are tagged as the answer
    id: Any
    answered_by: Any


def request_in(status: Status) -> InputRequest | None:
    """What a question asks for, if it is typed."""
    parts = status.message.parts if status.message else ()
    for part in parts:
        if is_request(part):
            marks = _marks(part)
            return InputRequest(part.data, *map(marks.get, InputRequest._fields[1:]))
    return None


def is_request(part: Part) -> bool:
    """Whether it holds a question's schema."""
    return _marks(part).get("type") == "input_schema" and isinstance(part.data, dict)


def is_for_programs(part: Part) -> bool:
    """Whether it holds a schema or faults, which a question also has in words."""
    return _marks(part).get("type") in ("input_schema", "validation_error")


def faults_fields(faults: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Those of the part that lists an answer's faults, each as a JSON Pointer and a sentence."""
    errors = [{"keywordLocation": "", "instanceLocation": at, "error": text} for at, text in faults]
    metadata = _tagged(None, type="validation_error")
    return {"data": {"valid": False, "errors": errors}, "metadata": metadata}


def answer_in(message: Message) -> InputAnswer:
    """The tags of a message."""
    parts = [part for part in message.parts if _marks(part).get("type") == "structured_input"]
    marks = _marks(parts[0] if parts else message)
    return InputAnswer(parts, marks.get("id"), marks.get("answered_by"))


def as_answer(message: Message, question: Status, answered_by: str | None = None) -> Message:
    """`message`, tagged as the answer to a question, if that is typed."""
    request = request_in(question)
    if request is None:
        return message
    sent = answer_in(message)
    marks = {"id": request.id, "answered_by": answered_by or sent.answered_by}
    data = sent.parts or [part for part in message.parts if part.kind == "data"]
    extensions = tuple(dict.fromkeys([*message.extensions, URI]))
    if len(data) != 1:
        return replace(message, metadata=_tagged(message.metadata, **marks), extensions=extensions)
    tagged = replace(data[0], metadata=_tagged(data[0].metadata, type="structured_input", **marks))
    parts = [tagged if part is data[0] else part for part in message.parts]
    return replace(message, parts=parts, extensions=extensions)


def _marks(content: Part | Message) -> JSONObject:
    marks = (content.metadata or {}).get(URI)
    return marks if isinstance(marks, dict) else {}


def _tagged(metadata: JSONObject | None, **marks: str | None) -> JSONObject:
    return {**(metadata or {}), URI: {name: mark for name, mark in marks.items() if mark}}
