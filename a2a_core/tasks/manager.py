"""Tasks for a program to read and change itself, with an agent or without one."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from math import inf
from typing import Any, Self

from ..model import Artifact, Message, Task, TaskState, new_id
from ..model.events import Event, Turn
from ..model.identity import principal_name
from ..model.limits import Limits
from ..model.snapshots import Record
from ..service.engine import Engine, Settings
from ..service.service import Service
from ..skills.outputs import as_part, checked_artifact, checked_message
from ..stores.base import Store
from ..stores.memory import MemoryStore
from ..support.waiting import ON_THREAD, complete
from .edits import status
from .notices import Observer
from .repository import ANYONE


class TaskManager:
    """The state machine, with a store behind it. Any thread may use it.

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
        settings = Settings(
            name=name,
            store=MemoryStore() if store is None else store,
            limits=limits or Limits(),
            clock=clock,
            observer=observer,
        )
        self._engine = Engine(settings)

    @classmethod
    def _of(cls, engine: Engine) -> Self:
        """The manager of an agent's tasks."""
        manager = cls.__new__(cls)
        manager._engine = engine
        return manager

    @property
    def store(self) -> Store:
        """The store, as this process has opened it."""
        return self._engine.journal.store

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
        self._amend(task_id, status(TaskState(state), text and str(text)))
        return self.get(task_id)

    def add_artifact(self, task_id: str, artifact: Artifact | str) -> None:
        """Add an `artifact`, or text, to the task `task_id`.

        Raises:
            TaskNotFound: There is no such task.
            UnsupportedOperation: A skill is running it, or it has finished.
        """
        if isinstance(artifact, str):
            artifact = Artifact([as_part(artifact)])
        artifact = checked_artifact(artifact)
        artifact.artifact_id = artifact.artifact_id or new_id()
        self._amend(task_id, artifact)

    def get(self, task_id: str, *, owner: str | None = ANYONE) -> Task:
        """A snapshot of the task `task_id`.

        Raises:
            TaskNotFound: There is no such task, or `owner` is given and it is another's.
        """
        return deepcopy(self._read(task_id, _named(owner)).task())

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
        record = complete(Service(self._awake()).cancel(ON_THREAD, task_id, _named(owner)))
        return deepcopy(record.task())

    def stats(self, *, owner: str | None = ANYONE) -> dict[str, Any]:
        """The same figures as `Agent.stats`, for one `owner` or for all."""
        return complete(Service(self._engine).stats(ON_THREAD, _named(owner)))

    def sweep(self) -> None:
        """Expire, recover, queue, deliver and delete what is due. Threads do this every second.

        It waits up to five seconds for the hand-overs and push notifications that are under way.
        """
        engine = self._awake()
        engine.recovery.restarts_from = -inf
        engine.sweep()
        if engine.push:
            engine.push.sender.sweep()
        complete(engine.settle(ON_THREAD))

    def start(self) -> None:
        """Start the background work now, not on first use."""
        self._engine.start()

    def close(self) -> None:
        """Stop the background work, and give up the store's connections."""
        complete(self._engine.close(ON_THREAD, grace=0))

    def _awake(self) -> Engine:
        if not self._engine.is_awake:
            self._engine.wake()
        return self._engine

    def _read(self, task_id: str, owner: str | None, log: bool = True) -> Record:
        return complete(self._awake().lookup.read(ON_THREAD, task_id, owner, log))

    def _amend(self, task_id: str, event: Event) -> None:
        journal = self._engine.journal
        head = self._read(task_id, ANYONE, log=False).head
        complete(journal.commit(ON_THREAD, head, partial(journal.edits.amend, event)))


def _named(owner: str | None) -> str | None:
    return owner if owner is ANYONE else principal_name(owner)
