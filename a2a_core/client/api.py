"""`AsyncClient`, and `Client`, which runs the same code on the caller's thread."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Coroutine, Mapping
from copy import deepcopy
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from ..errors import A2AError, InvalidAgentResponse
from ..model import ACTIVE, JSONObject, Message, Result, Task, TaskState, Webhook
from ..service.updates import Input
from ..stores.base import Query
from ..support.waiting import ON_LOOP, ON_THREAD, complete
from .answers import RUNNING, with_answer
from .base import BaseClient, SendOptions, id_of, send_request
from .session import Call, CallOptions
from .timing import Backoff, Deadline
from .wire.base import TaskPage
from .wire.official import OfficialWire

P = ParamSpec("P")
T = TypeVar("T")


class AsyncClient(BaseClient):
    """Calls one agent from async code. Every call takes `headers` and `timeout`."""

    _waits = ON_LOOP

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def card(self, **options: Unpack[CallOptions]) -> JSONObject:
        """The agent's card, which is fetched once."""
        peer = await self._call(options).peer()
        return deepcopy(peer.card)

    async def dialect(self, **options: Unpack[CallOptions]) -> str:
        """The name of the dialect in use."""
        wire = await self._call(options).wire()
        return wire.name

    async def extended_card(self, **options: Unpack[CallOptions]) -> JSONObject:
        """The card that the agent shows to this caller."""
        call = self._call(options)
        return await call.checked(await call.request("extended_card", {}, dict))

    async def send(
        self, content: Input = None, *, wait: bool = True, **options: Unpack[SendOptions]
    ) -> Result:
        """Send a message, and wait until its task finishes or asks for input.

        The result is a `Task`, or a `Message` if the agent makes no task.
        """
        send = send_request(content, wait, options)
        call = Call(self._session, self._waits, options)
        wire = await call.wire()
        try:
            items = await call.request("send", wire.send_params(send), wire.read_items)
        except A2AError as error:
            failed = wire.failed_task(error)
            if failed is None:
                raise
            return failed
        if len(items) != 1 or not isinstance(items[0], Task | Message):
            raise InvalidAgentResponse("The agent's reply is neither a task nor a message")
        result = items[0]
        if isinstance(result, Task):
            result = with_answer(result)
            if wait and result.state in RUNNING:  # not every server waits
                result = await _poll(call, result.id, Deadline(None))
        result.context_id = result.context_id or send.turn.messages[-1].context_id or ""
        return result

    async def answer(
        self, task: Task | str, content: Input = None, **options: Unpack[SendOptions]
    ) -> Result:
        """Answer a task that waits for input."""
        options["task_id"] = id_of(task)
        if isinstance(task, Task):
            options["context_id"] = task.context_id  # some servers cannot infer it
        return await AsyncClient.send(self, content, **options)

    async def get(
        self, task: Task | str, *, history_length: int | None = None, **options: Unpack[CallOptions]
    ) -> Task:
        """The task as it is now."""
        return with_answer(await self._call(options).task("get", id_of(task), history_length))

    async def wait(
        self,
        task: Task | str,
        timeout: float | None = None,
        *,
        headers: Mapping[str, str] | None = None,
    ) -> Task:
        """Poll until the task finishes or asks for input. After TimeoutError, the task goes on."""
        return await _poll(self._call({"headers": headers}), id_of(task), Deadline(timeout))

    async def cancel(self, task: Task | str, **options: Unpack[CallOptions]) -> Task:
        """Cancel a task."""
        return await self._call(options).task("cancel", id_of(task))

    async def list(
        self,
        *,
        context_id: str | None = None,
        state: TaskState | str | None = None,
        updated_since: datetime | None = None,
        page_size: int = 50,
        page_token: str | None = None,
        history_length: int | None = None,
        include_artifacts: bool = True,
        **options: Unpack[CallOptions],
    ) -> TaskPage:
        """One page of the caller's tasks, newest first."""
        states = [TaskState(state)] if state else None
        since = updated_since.timestamp() if updated_since else None
        query = Query(None, context_id, None, states, since, limit=page_size)
        call = self._call(options)
        wire = await call.wire()
        params = wire.list_params(query, page_token, history_length, include_artifacts)
        page = await call.request("list", params, wire.read_page)
        if include_artifacts:  # without them, a note in the history would pass for the answer
            page.tasks[:] = map(with_answer, page.tasks)
        return page

    async def set_push_config(
        self, task: Task | str, config: Webhook, **options: Unpack[CallOptions]
    ) -> Webhook:
        """Have the agent post the task's events to a URL."""
        call = self._call(options)
        wire = await _official_wire(call)
        params = wire.dialect.write_webhook(id_of(task), config)
        return await call.request("set_webhook", params, wire.read_webhook)

    async def get_push_config(
        self, task: Task | str, config_id: str, **options: Unpack[CallOptions]
    ) -> Webhook:
        """One of the task's push configs."""
        call = self._call(options)
        wire = await _official_wire(call)
        params = wire.webhook_params(id_of(task), config_id)
        return await call.request("get_webhook", params, wire.read_webhook)

    async def list_push_configs(
        self, task: Task | str, **options: Unpack[CallOptions]
    ) -> builtins.list[Webhook]:
        """All of the task's push configs."""
        call = self._call(options)
        wire = await _official_wire(call)
        params = wire.webhook_params(id_of(task), None)
        return await call.request("list_webhooks", params, wire.read_webhooks)

    async def delete_push_config(
        self, task: Task | str, config_id: str, **options: Unpack[CallOptions]
    ) -> None:
        """Delete one of the task's push configs."""
        call = self._call(options)
        wire = await _official_wire(call)
        await call.request("delete_webhook", wire.webhook_params(id_of(task), config_id), bool)


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Client, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return complete(method(self, *args, **kwargs))

    return call


class Client(BaseClient):
    """Calls one agent. Threads and forked processes may share it."""

    _waits = ON_THREAD
    card = _blocking(AsyncClient.card)
    dialect = _blocking(AsyncClient.dialect)
    extended_card = _blocking(AsyncClient.extended_card)
    send = _blocking(AsyncClient.send)
    answer = _blocking(AsyncClient.answer)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    cancel = _blocking(AsyncClient.cancel)
    list = _blocking(AsyncClient.list)
    set_push_config = _blocking(AsyncClient.set_push_config)
    get_push_config = _blocking(AsyncClient.get_push_config)
    list_push_configs = _blocking(AsyncClient.list_push_configs)
    delete_push_config = _blocking(AsyncClient.delete_push_config)


async def _poll(call: Call, task_id: str, limit: Deadline) -> Task:
    """`limit` is looked at between requests, so the task is always asked for once."""
    backoff = Backoff(call.session.patience)
    while True:
        try:
            task = await call.task("get", task_id)
        except A2AError as error:
            backoff.failed(error, task_id)
        else:
            if task.state not in ACTIVE:
                return with_answer(task)
            backoff.succeeded(news=False)
        if limit.left <= 0:
            raise TimeoutError(f"Task {task_id} is still running after {limit.seconds} s")
        await backoff.pause(call.waits, min(limit.left, call.deadline.left))


async def _official_wire(call: Call) -> OfficialWire:
    wire = await call.wire()
    if not isinstance(wire, OfficialWire):
        raise wire.lacks("push notifications")
    return wire
