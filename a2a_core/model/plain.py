"""The commonest task, one text in and one text out, as a flat tuple.

The memory store packs that, and version 1.0 writes it, in place of the log. Together that saves
about a tenth of a send. A test holds both to what the general code does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .events import Event, Turn
from .values import COMPLETED, WORKING, Artifact, Message, Part, Status

# The message's id and text, the answer's id and text, the times of the start and of the end, and
# then the other fields of the turn.
Plain = tuple[str, str, str, str, float | None, float, tuple[Any, ...]]


def flatten(log: Sequence[Event]) -> Plain | None:
    """None unless the tuple would hold all that the log does."""
    if len(log) != 4:
        return None
    turn, start, answer, end = log
    if type(turn) is not Turn or len(turn.messages) != 1:
        return None
    if type(start) is not Status or start.state is not WORKING or start.message or start.metadata:
        return None
    if type(end) is not Status or end.state is not COMPLETED or end.message or end.metadata:
        return None
    if type(answer) is not Artifact or answer.name or answer.description or not answer.last_chunk:
        return None
    (message,) = turn.messages
    if message.role != "user" or message.reference_task_ids or answer.append:
        return None
    if message.metadata or message.extensions or answer.metadata or answer.extensions:
        return None
    asked = _only_text(message.parts)
    answered = _only_text(answer.parts)
    if asked is None or answered is None or end.timestamp is None:
        return None
    rest = (
        turn.params,
        turn.metadata,
        turn.output_modes,
        turn.extensions,
        turn.request_id,
        turn.scopes,
        turn.claims,
        turn.trace,
    )
    started = start.timestamp
    return message.message_id, asked, answer.artifact_id, answered, started, end.timestamp, rest


def expand(plain: Plain, task_id: str, context_id: str) -> list[Event]:
    """The reverse of `flatten`."""
    message_id, asked, artifact_id, answered, started, ended, rest = plain
    message = Message([Part(asked)], "user", message_id, task_id, context_id)
    return [
        Turn([message], *rest),
        Status(WORKING, started),
        Artifact([Part(answered)], artifact_id, last_chunk=True),
        Status(COMPLETED, ended),
    ]


def _only_text(parts: Sequence[Part]) -> str | None:
    if len(parts) != 1:
        return None
    (part,) = parts
    return None if part.filename or part.media_type or part.metadata else part.text
