"""Whether the store answers, at a cost that a flood of probes cannot raise."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from math import inf
from time import monotonic
from typing import Any

from ..errors import Unavailable
from ..stores.base import HEAD_ONLY
from ..support.waiting import Waits
from ..tasks.access import StoreAccess

_FRESH_SECONDS = 1  # for which one answer serves everyone
_PATIENCE_SECONDS = 2


class StoreProbe:
    """It looks up one task that does not exist, and never twice at a time."""

    def __init__(self, access: StoreAccess) -> None:
        self._access = access
        self._lock = threading.Lock()  # the pool's is taken inside it
        self._read: Future[Any] | None = None
        self._begun_at = -inf

    async def answers(self, waits: Waits) -> bool:
        """Whether the store has answered just now."""
        access = self._access
        if not access.store.shared:
            return True
        with self._lock:
            read = self._read
            if read is None or (read.done() and monotonic() - self._begun_at > _FRESH_SECONDS):
                try:
                    read = self._read = access.begin_read(access.store.read, {"": HEAD_ONLY})
                except Unavailable:
                    return False
                self._begun_at = monotonic()
            patience = self._begun_at + _PATIENCE_SECONDS - monotonic()
        return await waits.done(read, patience) and read.exception() is None
