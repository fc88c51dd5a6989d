"""Heads and events as stored JSON. This is format version 1: a change here needs a migration."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from typing import Any

from ..model import Artifact, Delivery, Message, Part, Status, TaskState, Webhook
from ..model.events import Chunk, Event, Head, SavedState, Turn
from ..support.jsontext import dumps_exact

_FIELDS: dict[type, tuple[str, ...]] = {
    kind: kind.__match_args__ for kind in (Head, Turn, Status, Artifact, SavedState, Message, Part, Webhook, Delivery)
}


def write_head(head: Head) -> str:
    return dumps_exact(_plain(head))


def read_head(text: str) -> Head:
    fields = json.loads(text)
    fields["state"] = TaskState(fields["state"])
    fields["webhooks"] = tuple(map(_webhook, fields.get("webhooks", ())))
    return Head(owner=fields.pop("owner", None), **fields)


def write_events(events: Sequence[Event]) -> str:
    """A chunk is `[artifact id, text]`, or just its text after another chunk of the same artifact."""
    entries: list[Any] = []
    artifact_id = None
    for event in events:
        if type(event) is Chunk:
            entries.append(event.text if event.artifact_id == artifact_id else [event.artifact_id, event.text])
            artifact_id = event.artifact_id
        else:
            entries.append({type(event).__name__: _plain(event)})
    return dumps_exact(entries)


def read_events(text: str) -> list[Event]:
    events: list[Event] = []
    artifact_id = ""
    for entry in json.loads(text):
        if type(entry) is list:
            artifact_id, entry = entry
        if type(entry) is str:
            events.append(Chunk(artifact_id, entry))
        elif fields := entry.get("Status"):
            state, message = TaskState(fields.pop("state")), fields.pop("message", None)
            events.append(Status(state, message=message and _message(message), **fields))
        elif fields := entry.get("Turn"):
            messages = [_message(message) for message in fields.pop("messages")]
            events.append(Turn(messages, **_tuples(fields)))
        elif fields := entry.get("SavedState"):
            events.append(SavedState(**fields))
        else:
            events.append(Artifact(**_with_parts(entry["Artifact"])))
    return events


def _plain(value: Any) -> dict[str, Any]:
    """The fields that are set."""
    fields = {}
    for name in _FIELDS[type(value)]:
        item = getattr(value, name)
        if item is None or item == () or (item is False and name != "data"):
            continue
        if name in ("parts", "messages", "webhooks"):
            item = [_plain(element) for element in item]
        elif name in ("message", "delivery"):
            item = _plain(item)
        elif name == "raw":
            item = base64.b64encode(item).decode()
        fields[name] = item
    return fields


def _webhook(fields: dict[str, Any]) -> Webhook:
    delivery = Delivery(**fields.pop("delivery"))
    return Webhook(delivery=delivery, **_tuples(fields))


def _message(fields: dict[str, Any]) -> Message:
    return Message(**_with_parts(fields))


def _with_parts(fields: dict[str, Any]) -> dict[str, Any]:
    parts = [part | {"raw": base64.b64decode(part["raw"])} if "raw" in part else part for part in fields["parts"]]
    return _tuples(fields) | {"parts": [Part(**part) for part in parts]}


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if type(value) is list else value for name, value in fields.items()}
