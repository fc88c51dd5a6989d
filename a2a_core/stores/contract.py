"""What every store must do. To test your own with pytest or unittest:

class TestMyStore(StoreContract, unittest.TestCase):
    def new_store(self):
        return MyStore(...)  # on an empty database
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Thread
from typing import Any
from unittest import SkipTest

from ..model import Artifact, Delivery, Message, Part, Status, TaskState, Webhook, new_id
from ..model.events import Chunk, Event, Head, Record, SavedState, Turn
from ..model.limits import Limits
from .base import Query, Store

_ODD = "'\"%s?@\\\0\n\ud800é😀"
_PARTS = [Part(""), Part(data=False), Part(data={_ODD: [10**30, 1.0]}), Part(raw=b"\0", filename=_ODD), Part(url="u")]
_MESSAGE = Message(_PARTS, "system", _ODD, "t", "c", {"a": None}, ("e",), ("r",))
EVENTS: Sequence[Event] = (
    Turn([_MESSAGE], {"p": 1}, {"m": 2}, ("text/plain",), ("e",), '"id"'),
    Status(TaskState.WORKING, 1.5, _MESSAGE, {"k": 0}, -32602, restarted=True),
    Artifact(_PARTS, "a", "name", "description", {"k": 1}, ("e",)),
    Chunk("a", _ODD),
    Chunk("a", "x"),
    Chunk("b", "y"),
    SavedState("{}"),
)


class StoreContract:
    def new_store(self) -> Store:
        raise NotImplementedError

    @contextmanager
    def opened(self, store: Store | None = None, agent: str = "agent") -> Iterator[Store]:
        view = (store or self.new_store()).open(agent, Limits())
        try:
            yield view
        finally:
            view.close()

    def test_heads_and_events_come_back_whole(self) -> None:
        with self.opened() as store:
            head = _add(store, EVENTS[:2], owner=_ODD * 200, context_id=_ODD, skill=_ODD, doubted=True, run=2)
            head = _append(store, head.id, EVENTS[2:])
            for after in range(len(EVENTS) + 2):
                assert store.read(head.id, after) == Record(head, list(EVENTS[after:]))
            assert store.read(_ODD) is None
            assert store.find(Query(_ODD * 200, _ODD, _ODD)) == [head]

    def test_a_transaction_sees_its_own_saves(self) -> None:
        with self.opened() as store:
            earlier = _add(store, once_key="old")
            head = _head(once_key="new")
            with store.transaction([head.id]) as tx:
                assert (tx.head(head.id), tx.head_by_key("new"), tx.unfinished(None)) == (None, None, 1)
                tx.save(head, EVENTS[:1])
                assert (tx.head(head.id), tx.head_by_key("new"), tx.unfinished(None)) == (head, head, 2)
                assert tx.head_by_key("old") == earlier
                tx.save(replace(earlier, state=TaskState.FAILED), ())
                assert (tx.unfinished(None), tx.unfinished("")) == (1, 0)

    def test_transactions_exclude_each_other(self) -> None:
        with self.opened() as store:
            task_id = _add(store).id
            threads = [
                Thread(target=lambda: [_append(store, task_id, EVENTS[3:4]) for _ in range(10)]) for _ in range(4)
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            record = store.read(task_id)
            assert record and record.head.seq == len(record.log) == 41

    def test_queries_filter_order_and_page(self) -> None:
        with self.opened() as store:
            _add(store, owner="other", context_id="c")
            first = _add(store, id="1", created=3, updated=1, context_id="c")
            second = _add(store, id="2", created=2, updated=2, skill="s", state=TaskState.COMPLETED)
            third = _add(store, id="3", created=1, updated=2, context_id="c")
            for query, found, total in [
                (Query(None), [third, second, first], 3),
                (Query(None, order="created"), [first, second, third], 3),
                (Query(None, context_id="c"), [third, first], 2),
                (Query(None, skill="s"), [second], 1),
                (Query(None, states=[TaskState.COMPLETED, TaskState.FAILED]), [second], 1),
                (Query(None, updated_since=2), [third, second], 2),
                (Query(None, before=(2, "3"), limit=1), [second], 3),
                (Query(None, created=(2, 3)), [second], 1),
                (Query(None, offset=2), [first], 3),
                (Query(""), [], 0),
            ]:
                assert (store.find(query), store.census(query).total) == (found, total), query
            census = store.census()
            assert (census.counts, census.last_update) == ({TaskState.SUBMITTED: 3, TaskState.COMPLETED: 1}, 2)

    def test_what_is_due_and_what_is_purged(self) -> None:
        with self.opened() as store:
            late, leased = _add(store, deadline=10), _add(store, deadline=99, lease=20)
            old = _add(store, state=TaskState.FAILED, updated=1, once_key="key")
            recent = _add(store, state=TaskState.FAILED, updated=50)
            webhook = Webhook("url", "id", "token", ("Bearer",), "secret", "0.3", Delivery(0, 1, 30, "holder"))
            undelivered = _add(store, state=TaskState.FAILED, updated=1, webhooks=(webhook,))
            assert [set(store.due(now)) for now in (9, 10, 20)] == [set(), {late.id}, {late.id, leased.id}]
            assert undelivered.id in store.due(30)
            store.purge(50)
            assert store.read(undelivered.id, 1) == Record(undelivered, [])
            assert [store.read(head.id) is None for head in (late, leased, old, recent)] == [False, False, True, False]
            with store.transaction([]) as tx:
                assert tx.head_by_key("key") is None

    def test_a_shared_store_shows_commits_to_the_same_agent_only(self) -> None:
        store = self.new_store()
        if not store.shared:
            raise SkipTest("the store is not shared")
        with self.opened(store) as one, self.opened(store) as two, self.opened(store, "other") as stranger:
            version, _ = two.changes(None)
            head = _add(one, once_key="key")
            version, changed = two.changes(version)
            assert (changed, two.changes(version)[1]) == ({head.id: 1}, {})
            with suppress(ZeroDivisionError), one.transaction([head.id]) as tx:
                tx.save(replace(head, seq=2), EVENTS[3:4])
                raise ZeroDivisionError
            assert two.read(head.id) == Record(head, list(EVENTS[:1]))
            assert (stranger.read(head.id), stranger.find(Query(None)), stranger.due(1e12)) == (None, [], [])
            with stranger.transaction([head.id]) as tx:
                assert (tx.head(head.id), tx.head_by_key("key"), tx.unfinished(None)) == (None, None, 0)


def _head(**fields: Any) -> Head:
    return replace(Head(new_id(), new_id(), None, "skill", 0.5, 300, seq=1, deadline=1e9), **fields)


def _add(store: Store, events: Sequence[Event] = EVENTS[:1], **fields: Any) -> Head:
    head = _head(seq=len(events), **fields)
    with store.transaction([head.id]) as tx:
        tx.save(replace(head), events)
    return head


def _append(store: Store, task_id: str, events: Sequence[Event]) -> Head:
    with store.transaction([task_id]) as tx:
        head = tx.head(task_id)
        assert head
        head.seq += len(events)
        tx.save(head, events)
    return replace(head)
