"""Creating, reading and deleting a task's push configs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..errors import TaskNotFound, brief
from ..model import Webhook
from ..skills.context import Caller
from ..support.threads import Background
from ..tasks import TaskManager, webhooks
from ..tasks.manager import HEAD_ONLY


@dataclass(frozen=True)
class PushConfigs:
    tasks: TaskManager
    check_url: Callable[[str], object]  # it raises if the URL may not be called
    background: Background = field(default_factory=Background)  # its own, so that a slow name delays no login

    async def check(self, caller: Caller, webhook: Webhook) -> None:
        await self.background.call(caller.waits, self.check_url, webhook.url)

    async def put(self, caller: Caller, task_id: str, webhook: Webhook) -> None:
        await self.all(caller, task_id)
        await self.check(caller, webhook)
        await self.tasks.journal.write(
            caller.waits, task_id, partial(webhooks.put, task_id, webhook, self.tasks.limits)
        )

    async def all(self, caller: Caller, task_id: str) -> Sequence[Webhook]:
        return (await self.tasks.load(caller.waits, task_id, caller.principal, HEAD_ONLY)).head.webhooks

    async def get(self, caller: Caller, task_id: str, webhook_id: str | None) -> Webhook:
        """Without an id, the first."""
        for webhook in await self.all(caller, task_id):
            if webhook_id in (None, webhook.id):
                return webhook
        raise TaskNotFound(f"Push config not found: {brief(webhook_id or 'the task has none')}", task_id=task_id)

    async def delete(self, caller: Caller, task_id: str, webhook_id: str) -> None:
        await self.all(caller, task_id)
        await self.tasks.journal.write(caller.waits, task_id, partial(webhooks.remove, task_id, webhook_id))
