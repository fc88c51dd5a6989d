"""A large database, and the calls of a store whose cost must not grow with it."""

import time
from functools import partial

from a2a_core import Limits, Message, Part, TaskManager
from a2a_core.model.events import Head, Turn
from a2a_core.stores.base import Query, Write

LIVE = 200
# Copies of one finished task, half of them its owner's. Both databases take this.
_COPIES = """
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {total})
    INSERT INTO a2a_tasks
    SELECT
        'copy-' || n, agent, CASE WHEN n % 2 = 0 THEN owner ELSE owner || (n % 1000) END,
        'context-' || (n / 20), skill, 'once-' || n, created - n, state, updated - n, expiry,
        push_due, revision, seq, size, lease_id, lease_end, in_grace_period, fields
    FROM numbers, a2a_tasks WHERE id = '{task_id}';
    INSERT INTO a2a_events
    SELECT t.id, e.seq, e.events FROM a2a_tasks t, a2a_events e
    WHERE t.id LIKE 'copy-%' AND e.task = '{task_id}';
"""


def seed(store):
    """Make one finished task, and give a function from a number to the script that copies it."""
    tasks = TaskManager(store)
    task_id = tasks.cancel(tasks.create("hi", owner="alice").id).id
    tasks.close()
    return lambda total: _COPIES.format(total=total, task_id=task_id)


def hot_calls(store):
    """Yield each call's name, the indexes that it should use, and the call."""
    store = store.open("tasks", Limits())
    now = time.time()
    turn = [Turn([Message([Part("hi")])])]

    def write(base):
        head = base.copy()
        head.revision += 1
        head.seq += 1
        head.lease_id = "lease"
        head.lease_end = now + 60
        return Write(base, head, turn)

    def new_tasks(name, total):
        return [write(Head(f"{name}{n}", "c", f"alice{n}", "s", now, 60, once_key=f"{name}{n}")) for n in range(total)]

    def find(**fields):
        return partial(store.find, Query("alice", log_bytes=1 << 20, **fields))

    live = store.write(new_tasks("live", LIVE))
    group = [*map(write, live[: LIVE // 2]), *new_tasks("new", LIVE // 2)]
    ids = [head.id for head in live]
    chat = {"context_id": "context-7", "order": "created", "before": (now, "z")}
    oldest = store._select("SELECT min(updated) FROM @tasks WHERE expiry IS NULL")[0][0]
    calls = [
        ("lone write", "open once context", partial(store.write, new_tasks("lone", 1))),
        ("group", "pkey open once context", partial(store.write, group)),
        ("get", "pkey events", partial(store.read, {"copy-7": 0})),
        ("poll", "pkey events", partial(store.read, dict.fromkeys(ids, 1), True)),
        ("renew", "pkey", partial(store.renew, dict.fromkeys(ids, "lease"), now + 60)),
        ("page", "updated events", find(limit=101)),
        ("later page", "updated events", find(limit=101, before=(now - 9000, "z"))),
        ("conversation", "context events", find(**chat)),
        ("page of a context", "context events", find(context_id="context-7")),
        ("count of a context", "context", partial(store.census, Query("alice", "context-7"))),
        ("once", "once events", find(once_key="once-8")),
        ("expiry", "expiry", partial(store.due, "expiry", now)),
        ("push", "push", partial(store.due, "push_due", now)),
        ("purge", "over pkey events", partial(store.purge, oldest + 100)),
    ]
    for name, indexes, call in calls:
        yield name, set(map(_index_name, indexes.split())), call
    store.close()


def _index_name(short):
    return "a2a_events_pkey" if short == "events" else f"a2a_tasks_{short}"
