"""Delivery: in order for each webhook, at least once, and by one worker at a time."""

from __future__ import annotations

import http.client
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from threading import Lock

from ..dialects import Dialects
from ..errors import A2AError
from ..model import ACTIVE, Delivery, Status, Webhook, new_id
from ..model.events import Chunk, Head, Record
from ..support.jsontext import JSONText
from ..support.logs import logger
from ..support.threads import Pool
from ..support.waiting import ON_THREAD, complete
from ..tasks import TaskManager, webhooks
from ..tasks.manager import HEAD_ONLY
from .sender import Push

# Deliveries at once for a URL, a host, a principal and all, so that no slow receiver can take every thread.
_SHARES = (4, 32, 128, 512)
_LONGEST_PAUSE = 600
Lane = tuple[str, str | None]  # a URL, and the owner of the tasks


class Courier:
    def __init__(self, tasks: TaskManager, push: Push, dialects: Dialects) -> None:
        self._tasks, self._push, self._dialects = tasks, push, dialects
        self._lock = Lock()
        self._threads = Pool("push")
        self._known: set[tuple[str, str]] = set()  # the tasks and webhooks that wait or are being served
        self._waiting: dict[Lane, deque[tuple[str, str]]] = {}
        self._busy: Counter[object] = Counter()
        tasks.deliver = self._consider

    def check(self, url: str) -> None:
        self._push.addresses(url)

    def _consider(self, head: Head) -> None:
        for webhook in head.webhooks:
            if webhook.delivery.seq < head.seq and webhook.delivery.not_before <= self._tasks.clock():
                with self._lock:
                    if (key := (head.id, webhook.id)) not in self._known:
                        self._known.add(key)
                        self._waiting.setdefault(lane := (webhook.url, head.owner), deque()).append(key)
                        self._start(lane)

    def _start(self, lane: Lane) -> None:
        accounts = _accounts(lane)
        if any(self._busy[account] >= share for account, share in zip(accounts, _SHARES, strict=True)):
            return
        queue = self._waiting[lane]
        self._threads.submit(partial(self._serve, lane, *queue[0]))
        self._busy.update(accounts)
        queue.popleft()
        del self._waiting[lane]
        if queue:
            self._waiting[lane] = queue  # at the back

    def _serve(self, lane: Lane, task_id: str, webhook_id: str) -> None:
        with suppress(A2AError):  # the task is gone, or the store is away and the sweep will try again
            try:
                self._deliver(task_id, webhook_id)
            finally:
                with self._lock:
                    self._known.remove((task_id, webhook_id))
                    self._busy -= Counter(_accounts(lane))
                    for waiting in list(self._waiting):
                        self._start(waiting)
            if not self._tasks.journal.closed:
                self._consider(self._read(task_id, HEAD_ONLY).head)

    def _deliver(self, task_id: str, webhook_id: str) -> None:
        holder = new_id()

        def note(step: Callable[[Head, Delivery], Delivery]) -> Webhook | None:
            """Save how the delivery stands. None means that this thread has no more to do."""

            def change(head: Head, webhook: Webhook) -> Webhook:
                mine = webhook.delivery.holder == holder or webhook.delivery.not_before <= self._tasks.clock()
                return replace(webhook, delivery=step(head, webhook.delivery)) if mine else webhook

            if self._tasks.journal.closed:
                return None
            edit = partial(webhooks.advance, task_id, webhook_id, change)
            webhook = webhooks.find(complete(self._tasks.journal.write(ON_THREAD, task_id, edit)).head, webhook_id)
            return webhook if webhook and webhook.delivery.holder == holder else None

        webhook = note(partial(self._reached, holder, 0))
        while webhook:
            for seq, payload in self._notifications(task_id, webhook):
                delivered = payload is None or self._post(task_id, webhook, payload)
                webhook = note(partial(self._reached, holder, seq) if delivered else partial(self._failed, seq))
                if not webhook:
                    return

    def _reached(self, holder: str, seq: int, head: Head, delivery: Delivery) -> Delivery:
        if seq > delivery.seq:
            delivery = Delivery(seq)
        if delivery.seq >= head.seq:
            return Delivery(delivery.seq)
        lease = 2 * self._push.timeout + self._tasks.limits.lease
        return replace(delivery, holder=holder, not_before=self._tasks.clock() + lease)

    def _failed(self, seq: int, head: Head, delivery: Delivery) -> Delivery:
        if delivery.failures + 1 < self._push.attempts:
            pause = min(self._push.backoff * 2 ** min(delivery.failures, 30), _LONGEST_PAUSE)
            return Delivery(delivery.seq, delivery.failures + 1, self._tasks.clock() + pause)
        logger.warning("Gave up on a notification for task %s after %d attempts", head.id, self._push.attempts)
        # The latest event, usually the task's end, still gets its own attempts.
        return Delivery(max(seq, head.seq - 1))

    def _notifications(self, task_id: str, webhook: Webhook) -> Iterator[tuple[int, JSONText | None]]:
        """What is due, each with the number of the last event that it covers. None has nothing to send."""
        seq = webhook.delivery.seq
        record = self._read(task_id, seq)
        end = seq + len(record.log)
        if webhook.dialect == "0.3":  # its receivers expect the whole task, which is too much to send for mere progress
            whole = None
            for place, event in enumerate(record.log, seq + 1):
                if type(event) is Status and not (event.state in ACTIVE and (event.message or event.metadata)):
                    whole = whole or self._read(task_id, 0)
                    yield place, self._dialects.v03.got(Record(whole.head, whole.log[:place]), None)
                    seq = place
        else:
            for artifact_id, group in groupby(record.log, lambda event: type(event) is Chunk and event.artifact_id):
                events = list(group)
                if artifact_id:  # a receiver that is behind gets the chunks joined
                    seq += len(events) - 1
                    events = [Chunk(artifact_id, "".join(e.text for e in events if type(e) is Chunk))]
                for event in events:
                    seq += 1
                    yield seq, self._dialects.v1.write_update(record.head, event, False)
        if seq < end or not record.log:
            yield end, None

    def _post(self, task_id: str, webhook: Webhook, payload: JSONText) -> bool:
        headers = {"Content-Type": "application/json" if webhook.dialect == "0.3" else "application/a2a+json"}
        if webhook.token:
            headers["X-A2A-Notification-Token"] = webhook.token
        if webhook.schemes and webhook.credentials:
            headers["Authorization"] = f"{webhook.schemes[0]} {webhook.credentials}"
        try:
            outcome: object = self._push.post(webhook.url, headers, payload.encode())
        except (OSError, ValueError, http.client.HTTPException, A2AError) as error:
            outcome = type(error).__name__  # its text may quote the URL, which may hold a secret
        delivered = isinstance(outcome, int) and 200 <= outcome < 300
        if not delivered:
            logger.info("A notification for task %s was not delivered: %s", task_id, outcome)
        return delivered

    def _read(self, task_id: str, after: int) -> Record:
        return complete(self._tasks.load(ON_THREAD, task_id, after=after))


def _accounts(lane: Lane) -> tuple[object, ...]:
    """What a delivery counts against, in the order of `_SHARES`."""
    url, owner = lane
    return ("url", url), ("host", url.split("/")[2].partition("?")[0].lower()), ("owner", owner), "all"
