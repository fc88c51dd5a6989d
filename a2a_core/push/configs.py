"""Creating, reading and deleting a task's push configs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from ..errors import TaskNotFound, brief
from ..model import Webhook
from ..model.events import Head
from ..skills.context import Caller
from ..support.background import Background
from ..support.threads import Ticker
from ..support.waiting import Waits
from ..tasks.journal import Journal
from ..tasks.repository import Lookup


class Sender(Protocol):
    """What delivers notifications. It is in push/, which a vendored copy may leave out."""

    ticker: Ticker  # it calls `sweep`

    def check(self, url: str) -> None:
        """Raise if the URL may not be called."""

    def sweep(self) -> None:
        """Begin the deliveries that are due."""

    async def wait(self, waits: Waits, timeout: float, task_id: str | None) -> None:
        """Wait for this process's deliveries of one task, or of all."""


class PushConfigs:
    """The operations on push configs."""

    def __init__(self, journal: Journal, lookup: Lookup, sender: Sender) -> None:
        self.sender = sender
        self._journal = journal
        self._lookup = lookup
        self._background = Background()  # its own, so that a slow name server delays no login

    async def check(self, caller: Caller, webhook: Webhook) -> None:
        """Refuse a webhook whose URL may not be called."""
        await self._background.call(caller.waits, self.sender.check, webhook.url)

    async def put(self, caller: Caller, task_id: str, webhook: Webhook) -> None:
        """Add a webhook, or replace the one with its id."""
        head = await self._head(caller, task_id)
        await self.check(caller, webhook)
        edit = partial(self._journal.edits.put_webhook, webhook)
        await self._journal.commit(caller.waits, head, edit)

    async def all(self, caller: Caller, task_id: str) -> Sequence[Webhook]:
        """A task's webhooks."""
        return (await self._head(caller, task_id)).webhooks

    async def get(self, caller: Caller, task_id: str, webhook_id: str | None) -> Webhook:
        """The webhook with this id or, without one, the first."""
        for webhook in await self.all(caller, task_id):
            if webhook_id in (None, webhook.id):
                return webhook
        which = brief(webhook_id or "the task has none")
        raise TaskNotFound(f"Push config not found: {which}", task_id=task_id)

    async def delete(self, caller: Caller, task_id: str, webhook_id: str) -> None:
        """Remove a webhook, if the task has it."""
        edit = partial(self._journal.edits.remove_webhook, webhook_id)
        await self._journal.commit(caller.waits, await self._head(caller, task_id), edit)

    async def _head(self, caller: Caller, task_id: str) -> Head:
        return (await self._lookup.read(caller.waits, task_id, caller.principal, log=False)).head
