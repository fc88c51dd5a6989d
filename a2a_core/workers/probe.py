"""Whether the store takes writes, at a cost that a flood of probes cannot raise."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from math import inf
from time import monotonic

from ..support.waiting import Waits
from .store_calls import StoreAccess

_FRESH_SECONDS = 1  # for which one answer serves everyone
_PATIENCE_SECONDS = 2


class StoreProbe:
    """It never runs twice at a time, and has threads of its own, so that load does not count."""

    def __init__(self, access: StoreAccess) -> None:
        self._access = access
        self._threads = access.threads.pool("probe", limit=2)
        self._lock = threading.Lock()  # the pool's is taken inside it
        self._probe: Future[bool] | None = None
        self._begun_at = -inf

    async def passes(self, waits: Waits) -> bool:
        """Whether the store has taken a write just now."""
        if not self._access.store.shared:
            return True
        with self._lock:
            probe = self._probe
            if probe is None or (probe.done() and monotonic() - self._begun_at > _FRESH_SECONDS):
                try:
                    probe = self._probe = self._threads.future(self._access.takes_writes)
                except RuntimeError:  # no thread can start
                    return False
                self._begun_at = monotonic()
            patience = self._begun_at + _PATIENCE_SECONDS - monotonic()
        if await waits.done(probe, patience):
            return probe.result()
        return monotonic() - self._access.written_at < _PATIENCE_SECONDS  # it is only busy
