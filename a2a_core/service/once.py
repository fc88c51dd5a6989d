"""Recognising a caller's retry of a message, for skills marked `once`."""

from __future__ import annotations

import hashlib
import json

from ..errors import invalid
from ..model.events import Event, Turn
from ..skills.context import Caller
from .conversation import UNGUESSABLE


def check_id(caller: Caller, turn: Turn) -> None:
    """Callers without authentication count as one, so only a hard id keeps their tasks apart."""
    is_anonymous = not caller.is_trusted and caller.principal is None
    if is_anonymous and len(turn.messages[-1].message_id) < UNGUESSABLE:
        raise invalid(
            "message.messageId",
            f"needs {UNGUESSABLE} characters or more, such as a UUID: this skill takes a repeated "
            "id for a retry, and without authentication anyone who used the same id would get "
            "your task",
        )


def key(principal: str | None, turn: Turn) -> str:
    """What no two tasks may share."""
    return _hash([principal, turn.messages[-1].message_id])


def find_original(turn: Turn, log: list[Event]) -> int | None:
    """The number of the event that has this turn's message id. Other content is an error."""
    message = turn.messages[-1]
    for number, event in enumerate(log, 1):
        if type(event) is Turn and event.messages[-1].message_id == message.message_id:
            same_context = message.context_id in (None, event.messages[-1].context_id)
            if not same_context or _content(event) != _content(turn):
                raise reused_id()
            return number
    return None


def reused_id() -> Exception:
    """The error for a message that has an earlier one's id, but is no retry of it."""
    return invalid("message.messageId", "was already used for a message with other content")


def _content(turn: Turn) -> str:
    message = turn.messages[-1]
    parts = [
        [p.text, p.data, p.raw and p.raw.hex(), p.url, p.filename, p.media_type, p.metadata]
        for p in message.parts
    ]
    return _hash([parts, message.metadata or None, turn.params or None, turn.metadata or None])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
