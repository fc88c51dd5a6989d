"""What every store must do. To test your own with pytest or unittest:

class TestMyStore(StoreContract, unittest.TestCase):
    def new_store(self):
        return MyStore(...)  # on an empty database
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import SkipTest

from ..errors import TaskNotFound
from ..model import Artifact, Delivery, Message, Part, Status, TaskState, Webhook, new_id
from ..model.events import Chunk, Event, Head, SavedState, Step, Turn, UnknownEvent
from ..model.identity import Origin
from ..model.limits import Limits
from ..model.snapshots import Record
from .base import HEAD_ONLY, Query, Refusal, Store, Write

__all__ = ["StoreContract"]

_ODD = "'\"%s?@\\\0\n\ud800é😀"
_PARTS = [
    Part(""),
    Part(data=False),
    Part(data={_ODD: [10**30, 1.0]}, metadata={"k": 1}),
    Part(raw=b"\0", filename=_ODD, media_type="m"),
    Part(url="u"),
]
_MESSAGE = Message(_PARTS, "system", _ODD, "t", "c", {"a": None}, ("e",), ("r",))
EVENTS: Sequence[Event] = (
    Turn(
        [_MESSAGE],
        {"p": 1},
        {"m": 2},
        ("text/plain",),
        ("e",),
        '"id"',
        ("s",),
        {"c": 3},
        {"t": "4"},
        Origin.STDIO,
    ),
    Status(TaskState.WORKING, 1.5, _MESSAGE, {"k": 0}, -32602, restarted=True),
    Artifact(_PARTS, "a", "name", "description", {"k": 1}, ("e",), append=True, last_chunk=True),
    Chunk("a", _ODD),
    Chunk("a", "x"),
    Chunk("b", "y"),
    SavedState("{}"),
    Step(_ODD, "digest", "[1]"),
    UnknownEvent({"Later": 1}),
)
_CHUNK = EVENTS[4:5]
_FAILED = TaskState.FAILED


class StoreContract:
    """The tests that every store must pass. Subclass it, and give it `new_store`."""

    def new_store(self) -> Store:
        """A store that holds no tasks."""
        raise NotImplementedError

    @contextmanager
    def _opened(
        self, store: Store | None = None, agent: str = "agent", **limits: Any
    ) -> Iterator[Store]:
        """A store as one agent uses it, closed at the end."""
        view = (store or self.new_store()).open(agent, Limits(**limits))
        try:
            yield view
        finally:
            view.close()

    def test_heads_and_events_come_back_whole(self) -> None:
        with self._opened() as store:
            lease = {"lease_id": "l", "lease_end": 2.5, "in_grace_period": True}
            names = {"owner": _ODD * 200, "context_id": _ODD, "skill": _ODD, "once_key": "k"}
            first = _add(store, EVENTS[:2], restarts=1, unknown={"later": 1}, **lease, **names)
            head = _kept(store, _change(first, EVENTS[2:], state=_FAILED, restartable=True))
            for after in range(len(EVENTS) + 2):
                record = _read(store, head.id, after)
                assert repr(record) == repr(Record(head, list(EVENTS[after:])))
            assert isinstance(store.read({_ODD: 0})[_ODD], TaskNotFound)
            assert store.find(Query(_ODD * 200, _ODD, _ODD)) == [Record(head, [])]

    def test_a_stale_write_is_refused_and_its_group_goes_on(self) -> None:
        with self._opened() as store:
            revised, grown, same = (_add(store) for _ in range(3))
            _kept(store, _change(revised, skill="skill"))
            _kept(store, _change(grown, _CHUNK, revision=grown.revision))
            writes = [_change(head, _CHUNK) for head in (revised, grown, same, _head(revision=1))]
            stale = Refusal.STALE
            assert store.write(writes) == [stale, stale, writes[2].head, stale]
            assert store.write([_new(id=same.id)]) == [stale]
            assert store.write([_change(replace(_add(store), lease_id="another"))]) == [stale]
            assert [len(_read(store, head.id).log) for head in (revised, grown, same)] == [1, 2, 2]

    def test_a_write_at_the_end_follows_output_but_no_other_change(self) -> None:
        with self._opened() as store:
            base = _add(store, lease_id="l", lease_end=5)
            _kept(store, _change(base, _CHUNK, revision=base.revision, lease_end=9))
            note = replace(_change(base, restarts=1), at_end=True)
            noted = _kept(store, note)
            assert (noted.seq, noted.size, noted.lease_end) == (2, 20, 9)
            assert store.write([note]) == [Refusal.STALE]
            _kept(store, _change(noted, _CHUNK, revision=noted.revision))
            end = _change(noted, EVENTS[1:2], state=_FAILED, lease_id=None, lease_end=0)
            ended = _kept(store, replace(end, at_end=True))
            assert (ended.seq, ended.size, ended.lease_end) == (4, 40, 0)
            assert _read(store, base.id, 2) == Record(ended, [*_CHUNK, EVENTS[1]])

    def test_of_racing_writes_one_holds(self) -> None:
        with self._opened() as store, ThreadPoolExecutor(4) as pool:
            head = _add(store)
            for round_ in range(10):
                changes = [[_change(head, _CHUNK), _new(once_key=f"{round_}")] for _ in range(4)]
                outcomes = list(pool.map(store.write, changes))
                (head,) = (first for first, _ in outcomes if isinstance(first, Head))
                assert sum(isinstance(second, Head) for _, second in outcomes) == 1
            assert len(_read(store, head.id).log) == 11

    def test_a_once_key_and_the_limit_on_unfinished_tasks(self) -> None:
        with self._opened(unfinished=2) as store:
            outcomes = store.write([_new(once_key="k"), _new(once_key="k")])
            (first,) = (head for head in outcomes if isinstance(head, Head))
            assert Refusal.STALE in outcomes
            assert store.find(Query(None, once_key="k")) == [Record(first, [])]
            outcomes = store.write([_new(), _new(), _new(owner=""), _new(once_key="k")])
            assert outcomes.count(Refusal.TOO_MANY) == 1
            assert outcomes[3] is Refusal.STALE  # a retry is no new task
            _kept(store, _change(first, state=_FAILED))
            _add(store)

    def test_only_news_and_what_is_gone_is_polled(self) -> None:
        with self._opened() as store:
            quiet, busy = _add(store), _add(store, EVENTS[:2])
            news = store.read({quiet.id: 1, busy.id: 1, "gone": 1}, news_only=True)
            assert isinstance(news.pop("gone"), TaskNotFound)
            assert news == {busy.id: Record(busy, [EVENTS[1]])}
            assert store.read({quiet.id: 2}, news_only=True) == {quiet.id: Record(quiet, [])}

    def test_queries_filter_order_and_page(self) -> None:
        with self._opened() as store:
            _add(store, owner="other", context_id="c")
            third = _add(store, id="3", created=1, updated=2, context_id="c")
            second = _add(store, id="2", created=2, updated=2, skill="s", state=_FAILED)
            first = _add(store, id="1", created=3, updated=1, context_id="c")
            for query, heads, total in [
                (Query(None), [third, second, first], 3),
                (Query(None, order="created"), [first, second, third], 3),
                (Query(None, context_id="c"), [third, first], 2),
                (Query(None, skill="s"), [second], 1),
                (Query(None, states=[TaskState.COMPLETED, _FAILED]), [second], 1),
                (Query(None, updated_since=2), [third, second], 2),
                (Query(None, before=(2, "3"), limit=1), [second], 3),
                (Query(None, created=(2, 3)), [second], 1),
                (Query(None, offset=2), [first], 3),
                (Query(""), [], 0),
            ]:
                assert store.find(query) == [Record(head, []) for head in heads], query
                assert store.census(query).total == total, query
            census = store.census()
            assert census.counts == {TaskState.SUBMITTED: 3, _FAILED: 1}
            assert census.last_update == 2

    def test_a_conversation_is_in_the_order_of_its_commits_whatever_the_clocks(self) -> None:
        with self._opened() as store:
            _add(store, owner="other", context_id="c", created=100)
            heads = [_add(store, context_id="c", created=created) for created in (5, 3, 4, 6, 6)]
            found = store.find(Query(None, "c", order="created"))
            assert found == [Record(head, []) for head in reversed(heads)]
            assert [round(head.created) for head in heads] == [5, 5, 5, 6, 6]

    def test_logs_are_found_up_to_a_size(self) -> None:
        with self._opened() as store:
            for updated in range(3):
                _add(store, EVENTS[:2], updated=updated)
            for log_bytes, lengths in [(1, [2, 0, 0]), (40, [2, 2, 0]), (60, [2, 2, 2])]:
                found = store.find(Query(None, log_bytes=log_bytes))
                assert [len(r.log) for r in found if isinstance(r, Record)] == lengths
            queries = [Query(None, log_bytes=40), Query("nobody"), Query(None, offset=1)]
            assert store.find_each(queries) == list(map(store.find, queries))

    def test_what_is_due_and_what_is_purged(self) -> None:
        with self._opened() as store:
            leased = _add(store, deadline=1, lease_id="l", lease_end=20)
            late = _add(store, deadline=10)
            old = _add(store, state=_FAILED, updated=1, once_key="key")
            recent = _add(store, state=_FAILED, updated=1e6)
            delivery = Delivery(0, 1, 30, "holder")
            hook = Webhook("url", "id", "token", ("Bearer",), "secret", "0.3", delivery, {"a": 1})
            undelivered = _add(store, state=_FAILED, updated=1e6 - 1, webhooks=(hook,))
            expiring = [store.due("expiry", now) for now in (9, 10, 30)]
            assert expiring == [[], [late.id], [late.id, leased.id]]
            assert [store.due("push_due", now) for now in (29, 30)] == [[], [undelivered.id]]
            store.purge(1e6)
            assert _read(store, undelivered.id, HEAD_ONLY) == Record(undelivered, [])
            found = store.read({head.id: 0 for head in (late, leased, old, recent)})
            assert [key for key in found if not isinstance(found[key], Record)] == [old.id]
            _add(store, once_key="key")

    def test_a_shared_store_renews_only_the_lease_that_holds(self) -> None:
        with self._opened(self._shared_store()) as store:
            held = _add(store, lease_id="a", lease_end=1, in_grace_period=True)
            taken = _add(store, lease_id="b", lease_end=1)
            store.renew({held.id: "a", taken.id: "earlier"}, 9)
            assert _read(store, held.id).head == replace(held, lease_end=9, in_grace_period=False)
            assert store.due("expiry", 8) == [taken.id]

    def test_a_shared_store_shows_commits_to_the_same_agent_only(self) -> None:
        store = self._shared_store()
        with self._opened(store) as one, self._opened(store) as two:
            head = _add(one, once_key="key")
            assert _read(two, head.id) == Record(head, list(EVENTS[:1]))
            with self._opened(store, "other") as stranger:
                assert isinstance(stranger.read({head.id: 0})[head.id], TaskNotFound)
                assert stranger.find(Query(None)) == []
                assert stranger.due("expiry", 1e12) == []
                assert stranger.write([_change(head, _CHUNK)]) == [Refusal.STALE]
                _add(stranger, once_key="key")

    def _shared_store(self) -> Store:
        store = self.new_store()
        if not store.shared:
            raise SkipTest("the store is not shared")
        return store


def _head(**fields: Any) -> Head:
    head = Head(new_id(), new_id(), None, "skill", 0.5, 300.0, deadline=1e9, lease_end=0.0)
    return replace(head, **fields)


def _change(base: Head, events: Sequence[Event] = (), **fields: Any) -> Write:
    """A write in which each event has the size 10."""
    head = replace(base, revision=base.revision + 1, seq=base.seq + len(events))
    head.size += 10 * len(events)
    return Write(base, replace(head, **fields), events)


def _new(events: Sequence[Event] = EVENTS[:1], **fields: Any) -> Write:
    return _change(_head(**fields), events)


def _add(store: Store, events: Sequence[Event] = EVENTS[:1], **fields: Any) -> Head:
    return _kept(store, _new(events, **fields))


def _kept(store: Store, write: Write) -> Head:
    (outcome,) = store.write([write])
    assert isinstance(outcome, Head), outcome
    return outcome


def _read(store: Store, task_id: str, after: int = 0) -> Record:
    record = store.read({task_id: after})[task_id]
    assert isinstance(record, Record), record
    return record
