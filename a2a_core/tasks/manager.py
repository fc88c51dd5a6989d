"""Tasks for a program to read and change itself, with an agent or without one."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from ..model import Artifact, Message, Status, Task, TaskState, new_id
from ..model.content import as_part, checked_artifact, checked_message, checked_status
from ..model.events import Event, Turn, status
from ..model.identity import principal_name
from ..model.limits import Limits
from ..model.snapshots import Record
from ..model.updates import Updates
from ..stores.base import Store
from ..stores.memory import MemoryStore
from ..support.waiting import ON_THREAD, Waits, complete
from .cursors import Cursor
from .notices import Observer
from .repository import ANYONE, Repository, open_repository


class TaskManager:
    """The state machine, with a store behind it. Any thread may use it.

    Create it in the process that uses it, not before a fork. A background thread expires and
    deletes tasks. If you pass your own `clock`, call `sweep` after you advance it. With a SQL store
    its methods block, so call them on a thread. Only the updates of `follow` can be awaited.

    Args:
        store: Where the tasks are kept. The default is a new `MemoryStore`.
        name: What tells these tasks from others in a database.
        limits: The bounds on their number, size and age.
        clock: Gives the time in seconds.
        observer: Gets a `Notice` of each change of state.
    """

    def __init__(
        self,
        store: Store | None = None,
        *,
        name: str = "tasks",
        limits: Limits | None = None,
        clock: Callable[[], float] = time.time,
        observer: Observer | None = None,
    ) -> None:
        store = MemoryStore() if store is None else store
        self._tasks = open_repository(store, name, limits or Limits(), clock, observer)
        self._is_awake = False

    @property
    def store(self) -> Store:
        """The store, as this process has opened it."""
        return self._tasks.journal.store

    def create(
        self,
        message: Message | str,
        *,
        skill: str = "",
        owner: str | None = None,
        ttl: float | None = None,
    ) -> Task:
        """A new task in the state `submitted`.

        Args:
            message: What the task is asked.
            skill: The id of the skill that it is for. No skill is run.
            owner: The principal's name.
            ttl: The seconds that it may be silent, in place of `Limits.ttl`.

        Raises:
            ValueError: `skill` or `ttl` is not valid.
            Unavailable: The store is full or down, or the owner has too many unfinished tasks.
        """
        if isinstance(message, str):
            message = Message([as_part(message)])
        message = checked_message(message)
        if not isinstance(skill, str) or not (ttl is None or 0 < ttl < 1e10):
            raise ValueError("skill must be a str, and ttl a positive, finite number of seconds")
        journal = self._awake().journal
        head = journal.new_head(message.context_id, principal_name(owner), skill, ttl)
        edit = partial(journal.edits.take_turn, Turn([message]), None)
        complete(journal.commit(ON_THREAD, head, edit))
        return self.get(head.id)

    def transition(self, task_id: str, state: TaskState | str, text: str | None = None) -> Task:
        """Move the task `task_id` to `state`, with `text` as its status message.

        Returns:
            The task after the move.

        Raises:
            TaskNotFound: There is no such task.
            UnsupportedOperation: A skill is running it, and `state` would not end it.
            InvalidTransition: The state table does not allow the move.
        """
        self.add_event(task_id, status(TaskState(state), text and str(text)))
        return self.get(task_id)

    def add_artifact(self, task_id: str, artifact: Artifact | str) -> None:
        """Add an `artifact`, or text, to the task `task_id`.

        Raises:
            TaskNotFound: There is no such task.
            UnsupportedOperation: A skill is running it, or it has finished.
        """
        if isinstance(artifact, str):
            artifact = Artifact([as_part(artifact)])
        self.add_event(task_id, artifact)

    def add_event(self, task_id: str, event: Artifact | Status) -> None:
        """Add an `event` to the task `task_id`, as `Skill.call` gives them.

        Raises:
            TaskNotFound: There is no such task.
            UnsupportedOperation: An agent is running it, or its state does not allow the event.
        """
        if isinstance(event, Status):
            event = checked_status(event)
        else:
            event = checked_artifact(event)
            event.artifact_id = event.artifact_id or new_id()
        journal = self._tasks.journal
        head = self._read(task_id, ANYONE, log=False).head
        complete(journal.commit(ON_THREAD, head, partial(journal.edits.amend, event)))

    def follow(self, task_id: str, *, owner: str | None = ANYONE) -> Updates:
        """The updates of the task `task_id`: its present status, and all up to its end or question.

        Read them with `for` or `async for`. Earlier output is in their `result`. A task that does
        not succeed raises `TaskFailed` after its last update.

        Raises:
            TaskNotFound: There is no such task, or `owner` is given and it is another's.
            Unavailable: `Limits.streams` are open.
        """
        tasks = self._awake()
        feed = complete(tasks.follow(ON_THREAD, task_id, _named(owner)))
        return CursorUpdates(tasks.subscribe(feed, feed.head.owner, None, across_turns=False))

    def get(self, task_id: str, *, owner: str | None = ANYONE) -> Task:
        """A snapshot of the task `task_id`.

        Raises:
            TaskNotFound: There is no such task, or `owner` is given and it is another's.
        """
        return self._read(task_id, _named(owner)).task()

    def events(self, task_id: str, after: int = 0) -> list[Event]:
        """The log of the task `task_id`, less its first `after` events. Raises `TaskNotFound`."""
        return deepcopy(self._read(task_id, ANYONE).log[after:])

    def cancel(self, task_id: str, *, owner: str | None = ANYONE) -> Task:
        """Cancel the task `task_id`.

        Returns:
            The canceled task.

        Raises:
            TaskNotFound: There is no such task, or `owner` is given and it is another's.
            TaskNotCancelable: It has already ended.
        """
        record = complete(self._awake().cancel(ON_THREAD, task_id, _named(owner)))
        return record.task()

    def stats(self, *, owner: str | None = ANYONE) -> dict[str, Any]:
        """The same figures as `Agent.stats`, for one `owner` or for all."""
        return complete(self._tasks.stats(ON_THREAD, _named(owner)))

    def sweep(self) -> None:
        """Expire, recover, queue, deliver and delete what is due. Threads do this every second.

        In an agent, it waits up to five seconds for hand-overs and push notifications.
        """
        self._awake().sweep()
        complete(self._tasks.notices.drain(ON_THREAD))

    def start(self) -> None:
        """Start the background work now, not on first use."""
        self._tasks.start(self._tasks.sweep)
        self._is_awake = True

    def close(self) -> None:
        """Stop the background work, and give up the store's connections."""
        self._is_awake = True  # so that a late call does not start it again
        self._tasks.ticker.remove(self._tasks.sweep)
        complete(self._tasks.close(ON_THREAD))

    def _awake(self) -> Repository:
        if not self._is_awake:
            self.start()
        return self._tasks

    def _read(self, task_id: str, owner: str | None, log: bool = True) -> Record:
        return complete(self._awake().read(ON_THREAD, task_id, owner, log))


