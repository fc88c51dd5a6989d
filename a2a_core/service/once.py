"""Recognising a caller's retry of a message, for skills marked `once`."""

from __future__ import annotations

import hashlib
import json

from ..errors import invalid
from ..model.events import Event, Turn


def key(principal: str | None, turn: Turn) -> str:
    return _hash([principal, turn.messages[-1].message_id])


def is_retry(turn: Turn, log: list[Event]) -> int | None:
    """The place in `log` of the turn that has this message id. The same id with other content is an error."""
    message = turn.messages[-1]
    for index, event in enumerate(log):
        if type(event) is Turn and (earlier := event.messages[-1]).message_id == message.message_id:
            if _content(event) != _content(turn) or message.context_id not in (None, earlier.context_id):
                raise reused_id()
            return index + 1
    return None


def reused_id() -> Exception:
    return invalid("message.messageId", "was already used for a message with other content")


def _content(turn: Turn) -> str:
    message = turn.messages[-1]
    parts = [
        [p.text, p.data, p.raw and p.raw.hex(), p.url, p.filename, p.media_type, p.metadata] for p in message.parts
    ]
    return _hash([parts, message.metadata or None, turn.params or None, turn.metadata or None])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
