"""Canceling the tasks at other agents that a task leaves unfinished when it ends.

A finished task whose head still has `calls` is due, so every worker's sweep comes here with it
until one succeeds. No credentials are stored. A worker uses the client that made the call if it
has that, then any client of this process for the same address, and then one with no credentials.
"""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from time import monotonic
from urllib.parse import urlsplit

from ..errors import A2AError, TaskNotCancelable, TaskNotFound
from ..model import TERMINAL
from ..model.events import Head
from ..stores.base import Write
from ..support.lazy import optional_import
from ..support.logs import logger, printable
from ..support.waiting import ON_THREAD, Signal, Waits, complete
from ..tasks.edits import revised
from ..tasks.journal import Journal

with optional_import():
    from ..client import Client
    from ..client.session import RemoteCall, Session, live_sessions

_PATIENCE = 3600  # seconds from the task's end
_TIMEOUT = 5
_making = threading.Lock()
Way = tuple[Session, Mapping[str, str] | None]  # a client, and a call's own headers


class RemoteCancels:
    """Those for one journal's tasks."""

    def __init__(self, journal: Journal) -> None:
        self._journal = weakref.proxy(journal)
        self._threads = journal.threads.pool("canceler", limit=8)
        self._ways: OrderedDict[str | None, Way] = OrderedDict()  # by remote task
        self._under_way: dict[str, object] = {}
        self._retry_at: dict[str, float] = {}
        self._ended = Signal()
        journal.feeds.listeners.append(self._on_write)

    @classmethod
    def of(cls, journal: Journal) -> RemoteCancels:
        """The journal's own."""
        with _making:
            journal.remote_cancels = journal.remote_cancels or cls(journal)
            return journal.remote_cancels

    def remember(self, remote_id: str, session: Session, headers: Mapping[str, str] | None) -> None:
        """Keep a call's client in memory."""
        self._ways[remote_id] = (session, headers)
        if len(self._ways) > self._journal.limits.unfinished:  # other workers have finished most
            self._ways.popitem(last=False)

    def forget(self, remote_id: str | None) -> None:
        """The remote task has finished."""
        self._ways.pop(remote_id, None)

    def begin(self, head: Head) -> None:
        """Cancel the calls of a finished task on a thread, unless that was tried just now."""
        claim = object()
        is_due = self._retry_at.get(head.id, 0) <= monotonic()
        if is_due and self._under_way.setdefault(head.id, claim) is claim:
            self._threads.submit(partial(self._cancel_all, head))

    async def wait(self, waits: Waits) -> None:
        """Give the cancels that are under way some time."""
        await waits.until(self._ended, lambda: not self._under_way, _TIMEOUT)

    def _on_write(self, write: Write, head: Head) -> None:
        if head.calls and head.state in TERMINAL:
            self.begin(head)

    def _cancel_all(self, head: Head) -> None:
        journal = self._journal
        calls = head.calls or {}
        age = journal.clock() - head.updated
        try:
            left = [task for task, (_, address) in calls.items() if not self._cancel(task, address)]
            if left and age < _PATIENCE:
                self._retry_at[head.id] = monotonic() + max(age / 2, 1)
                return
            for task in left:
                logger.warning("Could not cancel task %s of another agent", printable(task))
            self._retry_at.pop(head.id, None)
            if not journal.closed:
                with suppress(A2AError):  # the next sweep does it all again
                    complete(journal.commit(ON_THREAD, head, partial(_without, calls)))
        finally:
            del self._under_way[head.id]
            self._ended.notify()

    def _cancel(self, remote_id: str, address: str) -> bool:
        own = self._ways.get(remote_id)
        sessions = [one for one in live_sessions() if address_of(one.url) == address]
        others: list[Way] = [(one, None) for one in sessions or [Client(address)._session]]
        for session, headers in [own] if own else others:
            call = RemoteCall(session, ON_THREAD, {"headers": headers, "timeout": _TIMEOUT})
            try:
                complete(call.task("cancel", remote_id))
            except A2AError as error:
                is_gone = own and isinstance(error, TaskNotFound)  # to others it is only hidden
                if not (is_gone or isinstance(error, TaskNotCancelable)):
                    continue
            self.forget(remote_id)
            return True
        return False


def address_of(url: str) -> str:
    """A client's URL, without the places where a secret may be."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _without(done: Mapping[str, object], base: Head) -> Write:
    head = revised(base)
    head.calls = {
        task: call for task, call in (base.calls or {}).items() if task not in done
    } or None
    return Write(base, head)
