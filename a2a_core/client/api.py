"""`AsyncClient`, and `Client`, which runs the same code on the caller's thread."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import wraps
from math import inf
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from ..errors import (
    A2AError,
    ExtendedAgentCardNotConfigured,
    InvalidAgentResponse,
    UnknownSkill,
    brief,
)
from ..model import ACTIVE, COMPLETED, JSONObject, Message, Part, Result, Task, TaskState, Webhook
from ..model.content import as_parts
from ..model.requests import Input
from ..model.structured_input import as_answer
from ..protocol.card_schemas import SkillSchema, read_schema
from ..stores.base import Query
from ..support.waiting import ON_LOOP, ON_THREAD, complete
from . import answers
from .answers import with_answer
from .common import BaseClient, SendOptions, id_of, send_request
from .failures import parsing
from .session import CallOptions, RemoteCall
from .timing import Backoff, Deadline
from .wire.calls import TaskPage
from .wire.official_calls import OfficialWire

P = ParamSpec("P")
T = TypeVar("T")

_MAX_PAGES = 100  # of push configs; a faulty agent may name a next page for ever


class AsyncClient(BaseClient):
    """Calls one agent from async code. It has the arguments and methods of `Client`.

    Each call in progress does its I/O on a thread, so it never blocks the event loop. Cancelling
    the asyncio task closes the connection, but the remote task goes on.
    """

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
        """The fuller card for this caller. Raises `ExtendedAgentCardNotConfigured` without one."""
        call = self._call(options)
        return await call.checked(await call.request("extended_card", {}, dict))

    async def schema(self, skill: str, **options: Unpack[CallOptions]) -> SkillSchema:
        """The JSON Schemas of a skill's `input` and `output`, as the agent's card publishes them.

        A schema of which the card gives only the URL comes as a `$ref`. It is not fetched.

        Args:
            skill: Its id. If the public card lacks it, the extended card is asked.

        Raises:
            UnknownSkill: No card that this caller gets has the skill.
        """
        card = await AsyncClient.card(self, **options)
        with parsing("The agent's card is malformed"):
            is_hidden = skill not in _skill_ids(card) and _offers_extended_card(card)
        if is_hidden:
            with suppress(ExtendedAgentCardNotConfigured):
                card = await AsyncClient.extended_card(self, **options)
        with parsing("The agent's card is malformed"):
            if skill in _skill_ids(card):
                return read_schema(card, skill)
            listed = brief(", ".join(_skill_ids(card)))
        raise UnknownSkill(f"Unknown skill: {skill}. The skills are: {listed}")

    async def send(
        self, content: Input = None, *, wait: bool = True, **options: Unpack[SendOptions]
    ) -> Result:
        """Send a message.

        Args:
            content: Text, data, a `Part` or a `Message`.
            wait: Whether to wait until the task finishes or asks for input.
            **options: `skill` names the skill, `task_id` answers a task's question, and
                `context_id` goes on with a conversation. `data` holds a typed skill's arguments,
                and `files` a list of `Part`s. `metadata`, `params` and `accepted_output_modes`
                reach the skill. `push` is a `Webhook` for the task's events.

        Returns:
            The `Task`, even if it failed, or a `Message` if the agent makes no task.

        Raises:
            ConnectionLost: The message may have arrived. It is not sent again.
            InvalidAgentResponse: The reply is malformed, or lacks its answer.
        """
        send = send_request(content, wait, options)
        call = RemoteCall(self._session, self._waits, options)
        peer = await call.peer()
        wire = peer.wire
        message = send.turn.messages[-1]
        earlier = []
        if message.task_id and not peer.is_ours:  # to tell this turn's output from the earlier
            before = await answers.before_turn(call, message.task_id)
            if before:
                earlier = before.artifacts
                message.context_id = message.context_id or before.context_id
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
            result = with_answer(answers.continued(result, earlier))
            if wait and result.state in answers.RUNNING:  # not every server waits
                result = await _poll(call, result, Deadline(None))
        elif not peer.is_ours:
            answers.checked_answer(result)
        result.context_id = result.context_id or message.context_id or ""
        return result

    async def answer(
        self,
        task: Task | str,
        content: Any = None,
        *,
        answered_by: str | None = None,
        wait: bool = True,
        **options: Unpack[SendOptions],
    ) -> Result:
        """Answer a task that waits for input.

        To tell this turn's output from the earlier, it may get the task first. Pass its result, not
        the id, to `get` or `wait`, so that they can tell too.

        Args:
            task: The task or its id. Given the task, the answer counts only for that question.
            content: Text, one `Part` or a list, a `Message`, or any value that fits `task.schema`.
            answered_by: "person", "policy" or "agent", for an agent that asks who answered.
            wait, **options: The other arguments are those of `send`.

        Returns:
            The task, once it has finished or asks again.
        """
        if isinstance(content, list | tuple) and any(isinstance(item, Part) for item in content):
            content = Message(as_parts(content))
        if not isinstance(content, str | Part | Message | None):
            options["data"], content = content, None
        options["task_id"] = id_of(task)
        if isinstance(task, Task):
            options["context_id"] = task.context_id  # some servers cannot infer it
            message = send_request(content, True, options).message
            content = as_answer(message, task.status, answered_by)
            options["data"], options["files"] = None, ()  # they are in the message now
        return await AsyncClient.send(self, content, wait=wait, **options)

    async def get(
        self, task: Task | str, *, history_length: int | None = None, **options: Unpack[CallOptions]
    ) -> Task:
        """The task as it is now.

        Args:
            task: The task or its id.
            history_length: How many of its latest messages to get. By default, all.

        Raises:
            TaskNotFound: The agent has no such task for this caller.
        """
        found = await self._call(options).task("get", id_of(task), history_length)
        return with_answer(answers.continued(found, answers.earlier_output(task)))

    async def wait(
        self,
        task: Task | str,
        timeout: float | None = None,
        *,
        headers: Mapping[str, str] | None = None,
    ) -> Task:
        """Poll until a task finishes or asks for input.

        Args:
            task: The task or its id.
            timeout: The most seconds to wait, or None for no limit. With 0 it asks once, within
                the client's own `timeout`.
            headers: More headers for each request.

        Returns:
            The task as it is then.

        Raises:
            TimeoutError: The time ran out. The task goes on.
        """
        call = self._call({"headers": headers})
        limit = Deadline(timeout)
        if timeout is not None and 0 < timeout < inf:  # with no time at all, it still asks once
            call.deadline = limit
        return await _poll(call, task, limit)

    async def cancel(self, task: Task | str, **options: Unpack[CallOptions]) -> Task:
        """Cancel a `task`, given as itself or as its id.

        Returns:
            The task after the cancel.

        Raises:
            TaskNotCancelable: It has already ended.
        """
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
        """One page of the caller's tasks, newest first.

        Args:
            context_id, state, updated_since: If given, only the tasks that match.
            page_size: The most tasks on the page.
            page_token: The `next_page_token` of the page before.
            history_length: How many of each task's latest messages to get.
            include_artifacts: Whether to get their output.

        Raises:
            UnsupportedOperation: The dialect has no listing.
        """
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
        """Have the agent post the events of `task` as the `Webhook` in `config` says.

        Returns:
            The config as the agent keeps it, with its id.
        """
        call = self._call(options)
        wire = await _official_wire(call)
        params = wire.dialect.write_webhook(id_of(task), config)
        return await call.request("set_webhook", params, wire.read_webhook)

    async def get_push_config(
        self, task: Task | str, config_id: str, **options: Unpack[CallOptions]
    ) -> Webhook:
        """The push config of `task` that has the id `config_id`."""
        call = self._call(options)
        wire = await _official_wire(call)
        params = wire.webhook_params(id_of(task), config_id)
        return await call.request("get_webhook", params, wire.read_webhook)

    async def list_push_configs(
        self, task: Task | str, **options: Unpack[CallOptions]
    ) -> builtins.list[Webhook]:
        """All the push configs of `task`. Raises `InvalidAgentResponse` if the pages never end."""
        call = self._call(options)
        wire = await _official_wire(call)
        params = wire.webhook_params(id_of(task), None)
        configs = []
        for _ in range(_MAX_PAGES):
            page, token = await call.request("list_webhooks", params, wire.read_webhooks)
            configs += page
            if not token:
                return configs
            params["pageToken"] = token
        raise InvalidAgentResponse(f"The agent's push configs go on for over {_MAX_PAGES} pages")

    async def delete_push_config(
        self, task: Task | str, config_id: str, **options: Unpack[CallOptions]
    ) -> None:
        """Delete the push config of `task` that has the id `config_id`."""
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
    """Calls one agent. Threads and forked processes may share it.

    Every call takes `headers` and `timeout`, and raises an `A2AError` if it is refused or gets no
    answer. `__init__` describes the options. Each process has its own connections, and reuses one
    only if it has been idle for less than 4 seconds.
    """

    _waits = ON_THREAD
    card = _blocking(AsyncClient.card)
    dialect = _blocking(AsyncClient.dialect)
    extended_card = _blocking(AsyncClient.extended_card)
    schema = _blocking(AsyncClient.schema)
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


def _skill_ids(card: JSONObject) -> list[str]:
    return [skill["id"] for skill in card.get("skills") or ()]


def _offers_extended_card(card: JSONObject) -> bool:
    in_1 = card.get("capabilities", {}).get("extendedAgentCard")
    return bool(in_1 or card.get("supportsAuthenticatedExtendedCard"))


async def _poll(call: RemoteCall, known: Task | str, limit: Deadline) -> Task:
    """The task, once it has ended or asks for input."""
    task_id = id_of(known)
    backoff = Backoff(call.session.patience)
    has_spoken = isinstance(known, Task) and _is_answering(known)
    while True:
        try:
            task = await call.task("get", task_id)
        except A2AError as error:
            backoff.failed(error, task_id)
        else:
            task = with_answer(answers.continued(task, answers.earlier_output(known)))
            is_empty = task.state is COMPLETED and answers.lacks_content(task.status, task)
            if is_empty and has_spoken:
                raise answers.not_stored(task_id)
            if task.state not in ACTIVE:
                return task
            has_spoken = has_spoken or _is_answering(task)
            backoff.succeeded(news=False)
        if limit.left <= 0:
            raise TimeoutError(f"Task {task_id} is still running after {limit.seconds} s")
        await backoff.pause(call.waits, min(limit.left, call.deadline.left))


def _is_answering(task: Task) -> bool:
    """Whether a running task shows what may be some of its answer."""
    if task.state not in ACTIVE:
        return False
    message = task.status.message
    if message and answers.may_be_answer(message):
        return True
    return answers.has_output(task)


async def _official_wire(call: RemoteCall) -> OfficialWire:
    wire = await call.wire()
    if not isinstance(wire, OfficialWire):
        raise wire.lacks("push notifications")
    return wire
