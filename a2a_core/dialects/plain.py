"""Short cuts for the commonest exchange in 1.0: one text in, and one text out.

Together they save over a tenth of a send. Each gives just what the general code would, or None to
leave the job to it, and a test holds them to that.
"""

from __future__ import annotations

from typing import Any

from ..model import Message, Part
from ..model.events import Turn
from ..model.plain import flatten
from ..model.snapshots import Record
from ..service.requests import Send
from ..support.jsontext import JSONText, quote_exact, well_formed
from .fields import MAX_ID, write_time


def read_send(params: Any) -> Send | None:
    """A send that has a plain message, and nothing beside it but metadata."""
    if type(params) is not dict:
        return None
    metadata = params.get("metadata")
    if len(params) != (2 if type(metadata) is dict else 1):
        return None
    message = read_message(params.get("message"))
    return Send(Turn((message,), None, metadata)) if message else None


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


def write_task(record: Record) -> JSONText | None:
    """A task of one turn, whose skill was given a text, and returned or yielded text."""
    plain = flatten(record.log)
    if plain is None:
        return None
    message_id, asked, artifact_id, texts, ended, _ = plain
    answered = "".join(texts)
    task_id = quote_exact(record.head.id)
    context_id = quote_exact(record.head.context_id)
    text = (
        f'{{"id":{task_id},"contextId":{context_id},'
        f'"status":{{"state":"TASK_STATE_COMPLETED","timestamp":"{write_time(ended)}"}},'
        f'"artifacts":[{{"artifactId":{quote_exact(artifact_id)},'
        f'"parts":[{{"text":{quote_exact(answered)}}}]}}],'
        f'"history":[{{"messageId":{quote_exact(message_id)},"role":"ROLE_USER",'
        f'"parts":[{{"text":{quote_exact(asked)}}}],"taskId":{task_id},"contextId":{context_id}}}]}}'
    )
    return well_formed(text)
