"""Delivery: in order for each webhook, at least once, and by one worker at a time.

A webhook is a cursor on its task's log, kept in the head, so what is undelivered survives a crash.
"""

from __future__ import annotations

import http.client
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from ..errors import A2AError
from ..model import ACTIVE, Delivery, Status, Webhook, new_id
from ..model.events import Chunk, Event, Head
from ..model.snapshots import Record
from ..protocol.v03 import V03
from ..protocol.v1 import V1
from ..stores.base import HEAD_ONLY, Write
from ..support.jsontext import dumps
from ..support.logs import logger
from ..support.threads import Pool
from ..support.waiting import ON_THREAD, Signal, Waits, complete
from ..tasks.journal import Journal, out_of_threads
from .sender import Push
from .webhook_edits import find_webhook, replace_webhook

_LONGEST_PAUSE = 600
_BATCH = 500
_V1 = V1()
_V03 = V03()
_NOT_DELIVERED = "A notification for task %s was not delivered: %s"
# With these a receiver is there, and refuses one notification. The next must not wait for a day.
_REFUSALS = (400, 413, 415, 422)
_ATTEMPTS_IF_REFUSED = 10
Move = Callable[[Head, Delivery], Delivery]
Notification = tuple[int, object]  # the last event that it covers, and what to post
Account = tuple[str, Hashable]
_SHARES = {"url": 4, "host": 32, "owner": 128, "all": 512}  # deliveries at once