class CursorUpdates(Updates):
    """The updates of a task in this process's store. Each is the reader's own copy."""

    def __init__(self, cursor: Cursor | None) -> None:
        super().__init__()
        self._cursor = cursor
        self._closed = False
        self._ready: deque[Task | Message | Event] = deque()

    async def _next_event(self, waits: Waits) -> Task | Message | Event | None:
        cursor = self._cursor
        while cursor and not (self._ready or self._closed):
            events = [] if cursor.opening else await cursor.read(waits, 1)
            if cursor.done:
                self.close()
            self._ready += cursor.visible(events)
        event = self._ready.popleft() if self._ready else None
        if cursor and type(event) is Status and event.restarted:
            self._withdraw(cursor.feed.record(cursor.position - len(self._ready)).task())
        return event

    def _withdraw(self, standing: Task) -> None:
        """A replay replaces its turn's output. `standing` is the task without that."""
        task = self.result
        for artifact in task.artifacts:
            if artifact not in standing.artifacts:
                self._transcript.add(Artifact([], artifact.artifact_id))
        task.artifacts = standing.artifacts
        task.metadata = standing.metadata

    def close(self) -> None:
        self._closed = True
        if self._cursor:
            self._cursor.close()


def _named(owner: str | None) -> str | None:
    return owner if owner is ANYONE else principal_name(owner)
