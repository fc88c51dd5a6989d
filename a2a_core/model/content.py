"""Checked copies of a program's values, so that no bad value or later change reaches a store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..support import jsontext
from ..support.functions import is_record
from ..support.lazy import optional_import
from .values import Artifact, JSONObject, Message, Part, Status, TaskState, new_id


def as_json(value: object) -> Any:
    """A private copy of any supported value as plain JSON, converted as a skill's output is.

    Raises:
        ValueError: JSON cannot carry it. The message says where in the value that is.
    """
    try:
        return jsontext.copy(value)  # most values are plain, and this is many times as fast
    except (TypeError, ValueError):
        with optional_import():
            from ..typed.anything import ANYTHING
        return ANYTHING.to_json(value)


def are_parts(value: object) -> bool:
    """Whether it is a list of parts, and not empty."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(isinstance(item, Part) for item in value)


def as_part(value: object) -> Part:
    """Text, data or a part, as a part."""
    if isinstance(value, str):
        return Part(_text(value, "text"))
    if isinstance(value, dict | list) or is_record(type(value)):
        return Part(data=as_json(value))
    if not isinstance(value, Part):
        advice = "use str, dict, list, a dataclass or Part (for bytes, Part(raw=...))"
        raise TypeError(f"cannot send {type(value).__name__}: {advice}")
    if sum(field is not None for field in (value.text, value.data, value.raw, value.url)) > 1:
        raise ValueError("a Part holds only one of text, data, raw and url")
    return Part(
        _text(value.text, "text"),
        as_json(value.data),
        None if value.raw is None else bytes(memoryview(value.raw)),
        _text(value.url, "url"),
        _text(value.filename, "filename"),
        _text(value.media_type, "media_type"),
        as_object(value.metadata),
    )


def as_parts(content: object) -> list[Part]:
    """`as_part` for one value, or for each in a list."""
    items = content if isinstance(content, list | tuple) else [content]
    parts = [as_part(item) for item in items]
    if not parts:
        raise ValueError("a message or an artifact needs at least one part")
    return parts


def as_object(value: Mapping[str, Any] | None) -> JSONObject | None:
    """A checked copy of a mapping, or None for an empty one."""
    return as_json(dict(value)) if value else None


def checked_artifact(artifact: Artifact) -> Artifact:
    """A checked copy of a program's artifact."""
    return Artifact(
        as_parts(artifact.parts),
        _text(artifact.artifact_id, "artifact_id") or "",
        _text(artifact.name, "name"),
        _text(artifact.description, "description"),
        as_object(artifact.metadata),
        _texts(artifact.extensions),
        bool(artifact.append),
        bool(artifact.last_chunk),
    )


def checked_message(message: Message) -> Message:
    """A checked copy of a program's message."""
    return Message(
        as_parts(message.parts),
        _text(message.role, "role") or "user",
        _text(message.message_id, "message_id") or new_id(),
        _text(message.task_id, "task_id"),
        _text(message.context_id, "context_id"),
        as_object(message.metadata),
        _texts(message.extensions),
        _texts(message.reference_task_ids),
    )


def checked_status(status: Status) -> Status:
    """A checked copy of a program's status."""
    message = status.message and checked_message(status.message)
    return Status(TaskState(status.state), None, message, as_object(status.metadata))


def _text(value: object, name: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return _plain(value)


def _texts(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(_plain, values))


def _plain(value: object) -> str:
    """An exact `str`, also for a subclass such as an enum's member: stores keep plain values."""
    return str.__str__(value if isinstance(value, str) else str(value))
