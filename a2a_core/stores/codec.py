"""The stored form of heads and events: JSON with the keys that are declared here.

To change a key or its meaning takes a new format version and a migration. To add one does not:
a reader skips what it does not know in an event, and writes it back in a head.
"""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Sequence
from typing import Any

from ..model import Artifact, Delivery, JSONObject, Message, Part, Status, TaskState, Webhook
from ..model.events import (
    Chunk,
    Event,
    FailedTry,
    Head,
    SavedState,
    Step,
    Ticket,
    Turn,
    UnknownEvent,
)
from ..model.identity import Origin
from ..model.values import Wait
from ..support.jsontext import dumps_exact

STATES = {
    "submitted": TaskState.SUBMITTED,
    "working": TaskState.WORKING,
    "input-required": TaskState.INPUT_REQUIRED,
    "auth-required": TaskState.AUTH_REQUIRED,
    "completed": TaskState.COMPLETED,
    "failed": TaskState.FAILED,
    "canceled": TaskState.CANCELED,
    "rejected": TaskState.REJECTED,
}
STATE_NAMES = {state: name for name, state in STATES.items()}
# Each maps a stored key to an attribute. A key is left out where the value is None.
_HEAD = {
    "id": "id",
    "context_id": "context_id",
    "owner": "owner",
    "skill": "skill",
    "created": "created",
    "ttl": "ttl",
    "updated": "updated",
    "entered": "entered",
    "deadline": "deadline",
    "restartable": "restartable",
    "restarts": "restarts",
    "crashes": "crashes",
    "once_key": "once_key",
    "wait": "wait",
    "signals": "signals",
    "draft": "draft",
    "calls": "calls",
}
_WEBHOOK = {
    "url": "url",
    "id": "id",
    "token": "token",
    "credentials": "credentials",
    "dialect": "dialect",
}
_TICKET = {"due": "due", "hand_overs": "hand_overs", "failures": "failures"}
_STEP = {"name": "name", "arguments": "arguments", "result": "result", "kind": "kind"}
_FAILED_TRY = {"name": "name", "error": "error", "place": "place"}
_WAIT = {"name": "name", "until": "until", "detail": "detail"}
_DELIVERY = {"seq": "seq", "failures": "failures", "not_before": "not_before", "holder": "holder"}


def write_head(head: Head) -> str:
    """A `head` as JSON text, without the fields that a store changes without reading the rest.

    Those are `revision`, `seq`, `size`, `lease_id`, `lease_end` and `in_grace_period`.
    """
    stored = {**(head.unknown or {}), **_write_fields(head, _HEAD)}
    stored["state"] = STATE_NAMES[head.state]
    if head.ticket:
        stored["ticket"] = _write_fields(head.ticket, _TICKET)
    if head.webhooks:
        stored["webhooks"] = [_write_webhook(webhook) for webhook in head.webhooks]
    return dumps_exact(stored)


def read_head(text: str) -> Head:
    """The head in `text` from `write_head`. A damaged one raises here, as with ValueError."""
    stored = json.loads(text)
    fields: dict[str, Any] = {"owner": None, **_take_fields(stored, _HEAD)}
    state = STATES[stored.pop("state")]
    webhooks = tuple(map(_read_webhook, stored.pop("webhooks", ())))
    if "ticket" in stored:
        fields["ticket"] = Ticket(**_take_fields(stored.pop("ticket"), _TICKET))
    head = Head(state=state, webhooks=webhooks, unknown=stored or None, **fields)
    times = [head.created, head.ttl, head.updated, head.entered, head.deadline]
    if head.ticket:
        times.append(head.ticket.due)
    if not math.isfinite(sum(times)) or type(head.skill) is not str:
        raise ValueError("a field of the head has the wrong type")
    return head


def write_events(events: Sequence[Event]) -> str:
    """The JSON text of `events`."""
    return dumps_exact(to_entries(events))


def read_events(text: str) -> list[Event]:
    """The events in `text` from `write_events`."""
    return from_entries(json.loads(text))


