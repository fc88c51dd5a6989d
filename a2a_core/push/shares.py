"""Running deliveries so that no slow receiver, and no one caller, can take every thread."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from ..support.threads import Pool

Account = tuple[str, Hashable]
_SHARES = {"url": 4, "host": 32, "owner": 128, "all": 512}  # deliveries at once


@dataclass(frozen=True, slots=True)
class _Job:
    accounts: tuple[Account, ...]
    work: Callable[[], object]


class Shares:
    """A job that cannot start waits at one full account, so ending a job looks only at its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # the pool's lock is taken inside it
        self._threads = Pool("push")
        self._running: Counter[Account] = Counter()
        self._waiting: dict[Account, deque[_Job]] = {}

    def submit(self, url: str, owner: str | None, work: Callable[[], object]) -> None:
        """Do `work` when its URL, that URL's host and its owner each have a share free."""
        host = url.split("/")[2].partition("?")[0].lower()
        accounts = (("url", url), ("host", host), ("owner", owner), ("all", None))
        with self._lock:
            self._start_or_queue(_Job(accounts, work))

    def _is_full(self, account: Account) -> bool:
        return self._running[account] >= _SHARES[account[0]]

    def _start_or_queue(self, job: _Job) -> None:
        if full := next(filter(self._is_full, job.accounts), None):
            self._waiting.setdefault(full, deque()).append(job)
        else:
            self._threads.submit(partial(self._run, job))
            self._running.update(job.accounts)

    def _run(self, job: _Job) -> None:
        try:
            job.work()
        finally:
            with self._lock:
                for account in job.accounts:
                    self._running[account] -= 1
                    if not self._running[account]:
                        del self._running[account]
                for account in reversed(job.accounts):
                    self._start_waiting(account)

    def _start_waiting(self, account: Account) -> None:
        while account in self._waiting and not self._is_full(account):
            job = self._waiting[account].popleft()
            if not self._waiting[account]:
                del self._waiting[account]
            self._start_or_queue(job)
