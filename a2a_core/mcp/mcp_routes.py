"""MCP over HTTP: its routes, and a function for each method."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from .. import (
    A2AError,
    Exchange,
    InvalidParams,
    Part,
    Request,
    Response,
    Route,
    Send,
    Service,
    Watch,
)
from ..errors import (
    ContentTypeNotSupported,
    InvalidRequest,
    MethodNotFound,
    TaskNotFound,
    UnknownSkill,
    invalid,
)
from ..jsonrpc import public
from .elicitation import OpenQuestion
from .envelopes import (
    JSON,
    LEGACY,
    MODERN,
    SESSION_HEADER,
    TASKS,
    Envelope,
    ProtocolError,
    failure,
    id_of,
    new_session,
    object_in,
    read_envelope,
)
from .oauth import METADATA_PATH, ProtectedResource
from .tool_calls import (
    NOT_FOR_MODELS,
    WAITING,
    ToolCall,
    arguments_digest,
    cancel,
    give,
    respond,
    task_in_full,
)
from .tools import CONTINUE, CONTINUE_TOOL, Tool, text_block

Method = Callable[[Envelope], Awaitable[JSON | Response]]
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_TRACE_KEYS = ("traceparent", "tracestate")
_RESERVED_KEY = re.compile(r"progressToken$|traceparent$|tracestate$|[\w.-]*modelcontextprotocol/")


class MCP:
    """The agent's skills as MCP tools, for `Agent.mount`.

    Args:
        path: Where it is served.
        issuer: The OAuth issuer's identifier, if it is not what the agent's scheme implies.
        require_tasks: The ids of skills that only a client with the tasks extension may call.

    Raises:
        ValueError: `path` is not valid.
    """

    def __init__(
        self, path: str = "/mcp", *, issuer: str | None = None, require_tasks: Collection[str] = ()
    ) -> None:
        if not re.fullmatch(r"(/[\w.~-]+)+", path, re.ASCII):
            raise ValueError(f'path must look like "/mcp", not {path!r}')
        self._path = path
        self._issuer = issuer
        self._require_tasks = (
            {require_tasks} if isinstance(require_tasks, str) else {*require_tasks}
        )

    def routes(self, service: Service) -> list[Route]:
        """The endpoint for the `service`, and its OAuth metadata if it has an issuer."""
        resource = ProtectedResource(service, self._path, self._issuer)
        server = _Server(service, resource, self._require_tasks)
        routes = [Route(self._path, {"POST": server.serve}, server.refuse)]
        if resource.issuers:
            routes.append(Route(METADATA_PATH + self._path, {"GET": resource.serve}, public=True))
        return routes


class _Server:
    def __init__(
        self, service: Service, resource: ProtectedResource, require_tasks: Collection[str]
    ) -> None:
        self._service = service
        self._resource = resource
        self._require_tasks = require_tasks
        self._known: tuple[int, dict[str, Tool], dict[str, Tool]] = (-1, {}, {})
        both: dict[str, Method] = {"tools/list": self._list, "tools/call": self._call}
        self._legacy = both | {"initialize": self._initialize, "ping": self._ping}
        self._modern = both | {
            "server/discover": self._discover,
            "tasks/get": self._get_task,
            "tasks/update": self._update_task,
            "tasks/cancel": self._cancel_task,
        }

    # Messages

    async def serve(self, exchange: Exchange) -> Response:
        self._service.check(exchange)
        message = exchange.take_json()
        if type(message) is not list:
            return await self._answer(exchange, message, in_batch=False)
        most = self._service.limits.batch
        if not 0 < len(message) <= most:
            raise InvalidRequest(f"Invalid request: a batch must hold 1 to {most} messages")
        bodies: list[bytes] = []
        size = 0
        for one in message:
            if size > self._service.limits.output:
                problem = "not run, as the batch's replies have passed Limits.output"
                reply = Response.of(failure(id_of(one), InvalidRequest(problem)))
            else:
                reply = await self._answer(exchange, one, in_batch=True)
            if reply.body:
                bodies.append(reply.body)
            size += len(reply.body)
        if not bodies:
            return _accepted()
        return Response(200, {"content-type": "application/json"}, b"[%s]" % b",".join(bodies))

    def refuse(self, request: Request, error: A2AError, request_id: object = None) -> Response:
        self._resource.point_to_metadata(request, error)
        response = Response.of(failure(request_id, error), error.status)
        response.headers |= error.reply_headers
        return response

    async def _answer(self, exchange: Exchange, message: Any, in_batch: bool) -> Response:
        call = None
        try:
            if type(message) is dict and "method" not in message and id_of(message) is not None:
                await self._take_response(exchange, message)
                return _accepted()
            call = read_envelope(exchange, message, in_batch)
            if call.id is None:
                await self._take_notification(call)
                return _accepted()
            method = (self._modern if call.is_modern else self._legacy).get(call.method)
            if method is None:
                raise MethodNotFound(f"Method not found: {call.method[:100]}")
            if self._service.is_traced and not in_batch:
                self._begin_span(call)
            result = await method(call)
            return result if isinstance(result, Response) else Response.of(call.success(result))
        except Exception as raised:
            error = public(raised)
            self._service.note_refusal(exchange, error)
            response = self.refuse(exchange.request, error, id_of(message))
            if call and not _has_own_status(call, error):
                response.status = 200
            return response

    async def _take_notification(self, call: Envelope) -> None:
        if call.method != "notifications/cancelled":
            return
        key = call.key_of(call.params.get("requestId"))
        if key and (task_id := await self._service.task_of(call.exchange, key)):
            await cancel(call.exchange, task_id)

    async def _take_response(self, exchange: Exchange, message: JSON) -> None:
        """A legacy client's answer. The call's stream, on any worker, sees what follows from it."""
        task_id, _, key = str(message["id"]).partition(":")
        try:
            record = await self._service.get(exchange, task_id)
        except TaskNotFound as error:  # with a 404, a client would begin a new session
            raise InvalidParams(error.message) from None
        response = message.get("result", {"action": "cancel"})  # after an error, no answer comes
        if watch := await respond(exchange, record, {key: response}):
            watch.close()

    def _begin_span(self, call: Envelope) -> None:
        for key in _TRACE_KEYS:
            if type(call.meta.get(key)) is str:
                call.exchange.request.headers[key] = call.meta[key]
        attributes: JSON = {"mcp.method.name": call.method, "mcp.protocol.version": call.version}
        if call.method == "tools/call":
            attributes["gen_ai.operation.name"] = "execute_tool"
            attributes["gen_ai.tool.name"] = call.params.get("name")
        self._service.begin_span(call.exchange, call.method, attributes)

    # What the server is

    async def _initialize(self, call: Envelope) -> JSON:
        asked = call.params.get("protocolVersion")
        version = asked if asked in LEGACY else LEGACY[0]
        capabilities = object_in(call.params, "capabilities")
        call.exchange.reply_headers[SESSION_HEADER] = new_session(str(version), capabilities)
        return {
            "protocolVersion": version,
            "capabilities": {"tools": {}},
            "serverInfo": call.server_info(),
            "instructions": self._service.profile.description,
        }

    async def _ping(self, call: Envelope) -> JSON:
        return {}

    async def _discover(self, call: Envelope) -> JSON:
        return {
            "supportedVersions": [MODERN, *LEGACY],
            "capabilities": {"tools": {}, "extensions": {TASKS: {}}},
            "instructions": self._service.profile.description,
            **_NOT_CACHED,
        }

    async def _list(self, call: Envelope) -> JSON:
        skills = await self._service.skills_for(call.exchange)
        _, by_skill = self._tools()
        tools = [by_skill[skill.id].listing for skill in skills if skill.id in by_skill]
        return {"tools": [*tools, CONTINUE_TOOL], **(_NOT_CACHED if call.is_modern else {})}

    def _tools(self) -> tuple[dict[str, Tool], dict[str, Tool]]:
        """By name, and by the id of the skill."""
        version = self._service.skills.version
        if self._known[0] != version:
            tools = list(map(Tool, self._service.skills))
            by_name = {tool.name: tool for tool in tools}
            self._known = (version, by_name, {tool.skill.id: tool for tool in tools})
        return self._known[1:]

    # Calls

    async def _call(self, call: Envelope) -> JSON | Response:
        name = call.text("name")
        arguments = object_in(call.params, "arguments")
        by_name, by_skill = self._tools()
        tool = by_name.get(name)
        is_known = tool and await self._service.find_skill(call.exchange, tool.skill.id)
        if not is_known and name != CONTINUE:
            raise UnknownSkill(f"Unknown tool: {name[:100]}")
        as_task = tool is not None and tool.skill.id in self._require_tasks
        if as_task:
            call.require_tasks()
        if call.is_modern and call.params.get("requestState") is not None:
            watch = await self._resume(call, tool)
        else:
            try:
                if tool:
                    watch = await self._begin(call, tool, arguments)
                else:
                    watch = await self._continue(call, arguments)
            except (InvalidParams, ContentTypeNotSupported, TaskNotFound) as error:
                self._service.note_refusal(call.exchange, error)
                return {"content": [text_block(error.message)], "isError": True}
        tool = tool or by_skill.get(watch.record().head.skill)
        return await ToolCall(call, watch, tool).reply(as_task)

    async def _begin(self, call: Envelope, tool: Tool, arguments: JSON) -> Watch:
        metadata = {key: value for key, value in call.meta.items() if not _RESERVED_KEY.match(key)}
        send = tool.send(arguments, metadata)
        send.turn.request_id = call.key_of(call.id)
        return await self._service.begin(call.exchange, send, cancel_on_leave=call.is_modern)

    async def _resume(self, call: Envelope, tool: Tool | None) -> Watch:
        """The state needs no signature: a task's id is of no use to anyone but its owner."""
        exchange = call.exchange
        state = re.fullmatch(f"([^:]+):[0-9]+:{arguments_digest(call)}", call.text("requestState"))
        record = state and await self._service.get(exchange, state[1])
        if not record or (tool and tool.skill.id != record.head.skill):
            raise invalid("requestState", "is not one that this call was given")
        responses = object_in(call.params, "inputResponses")
        watch = await respond(exchange, record, responses, cancel_on_leave=True)
        return watch or await self._service.watch(exchange, record.head.id)

    async def _continue(self, call: Envelope, arguments: JSON) -> Watch:
        exchange = call.exchange
        task_id = arguments.get("task_id")
        answer = arguments.get("answer")
        question_id = arguments.get("question_id")
        watch = None
        if type(task_id) is not str:
            raise invalid("task_id", "is required, as a string")
        if arguments.get("cancel") in (True, "true"):
            await cancel(exchange, task_id)
        elif answer not in (None, ""):
            task = (await self._service.get(exchange, task_id)).view()
            if task.state in WAITING:
                question = OpenQuestion(task)
                if not question.is_for_models:
                    raise InvalidParams(NOT_FOR_MODELS)
                if question_id != question.key:
                    advice = "to read that, send only the task_id"
                    raise invalid("question_id", f"must be that of the open question; {advice}")
                content = answer if type(answer) is str else Part(data=answer)
                watch = await give(exchange, Send.answer(task, content))
        return watch or await self._service.watch(exchange, task_id)

    # The tasks extension

    async def _get_task(self, call: Envelope) -> JSON:
        call.require_tasks()
        record = await self._service.get(call.exchange, call.text("taskId"))
        return task_in_full(call, record, self._tools()[1].get(record.head.skill))

    async def _update_task(self, call: Envelope) -> JSON:
        call.require_tasks()
        record = await self._service.get(call.exchange, call.text("taskId"))
        if watch := await respond(call.exchange, record, object_in(call.params, "inputResponses")):
            watch.close()
        return {}

    async def _cancel_task(self, call: Envelope) -> JSON:
        call.require_tasks()
        await cancel(call.exchange, call.text("taskId"))
        return {}


def _accepted() -> Response:
    return Response(202, {"content-length": "0"})


def _has_own_status(call: Envelope, error: A2AError) -> bool:
    """Whether HTTP says it too. To a legacy client, a 404 means that its session has ended."""
    if isinstance(error, MethodNotFound):
        return call.is_modern
    return isinstance(error, ProtocolError) or error.status in (401, 403, 429, 503)
