"""Short cuts for the commonest exchange in 1.0: one text in, and one text out.

Together they save over a tenth of a send. Each gives just what the general code would, or None to
leave the job to it, and a test holds them to that.
"""

from __future__ import annotations

from typing import Any

from ..model import COMPLETED, Artifact, Message, Part, Status
from ..model.events import Turn
from ..model.snapshots import Record
from ..support.jsontext import Encoded, quote
from .fields import MAX_ID, write_time


def read_message(value: Any) -> Message | None:
    """A user's message that has an id, one part of text, and nothing else."""
    if type(value) is not dict or len(value) != 3 or value.get("role") != "ROLE_USER":
        return None
    message_id = value.get("messageId")
    parts = value.get("parts")
    if type(message_id) is not str or not 0 < len(message_id) <= MAX_ID:
        return None
    if type(parts) is not list or len(parts) != 1:
        return None
    part = parts[0]
    if type(part) is not dict or len(part) != 1 or type(part.get("text")) is not str:
        return None
    return Message([Part(part["text"])], "user", message_id)


def write_task(record: Record) -> Encoded | None:
    """A task of one turn, whose skill was given a text and returned a text."""
    if len(record.log) != 4:
        return None
    turn, start, answer, end = record.log
    if type(turn) is not Turn or type(start) is not Status or start.metadata:
        return None
    if type(end) is not Status or end.state is not COMPLETED or end.message or end.metadata:
        return None
    if type(answer) is not Artifact or answer.name or answer.description:
        return None
    message = turn.messages[0]
    if len(turn.messages) != 1 or message.role == "agent" or message.reference_task_ids:
        return None
    asked = _only_text(message)
    answered = _only_text(answer)
    if asked is None or answered is None or end.timestamp is None:
        return None
    task_id = quote(record.head.id)
    context_id = quote(record.head.context_id)
    return Encoded(
        f'{{"id":{task_id},"contextId":{context_id},'
        f'"status":{{"state":"TASK_STATE_COMPLETED","timestamp":"{write_time(end.timestamp)}"}},'
        f'"artifacts":[{{"artifactId":{quote(answer.artifact_id)},'
        f'"parts":[{{"text":{quote(answered)}}}]}}],'
        f'"history":[{{"messageId":{quote(message.message_id)},"role":"ROLE_USER",'
        f'"parts":[{{"text":{quote(asked)}}}],"taskId":{task_id},"contextId":{context_id}}}]}}'
    )


def _only_text(content: Message | Artifact) -> str | None:
    if len(content.parts) != 1 or content.metadata or content.extensions:
        return None
    part = content.parts[0]
    return None if part.filename or part.media_type or part.metadata else part.text