class Courier:
    """It learns of this process's commits at once, and of all else from its own sweep."""

    def __init__(self, journal: Journal, push: Push) -> None:
        self._ticker = journal.threads.ticker("push-sweep", min(1, journal.limits.lease / 4))
        self._journal = journal
        self._push = push
        self._shares = Shares()
        self._lock = threading.Lock()
        self._pending: set[tuple[str, str]] = set()  # the tasks and webhooks queued or being served
        self._all_pending: set[str] = set()  # the tasks whose only webhook is among those
        self._served = Signal()
        journal.feeds.listeners.append(lambda write, head: self._consider(head))

    def start(self) -> None:
        """Begin to sweep."""
        try:
            self._ticker.add(self.sweep)
        except RuntimeError as error:
            raise out_of_threads() from error

    def stop(self) -> None:
        """Sweep no more."""
        self._ticker.remove(self.sweep)

    def sweep(self) -> None:
        """Begin the deliveries that are due: retries, and those that a dead worker left."""
        calls = self._journal.calls
        with suppress(A2AError):  # it is logged, and the next sweep tries again
            due = calls.call(calls.store.due, "push_due", self._journal.clock())
            # So that a backlog is not read again at every sweep.
            new = [task_id for task_id in due if task_id not in self._all_pending]
            for start in range(0, len(new), _BATCH):
                wanted = dict.fromkeys(new[start : start + _BATCH], HEAD_ONLY)
                for record in calls.call(calls.store.read, wanted).values():
                    if isinstance(record, Record):
                        self._consider(record.head)

    async def wait(self, waits: Waits, timeout: float, task_id: str | None) -> None:
        """Wait for this process's deliveries of one task, or of all."""

        def are_done() -> bool:
            return not any(task_id in (None, pending) for pending, _ in self._pending.copy())

        await waits.until(self._served, are_done, timeout)

    def _consider(self, head: Head) -> None:
        for webhook in head.webhooks:
            delivery = webhook.delivery
            if delivery.seq >= head.seq or delivery.not_before > self._journal.clock():
                continue
            with self._lock:
                if (head.id, webhook.id) in self._pending:
                    continue
                self._pending.add((head.id, webhook.id))
                if len(head.webhooks) == 1:
                    self._all_pending.add(head.id)
            try:
                self._shares.submit(webhook.url, head.owner, partial(self._serve, head, webhook.id))
            except RuntimeError:  # no thread can start, and a sweep will try again
                self._forget(head.id, webhook.id)

    def _forget(self, task_id: str, webhook_id: str) -> None:
        with self._lock:
            self._pending.remove((task_id, webhook_id))
            self._all_pending.discard(task_id)

    def _serve(self, head: Head, webhook_id: str) -> None:
        with suppress(A2AError):  # the task is gone, or the store is away and a sweep will return
            try:
                self._deliver(head, webhook_id)
            finally:
                self._forget(head.id, webhook_id)
            if not self._journal.closed:
                self._consider(self._read(head.id, HEAD_ONLY).head)
        self._served.notify()

    def _deliver(self, head: Head, webhook_id: str) -> None:
        holder = new_id()

        def save(step: Move) -> Webhook | None:
            """Commit how the delivery stands. None means that this thread has no more to do."""
            nonlocal head
            if self._journal.closed:
                return None
            edit = partial(self._advance, webhook_id, holder, step)
            head = complete(self._journal.commit(ON_THREAD, head, edit))
            webhook = find_webhook(head, webhook_id)
            return webhook if webhook and webhook.delivery.holder == holder else None

        webhook = save(partial(self._reached, holder, 0))
        while webhook:
            record = self._read(head.id, webhook.delivery.seq)
            head = record.head
            for seq, payload in self._notifications(record, webhook):
                status = 200 if payload is None else self._post(head.id, webhook, payload)
                if status and 200 <= status < 300:
                    webhook = save(partial(self._reached, holder, seq))
                else:
                    webhook = save(partial(self._failed, seq, status))
                if not webhook:
                    return

    def _advance(self, webhook_id: str, holder: str, step: Move, base: Head) -> Write | None:
        webhook = find_webhook(base, webhook_id)
        if webhook is None:
            return None
        delivery = webhook.delivery
        if delivery.holder != holder and delivery.not_before > self._journal.clock():
            return None  # another worker has it
        moved = replace(webhook, delivery=step(base, delivery))
        return replace_webhook(self._journal.edits, webhook, moved, base)

    def _reached(self, holder: str, seq: int, head: Head, delivery: Delivery) -> Delivery:
        if seq > delivery.seq:
            delivery = Delivery(seq)
        if delivery.seq >= head.seq:
            return Delivery(delivery.seq)
        lease = 2 * self._push.timeout + self._journal.limits.lease
        return replace(delivery, holder=holder, not_before=self._journal.clock() + lease)

    def _failed(self, seq: int, status: int | None, head: Head, delivery: Delivery) -> Delivery:
        attempts = self._push.attempts
        if status in _REFUSALS:
            attempts = min(attempts, _ATTEMPTS_IF_REFUSED)
        if delivery.failures + 1 < attempts:
            pause = min(self._push.backoff * 2 ** min(delivery.failures, 30), _LONGEST_PAUSE)
            return Delivery(delivery.seq, delivery.failures + 1, self._journal.clock() + pause)
        logger.warning("Gave up on a notification for task %s after %d attempts", head.id, attempts)
        # The latest event, usually the task's end, still gets its own attempts.
        return Delivery(max(seq, head.seq - 1))

    def _notifications(self, news: Record, webhook: Webhook) -> Iterator[Notification]:
        """What to post for the events that the webhook has not had."""
        if webhook.dialect == "0.3":
            notifications = self._whole_tasks(news, webhook.delivery.seq)
        else:
            notifications = self._updates(news, webhook.delivery.seq)
        reached = None
        for reached, payload in notifications:
            yield reached, payload
        if reached != news.head.seq:
            yield news.head.seq, None

    def _whole_tasks(self, news: Record, after: int) -> Iterator[Notification]:
        """Receivers of 0.3 expect the whole task, which is too much to send for mere progress."""
        whole = None
        for seq, event in enumerate(news.log, after + 1):
            if type(event) is Status and not _is_progress(event):
                whole = whole or self._read(news.head.id, 0)
                yield seq, _V03.get_result(Record(whole.head, whole.log[:seq]), None)

    def _updates(self, news: Record, after: int) -> Iterator[Notification]:
        """A receiver that is behind gets the chunks joined."""
        write = _V1.write_update
        seq = after
        for artifact_id, group in groupby(news.log, _chunked_artifact):
            events = list(group)
            if artifact_id is None:
                for event in events:
                    seq += 1
                    yield seq, write(news.head, event, False)
            else:
                seq += len(events)
                text = "".join(event.text for event in events if type(event) is Chunk)
                yield seq, write(news.head, Chunk(artifact_id, text), False)

    def _post(self, task_id: str, webhook: Webhook, payload: object) -> int | None:
        """The receiver's status, if it answered."""
        media_type = "application/json" if webhook.dialect == "0.3" else "application/a2a+json"
        headers = {"Content-Type": media_type}
        if webhook.token:
            headers["X-A2A-Notification-Token"] = webhook.token
        if webhook.schemes and webhook.credentials:
            headers["Authorization"] = f"{webhook.schemes[0]} {webhook.credentials}"
        try:
            status = self._push._post(webhook.url, headers, dumps(payload).encode())
        except (OSError, ValueError, http.client.HTTPException, A2AError) as error:
            # Its text may quote the URL, which may hold a secret.
            logger.info(_NOT_DELIVERED, task_id, type(error).__name__)
            return None
        if not 200 <= status < 300:
            logger.info(_NOT_DELIVERED, task_id, status)
        return status

    def _read(self, task_id: str, after: int) -> Record:
        return complete(self._journal.read(ON_THREAD, task_id, after))


def _is_progress(status: Status) -> bool:
    return status.state in ACTIVE and bool(status.message or status.metadata)


def _chunked_artifact(event: Event) -> str | None:
    return event.artifact_id if type(event) is Chunk else None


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
