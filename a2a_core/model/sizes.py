"""How much memory an event holds, for the limits on output and on stored bytes."""

from __future__ import annotations

from ..support.jsontext import footprint
from .events import Chunk, Event, SavedState, Step, Turn
from .values import Artifact, Message, Status

_OBJECT_BYTES = 120  # roughly what one small Python object costs


def estimate_size(event: Event) -> int:
    """Roughly the bytes of memory that `event` holds."""
    if type(event) is Chunk:
        return _OBJECT_BYTES + _text_size(event.text)
    size = _OBJECT_BYTES
    if type(event) is Turn:
        size += len(event.request_id or "")
        for message in event.messages:
            size += _content_size(message)
        if event.params or event.metadata or event.output_modes:
            size += footprint((event.params, event.metadata, event.output_modes))
        if event.scopes or event.claims or event.trace:
            size += footprint((event.scopes, event.claims, event.trace))
    elif type(event) is Artifact:
        size += _content_size(event)
        if event.name or event.description:
            size += footprint((event.name, event.description))
    elif type(event) is Status:
        if event.message:
            size += _content_size(event.message)
        if event.metadata:
            size += footprint((event.metadata,))
    elif type(event) is SavedState:
        size += _text_size(event.text)
    elif type(event) is Step:
        size += _text_size(event.name) + len(event.arguments) + len(event.result)
    return size


def _content_size(content: Message | Artifact) -> int:
    size = 2 * _OBJECT_BYTES
    for part in content.parts:
        size += _OBJECT_BYTES
        if part.text:
            size += _text_size(part.text)
        elif part.raw:
            size += len(part.raw)
        if part.data or part.url or part.filename or part.media_type or part.metadata:
            size += footprint((part.data, part.url, part.filename, part.media_type, part.metadata))
    references = content.reference_task_ids if type(content) is Message else ()
    if content.metadata or content.extensions or references:
        size += footprint((content.metadata, content.extensions, references))
    return size


def _text_size(text: str) -> int:
    return len(text) if text.isascii() else text.__sizeof__()
