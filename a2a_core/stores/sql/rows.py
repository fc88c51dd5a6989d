"""A task as a row of `@tasks`. The `@` stands for the prefix of the tables."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from math import inf
from typing import Any, TypeVar

from ...model.events import Head
from ...support.jsontext import dumps_exact
from .. import codec

T = TypeVar("T")
Rows = list[tuple[Any, ...]]

FIXED = ("id", "agent", "owner", "context", "skill", "once", "created")
_CHANGING_HEAD = ("revision", "seq", "size", "lease_id", "lease_end", "in_grace_period", "fields")
CHANGING = ("state", "updated", "expiry", "push_due", *_CHANGING_HEAD)
HEAD = ("created", *_CHANGING_HEAD)  # these hold the head, and the others only serve to find it
HEAD_COLUMNS = ", ".join(HEAD)
# What reading a bad row raises.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
# For a driver's bytes. Ours are ASCII, and others must spoil only their own row.
to_text = partial(str, encoding="utf-8", errors="replace")


def to_row(agent: str, head: Head) -> dict[str, Any]:
    """The value of each column, in the table's order."""
    return {
        "id": key(head.id),
        "agent": agent,
        "owner": owner_key(head.owner),
        "context": key(head.context_id),
        "skill": key(head.skill),
        "once": head.once_key and key(head.once_key),
        "created": head.created,
        "state": head.state.value,
        "updated": head.updated,
        "expiry": _finite(head.expiry),
        "push_due": _finite(head.push_due),
        "revision": head.revision,
        "seq": head.seq,
        "size": head.size,
        "lease_id": head.lease_id,
        "lease_end": head.lease_end,
        "in_grace_period": head.in_grace_period,
        "fields": codec.write_head(head),
    }


def to_head(columns: Sequence[Any]) -> Head:
    """The head in the values of the `HEAD` columns."""
    created, revision, seq, size, lease_id, lease_end, in_grace_period, fields = columns
    if min(revision, seq) < 1 or min(created, size, lease_end) < 0:  # SQLite allows text, too
        raise ValueError("a counter of the head is out of range")
    head = codec.read_head(fields)
    head.created = created
    head.revision = revision
    head.seq = seq
    head.size = size
    head.lease_id = lease_id
    head.lease_end = lease_end
    head.in_grace_period = bool(in_grace_period)
    return head


def key(text: str) -> str:
    """Any text as ASCII that is fit to index, with no NUL or surrogate for a driver to refuse."""
    escaped = dumps_exact(text)[1:-1]
    if len(escaped) <= 200:
        return escaped
    return "\\#" + hashlib.sha256(escaped.encode()).hexdigest()


def owner_key(owner: str | None) -> str:
    """A `key` for which no owner differs from an empty name."""
    return "" if owner is None else "=" + key(owner)


def marks(values: Collection[object]) -> str:
    """A placeholder for each value."""
    return ",".join("?" * len(values))


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """`items` in pieces, since a statement takes only so many parameters."""
    for start in range(0, len(items), size):
        yield items[start : start + size]


def insert(table: str, rows: Rows) -> Iterator[tuple[str, list[Any]]]:
    """The statements that insert `rows`, with their parameters. Older SQLite takes 999 of those."""
    for batch in batches(rows, 50):
        values = ",".join([f"({marks(batch[0])})"] * len(batch))
        yield f"INSERT INTO {table} VALUES {values}", [value for row in batch for value in row]


def _finite(time: float) -> float | None:
    return None if time == inf else time
