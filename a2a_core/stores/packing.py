"""A finished task as one flat tuple, with its log in bytes. Unlike `codec`, it is made for speed alone.

The garbage collector ignores such a tuple. As objects, the tasks of a full store would be most of the heap, and
each full collection would stop the process to visit them all. The bytes never leave this process's memory.
"""

from __future__ import annotations

import pickle
from itertools import repeat, starmap
from operator import attrgetter
from typing import Any

from ..model import Artifact, Message, Part, Status, TaskState
from ..model.events import Chunk, Event, Head, SavedState, Turn

Row = tuple[Any, ...]
COLUMNS = (*Head.__match_args__, "log")
_NAMES = {state: state.value for state in TaskState}  # the collector would follow an enum's member
_STATES = {state.value: state for state in TaskState}
_CHUNKS, _STATUS, _TURN, _ARTIFACT, _SAVED = range(5)
_part_row = attrgetter(*Part.__match_args__)


def pack_head(h: Head, log: bytes = b"") -> Row:
    return (
        h.id, h.context_id, h.owner, h.skill, h.created, h.ttl, _NAMES[h.state], h.updated, h.seq, h.size,
        h.deadline, h.run, h.lease, h.doubted, h.restarts, h.once_key, h.webhooks, log,
    )  # fmt: skip


def unpack_head(row: Row) -> Head:
    head = Head(*row[:-1])
    head.state = _STATES[head.state]
    return head


def pack_log(log: list[Event]) -> bytes:
    rows: list[Row] = []
    texts: list[str] = []  # of the last run of chunks
    for e in log:
        if type(e) is Chunk:
            if not rows or rows[-1][0] != _CHUNKS or rows[-1][1] != e.artifact_id:
                rows.append((_CHUNKS, e.artifact_id, texts := []))
            texts.append(e.text)
        elif type(e) is Status:
            message = e.message and _message_row(e.message)
            rows.append((_STATUS, _NAMES[e.state], e.timestamp, message, e.metadata, e.error_code, e.restarted))
        elif type(e) is Turn:
            messages = [*map(_message_row, e.messages)]
            rows.append((_TURN, messages, e.params, e.metadata, e.output_modes, e.extensions, e.request_id))
        elif type(e) is Artifact:
            about = e.artifact_id, e.name, e.description, e.metadata, e.extensions, e.append, e.last_chunk
            rows.append((_ARTIFACT, [*map(_part_row, e.parts)], about))
        else:
            assert type(e) is SavedState
            rows.append((_SAVED, e.text))
    return bytes(memoryview(pickle.dumps(rows)))  # the original is cut from a larger buffer, which splinters the heap


def unpack_log(packed: bytes) -> list[Event]:
    log: list[Event] = []
    for row in pickle.loads(packed):
        kind = row[0]
        if kind == _CHUNKS:
            log += map(Chunk, repeat(row[1]), row[2])
        elif kind == _STATUS:
            log.append(Status(_STATES[row[1]], row[2], row[3] and _message(row[3]), *row[4:]))
        elif kind == _TURN:
            log.append(Turn([*map(_message, row[1])], *row[2:]))
        elif kind == _ARTIFACT:
            log.append(Artifact([*starmap(Part, row[1])], *row[2]))
        else:
            log.append(SavedState(row[1]))
    return log


def _message_row(m: Message) -> Row:
    parts = [*map(_part_row, m.parts)]
    return parts, m.role, m.message_id, m.task_id, m.context_id, m.metadata, m.extensions, m.reference_task_ids


def _message(row: Row) -> Message:
    return Message([*starmap(Part, row[0])], *row[1:])