def to_entries(events: Sequence[Event]) -> list[Any]:
    """Plain values. A chunk is `[artifact id, text]`, or its text if the last had that id."""
    entries: list[Any] = []
    artifact_id = None
    for event in events:
        if type(event) is Chunk:
            if event.artifact_id == artifact_id:
                entries.append(event.text)
            else:
                entries.append([event.artifact_id, event.text])
            artifact_id = event.artifact_id
        elif type(event) is Status:
            entries.append({"Status": _write_status(event)})
        elif type(event) is Turn:
            entries.append({"Turn": _write_turn(event)})
        elif type(event) is Artifact:
            entries.append({"Artifact": _write_artifact(event)})
        elif type(event) is SavedState:
            entries.append({"SavedState": {"text": event.text}})
        elif type(event) is Step:
            entries.append({"Step": _write_outcome(event, _STEP)})
        elif type(event) is FailedTry:
            entries.append({"FailedTry": _write_outcome(event, _FAILED_TRY)})
        elif type(event) is UnknownEvent:
            entries.append(event.stored)
    return entries


def from_entries(entries: list[Any]) -> list[Event]:
    """The reverse of `to_entries`."""
    events: list[Event] = []
    artifact_id = ""
    for entry in entries:
        if type(entry) is str:
            events.append(Chunk(artifact_id, entry))
        elif type(entry) is list:
            artifact_id = entry[0]
            events.append(Chunk(artifact_id, entry[1]))
        elif "Status" in entry:
            events.append(_read_status(entry["Status"]))
        elif "Turn" in entry:
            events.append(_read_turn(entry["Turn"]))
        elif "Artifact" in entry:
            events.append(_read_artifact(entry["Artifact"]))
        elif "SavedState" in entry:
            events.append(SavedState(entry["SavedState"]["text"]))
        elif "Step" in entry:
            events.append(Step(**_read_outcome(entry["Step"], _STEP)))
        elif "FailedTry" in entry:
            events.append(FailedTry(**_read_outcome(entry["FailedTry"], _FAILED_TRY)))
        else:
            events.append(UnknownEvent(entry))
    return events


def _write_outcome(outcome: Step | FailedTry, keys: dict[str, str]) -> JSONObject:
    stored = _write_fields(outcome, keys)
    if outcome.output:
        stored["output"] = to_entries(outcome.output)
    return stored


def _read_outcome(stored: JSONObject, keys: dict[str, str]) -> dict[str, Any]:
    return {**_take_fields(stored, keys), "output": tuple(from_entries(stored.get("output", [])))}


def _write_turn(turn: Turn) -> JSONObject:
    stored: JSONObject = {"messages": list(map(_write_message, turn.messages))}
    if turn.params is not None:
        stored["params"] = turn.params
    if turn.metadata is not None:
        stored["metadata"] = turn.metadata
    if turn.output_modes:
        stored["output_modes"] = turn.output_modes
    if turn.extensions:
        stored["extensions"] = turn.extensions
    if turn.request_id is not None:
        stored["request_id"] = turn.request_id
    if turn.scopes:
        stored["scopes"] = turn.scopes
    if turn.claims is not None:
        stored["claims"] = turn.claims
    if turn.trace is not None:
        stored["trace"] = turn.trace
    if turn.origin is not Origin.NETWORK:
        stored["origin"] = turn.origin.value
    if turn.defaults:
        stored["defaults"] = turn.defaults
    if turn.answers:
        stored["answers"] = turn.answers
    if turn.withheld:
        stored["withheld"] = _write_message(turn.withheld)
    return stored


def _read_turn(stored: JSONObject) -> Turn:
    return Turn(
        messages=list(map(_read_message, stored["messages"])),
        params=stored.get("params"),
        metadata=stored.get("metadata"),
        output_modes=tuple(stored.get("output_modes", ())),
        extensions=tuple(stored.get("extensions", ())),
        request_id=stored.get("request_id"),
        scopes=tuple(stored.get("scopes", ())),
        claims=stored.get("claims"),
        trace=stored.get("trace"),
        defaults=stored.get("defaults"),
        answers=stored.get("answers"),
        withheld=_read_message(stored["withheld"]) if "withheld" in stored else None,
        origin=Origin(stored.get("origin", "network")),
    )


def _write_status(status: Status) -> JSONObject:
    stored: JSONObject = {"state": STATE_NAMES[status.state], "timestamp": status.timestamp}
    if status.message:
        stored["message"] = _write_message(status.message)
    if status.metadata is not None:
        stored["metadata"] = status.metadata
    if status.error_code is not None:
        stored["error_code"] = status.error_code
    if status.restarted:
        stored["restarted"] = True
    if status.wait:
        stored["wait"] = _write_fields(status.wait, _WAIT)
    return stored


