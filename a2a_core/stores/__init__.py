"""Where tasks are kept. These are the types that a store of your own needs."""

from ..model.events import Head
from ..model.snapshots import Record
from .base import HEAD_ONLY, TICK, Census, Query, Refusal, Write
from .codec import read_events, read_head, write_events, write_head

__all__ = [
    "HEAD_ONLY",
    "TICK",
    "Census",
    "Head",
    "Query",
    "Record",
    "Refusal",
    "Write",
    "read_events",
    "read_head",
    "write_events",
    "write_head",
]
