"""How callers share a limit."""

from __future__ import annotations


def reserve(owner: str | None, held: int) -> int:
    """How much of a limit must stay free while `owner` holds so much of it.

    The more a caller holds, the more they must leave. One alone gets five sixths of the limit, and
    the next five sixths of the rest. Without authentication there is nobody to leave it for.
    """
    return 0 if owner is None else held // 5
