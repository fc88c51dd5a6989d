"""The tables, and the migration from format 1. Each function runs in one transaction."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from operator import index
from typing import Any

from ...errors import UnusableStore
from ...model.events import Head
from ...support.jsontext import dumps_exact
from .. import codec
from . import rows

VERSION = 2
TABLES = ("schema", "namespaces", "agents", "tasks", "events")  # `agents` was in format 1
Run = Callable[..., rows.Rows]  # runs a statement with parameters

CREATE_NAMESPACES = "CREATE TABLE @namespaces (agent TEXT PRIMARY KEY)"
CREATE_TASKS = """
    CREATE TABLE @tasks (
        id TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        owner TEXT NOT NULL,
        context TEXT NOT NULL,
        skill TEXT NOT NULL,
        once TEXT,
        created DOUBLE PRECISION NOT NULL,
        state TEXT NOT NULL,
        updated DOUBLE PRECISION NOT NULL,
        expiry DOUBLE PRECISION,
        push_due DOUBLE PRECISION,
        revision BIGINT NOT NULL,
        seq BIGINT NOT NULL,
        size BIGINT NOT NULL,
        lease_id TEXT,
        lease_end DOUBLE PRECISION NOT NULL,
        in_grace_period BOOLEAN NOT NULL,
        fields TEXT NOT NULL
    )"""
# A row holds the events of one write, and `seq` is the number of the last.
_EVENTS = """
    CREATE TABLE @events (
        task TEXT NOT NULL,
        seq BIGINT NOT NULL,
        events TEXT NOT NULL,
        PRIMARY KEY (task, seq)
    )"""
IS_OPEN = "state NOT IN ('completed', 'failed', 'canceled', 'rejected')"
# Each statement fits one index only, so that missing or old statistics cannot mislead the planner.
# A statement that says `owner || ''` does not fit the first, which has all of an owner's tasks.
_INDEXES = (
    "CREATE INDEX @tasks_updated ON @tasks (owner, agent, updated, id)",
    "CREATE INDEX @tasks_context ON @tasks (context, (owner || ''), agent, created, id)",
    f"CREATE INDEX @tasks_open ON @tasks ((owner || ''), agent, created) WHERE {IS_OPEN}",
    "CREATE INDEX @tasks_expiry ON @tasks (agent, expiry) WHERE expiry IS NOT NULL",
    "CREATE INDEX @tasks_push ON @tasks (agent, push_due) WHERE push_due IS NOT NULL",
    "CREATE INDEX @tasks_over ON @tasks (agent, updated) WHERE expiry IS NULL AND push_due IS NULL",
    "CREATE UNIQUE INDEX @tasks_once ON @tasks (once, agent) WHERE once IS NOT NULL",
)


def version(run: Run, prefix: str, columns: Mapping[str, set[str]]) -> int:
    """The format of a database with these tables and columns, or 0 if it has none of ours."""
    if not columns:
        return 0
    found = []
    if "a2a_core_version" in columns.get(prefix + "schema", ()):
        found = run("SELECT a2a_core_version FROM @schema")
    if len(found) != 1:
        raise UnusableStore(
            f"The database has tables that a2a_core did not make ({', '.join(sorted(columns))}); "
            "choose another prefix"
        )
    number: int = found[0][0]
    if number > VERSION:
        raise UnusableStore(
            f"The database has schema version {number}, newer than {VERSION}; upgrade a2a_core"
        )
    return number


def create(run: Run) -> None:
    """Make the tables."""
    run("CREATE TABLE @schema (a2a_core_version INTEGER NOT NULL)")
    run("INSERT INTO @schema VALUES (?)", VERSION)
    for statement in (CREATE_NAMESPACES, CREATE_TASKS, _EVENTS, *_INDEXES):
        run(statement)


def migrate_from_1(run: Run, migrate_tables: Callable[[Run], None]) -> None:
    """Rewrite the heads. The events have the same form in both formats."""
    # Release 0.1 begins every write with one to `@agents`. So this waits for the writes that are
    # under way, and a worker that still runs 0.1 can make no more.
    run("ALTER TABLE @agents RENAME TO @namespaces")
    migrate_tables(run)
    for statement in _INDEXES:
        run(statement)
    run("UPDATE @schema SET a2a_core_version = 2")


def migrated_tasks(run: Run, table: str, seq: str) -> Iterator[rows.Rows]:
    """The rows of a table of format 1 in the new form, in batches. `seq` names that column."""
    select = f"SELECT {', '.join(rows.FIXED)}, state, updated, {seq}, head FROM {table}"
    last_id = ""
    while old := run(f"{select} WHERE id > ? ORDER BY id LIMIT 1000", last_id):
        yield [_migrated(row) for row in old]
        last_id = old[-1][0]


def _migrated(old: tuple[Any, ...]) -> tuple[Any, ...]:
    *fixed, state, updated, seq, text = old
    try:
        row = rows.to_row("", _head_from_1(text))
    except rows.DAMAGE:  # it is kept, in a form that no reader takes for a head
        fields = dumps_exact({"damaged": str(text)})
        return (*fixed, state, updated, None, None, 1, seq, 0, None, 0.0, False, fields)
    return (*fixed, *(row[name] for name in rows.CHANGING))


def _head_from_1(text: str) -> Head:
    stored = json.loads(text)
    moved = {name: stored.pop(name, 0) for name in ("seq", "size", "run", "lease", "doubted")}
    head = codec.read_head(dumps_exact(stored))
    head.revision = 1
    head.seq = index(moved["seq"])
    head.size = index(moved["size"])
    head.lease_end = moved["lease"]
    head.in_grace_period = bool(moved["doubted"])
    if moved["run"]:
        head.lease_id = "format-1"
        head.restartable = True  # it was not stored: a worker that has the skill decides
    numbers = [head.seq, head.size, head.lease_end, head.updated, head.deadline]
    numbers += [webhook.delivery.not_before for webhook in head.webhooks]
    if not all(0 <= number < 2**63 for number in numbers):  # a column would refuse it
        raise ValueError("a number is out of range")
    return head