def _read_status(stored: JSONObject) -> Status:
    message = stored.get("message")
    return Status(
        state=STATES[stored["state"]],
        timestamp=stored.get("timestamp"),
        message=message and _read_message(message),
        metadata=stored.get("metadata"),
        error_code=stored.get("error_code"),
        restarted=stored.get("restarted", False),
        wait=Wait(**_take_fields(stored["wait"], _WAIT)) if "wait" in stored else None,
    )


def _write_artifact(artifact: Artifact) -> JSONObject:
    stored = _write_content(artifact)
    stored["artifact_id"] = artifact.artifact_id
    if artifact.name is not None:
        stored["name"] = artifact.name
    if artifact.description is not None:
        stored["description"] = artifact.description
    if artifact.append:
        stored["append"] = True
    if artifact.last_chunk:
        stored["last_chunk"] = True
    return stored


def _read_artifact(stored: JSONObject) -> Artifact:
    return Artifact(
        parts=list(map(_read_part, stored["parts"])),
        artifact_id=stored["artifact_id"],
        name=stored.get("name"),
        description=stored.get("description"),
        metadata=stored.get("metadata"),
        extensions=tuple(stored.get("extensions", ())),
        append=stored.get("append", False),
        last_chunk=stored.get("last_chunk", False),
    )


def _write_message(message: Message) -> JSONObject:
    stored = _write_content(message)
    stored["role"] = message.role
    stored["message_id"] = message.message_id
    stored["task_id"] = message.task_id
    stored["context_id"] = message.context_id
    if message.reference_task_ids:
        stored["reference_task_ids"] = message.reference_task_ids
    return stored


def _read_message(stored: JSONObject) -> Message:
    return Message(
        parts=list(map(_read_part, stored["parts"])),
        role=stored["role"],
        message_id=stored["message_id"],
        task_id=stored.get("task_id"),
        context_id=stored.get("context_id"),
        metadata=stored.get("metadata"),
        extensions=tuple(stored.get("extensions", ())),
        reference_task_ids=tuple(stored.get("reference_task_ids", ())),
    )


def _write_content(content: Message | Artifact) -> JSONObject:
    stored: JSONObject = {"parts": list(map(_write_part, content.parts))}
    if content.metadata is not None:
        stored["metadata"] = content.metadata
    if content.extensions:
        stored["extensions"] = content.extensions
    return stored


def _write_part(part: Part) -> JSONObject:
    stored: JSONObject = {}
    if part.text is not None:
        stored["text"] = part.text
    if part.data is not None:
        stored["data"] = part.data
    if part.raw is not None:
        stored["raw"] = base64.b64encode(part.raw).decode()
    if part.url is not None:
        stored["url"] = part.url
    if part.filename is not None:
        stored["filename"] = part.filename
    if part.media_type is not None:
        stored["media_type"] = part.media_type
    if part.metadata is not None:
        stored["metadata"] = part.metadata
    return stored


def _read_part(stored: JSONObject) -> Part:
    return Part(
        text=stored.get("text"),
        data=stored.get("data"),
        raw=base64.b64decode(stored["raw"]) if "raw" in stored else None,
        url=stored.get("url"),
        filename=stored.get("filename"),
        media_type=stored.get("media_type"),
        metadata=stored.get("metadata"),
    )


def _write_webhook(webhook: Webhook) -> JSONObject:
    return {
        **(webhook.unknown or {}),
        **_write_fields(webhook, _WEBHOOK),
        "schemes": webhook.schemes,
        "delivery": _write_fields(webhook.delivery, _DELIVERY),
    }


def _read_webhook(stored: JSONObject) -> Webhook:
    fields = _take_fields(stored, _WEBHOOK)
    schemes = tuple(stored.pop("schemes", ()))
    delivery = Delivery(**_take_fields(stored.pop("delivery"), _DELIVERY))
    return Webhook(schemes=schemes, delivery=delivery, unknown=stored or None, **fields)


def _write_fields(value: object, keys: dict[str, str]) -> JSONObject:
    stored = {key: getattr(value, attribute) for key, attribute in keys.items()}
    return {key: item for key, item in stored.items() if item is not None}


def _take_fields(stored: JSONObject, keys: dict[str, str]) -> dict[str, Any]:
    """Remove the known keys from `stored`, and give their values by attribute."""
    return {attribute: stored.pop(key) for key, attribute in keys.items() if key in stored}
