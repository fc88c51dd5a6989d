"""The commonest task, one text in and one text out, whole or in chunks, as a flat tuple.

The memory store packs that, and version 1.0 writes it, in place of the log. Together that saves
about a tenth of a send. A test holds both to what the general code does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .events import Chunk, Event, Turn
from .identity import Origin
from .values import COMPLETED, WORKING, Artifact, Message, Part, Status

# The message's id and text, the answer's id and its chunks of text, the time of the end, and then
# what no reply shows.
Plain = tuple[str, str, str, list[str], float, tuple[Any, ...]]


def flatten(log: Sequence[Event]) -> Plain | None:
    """None unless the tuple would hold all that the log does."""
    if len(log) < 4:
        return None
    turn, start, answer, *chunks, end = log
    if type(turn) is not Turn or len(turn.messages) != 1:
        return None
    if type(start) is not Status or start.state is not WORKING or start.message or start.metadata:
        return None
    if type(end) is not Status or end.state is not COMPLETED or end.message or end.metadata:
        return None
    if type(answer) is not Artifact or answer.name is not None or answer.description is not None:
        return None
    (message,) = turn.messages
    if message.role != "user" or message.reference_task_ids or answer.append:
        return None
    if message.metadata or message.extensions or answer.metadata or answer.extensions:
        return None
    asked = _only_text(message.parts)
    answered = _only_text(answer.parts)
    if asked is None or not answered or end.timestamp is None:
        return None
    texts = [answered]
    for chunk in chunks:
        if type(chunk) is not Chunk or chunk.artifact_id != answer.artifact_id:
            return None
        texts.append(chunk.text)
    rest = (
        start.timestamp,
        answer.last_chunk,
        turn.params,
        turn.metadata,
        turn.output_modes,
        turn.extensions,
        turn.request_id,
        turn.scopes,
        turn.claims,
        turn.trace,
        turn.origin.value,
    )
    return message.message_id, asked, answer.artifact_id, texts, end.timestamp, rest


def expand(plain: Plain, task_id: str, context_id: str) -> list[Event]:
    """The reverse of `flatten`."""
    message_id, asked, artifact_id, texts, ended, rest = plain
    started, last_chunk, *of_turn, origin = rest
    message = Message([Part(asked)], "user", message_id, task_id, context_id)
    return [
        replace(Turn([message], *of_turn), origin=Origin(origin)),
        Status(WORKING, started),
        Artifact([Part(texts[0])], artifact_id, last_chunk=last_chunk),
        *[Chunk(artifact_id, text) for text in texts[1:]],
        Status(COMPLETED, ended),
    ]


def _only_text(parts: Sequence[Part]) -> str | None:
    if len(parts) != 1:
        return None
    (part,) = parts
    is_plain = part.filename is None and part.media_type is None and part.metadata is None
    return part.text if is_plain else None
