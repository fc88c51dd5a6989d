"""Creating, reading and deleting a task's push configs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..errors import TaskNotFound, brief
from ..model import Webhook
from ..model.caller import Caller
from ..model.events import Head
from ..support.background import Background
from ..tasks.repository import Repository
from .courier import Courier
from .sender import Push
from .webhook_edits import put_webhook, remove_webhook


class PushConfigs:
    """The operations on push configs."""

    def __init__(self, tasks: Repository, push: Push | bool) -> None:
        self._push = push if isinstance(push, Push) else Push()
        self.courier = Courier(tasks.journal, self._push)
        self._tasks = tasks
        self._journal = tasks.journal
        self._background = Background()  # its own, so that a slow name server delays no login

    async def check(self, caller: Caller, webhook: Webhook) -> None:
        """Refuse a webhook whose URL may not be called."""
        await self._background.call(caller.waits, self._push._addresses, webhook.url)

    async def put(self, caller: Caller, task_id: str, webhook: Webhook) -> None:
        """Add a webhook, or replace the one with its id."""
        head = await self._head(caller, task_id)
        await self.check(caller, webhook)
        edit = partial(put_webhook, self._journal.edits, webhook)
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
        edit = partial(remove_webhook, self._journal.edits, webhook_id)
        await self._journal.commit(caller.waits, await self._head(caller, task_id), edit)

    async def _head(self, caller: Caller, task_id: str) -> Head:
        return (await self._tasks.read(caller.waits, task_id, caller.principal, log=False)).head
