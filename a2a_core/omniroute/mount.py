"""OmniRoute as a mounted protocol: its own routes, and its share of JSON-RPC and the card."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from ..errors import A2AError, InvalidRequest
from ..jsonrpc import Call, failure, unknown_method
from ..model import JSONObject
from ..model.caller import Caller
from ..model.http import Request, Response, json_response
from ..model.snapshots import Record
from ..protocol import rpc
from ..protocol.dialect import Dialect, Operation
from ..protocol.frames import EventStream
from ..protocol.handlers import Handlers, read_send
from ..service.profile import Profile
from ..service.service import Service
from ..skills.registry import CATALOGUE, Skill
from ..stores.base import Query
from ..web.routes import Exchange, Route, refuse_plainly
from . import methods, task_routes

_MESSAGES = methods.Messages()
_ALIASED = methods.Aliased()
_DIRECT = methods.Direct()
_ROUTES = task_routes.TaskRoutes()


class OmniRoute:
    """The dialect of an agent whose A2A, at `path`, has these `handlers`."""

    def __init__(self, handlers: Handlers, path: str) -> None:
        self._handlers = handlers
        self._dialects = handlers.dialects
        self._service = handlers.service
        self._path = path
        handlers.dialects.private = self

    async def choose(self, call: Call, caller: Caller) -> tuple[Dialect, Operation] | None:
        """The dialect and operation of a JSON-RPC call, unless it is an official one."""
        method = call.method
        if operation := self._dialects.v1.methods.get(method):
            is_own = method in _ALIASED.methods and methods.has_own_messages(call.params)
            return (_ALIASED, operation) if is_own else None
        serves_03 = "0.3" in self._dialects.names
        operation = _MESSAGES.methods.get(method)
        if operation and (not serves_03 or methods.owns(operation, call.params)):
            return _MESSAGES, operation
        if serves_03 and method in self._dialects.v03.methods:
            return None
        return (_DIRECT, "send") if await self._service.find_skill(caller, method) else None

    def card_keys(self, profile: Profile, skills: Sequence[Skill]) -> JSONObject:
        """What its callers look for on the card."""
        names: list[str] = []
        for dialect in (self._dialects.v1, self._dialects.v03, _MESSAGES):
            if dialect.name in self._dialects.names:
                names += dialect.methods
        names += [skill.id for skill in skills]
        keys: JSONObject = {"methods": list(dict.fromkeys([*names, CATALOGUE]))}
        if profile.schemes:
            keys["authentication"] = {"schemes": ["api-key"], "apiKeyHeader": _key_header(profile)}
        return keys

    def routes(self, service: Service) -> list[Route]:
        """Those under the agent's path have a JSON-RPC envelope, and those under /api have none."""
        tasks = f"{self._path}/tasks"
        api = f"/api{self._path or '/a2a'}"
        served = [
            ("POST", tasks, self._create, _refuse),
            ("GET", tasks + "/{id}", self._report, _refuse),
            ("GET", tasks + "/{id}/stream", self._stream, _refuse),
            ("POST", tasks + "/{id}/cancel", self._cancel, _refuse),
            ("GET", api + "/status", self._api_status, refuse_plainly),
            ("GET", api + "/tasks", self._api_list, refuse_plainly),
            ("GET", api + "/tasks/history", self._api_history, refuse_plainly),
            ("GET", api + "/tasks/{id}", self._api_get, refuse_plainly),
            ("POST", api + "/tasks/{id}/cancel", self._api_cancel, refuse_plainly),
        ]
        return [
            Route(path, {verb: partial(self._serve, serve)}, refuse)
            for verb, path, serve, refuse in served
        ]

    def _serve(
        self, serve: Callable[[Exchange], Awaitable[Response]], exchange: Exchange
    ) -> Awaitable[Response]:
        self._handlers.read_headers(exchange)
        return serve(exchange)

    async def _create(self, exchange: Exchange) -> Response:
        call = rpc.parse(exchange.take_body(), self._service.limits)
        if isinstance(call, list):
            raise InvalidRequest("Invalid request: this route takes one call, not a batch")
        if call.error:  # a bad envelope is refused as at the JSON-RPC endpoint, with HTTP 200
            return rpc.ErrorReply(call, call.error, self._dialects.v1).response()
        try:
            service = self._checked(exchange)
            if not await service.find_skill(exchange, call.method):
                raise unknown_method(call.method)
            send = read_send(_ROUTES, call)
            send.wait = False
            send.needs_task = True
            record = await service.send(exchange, send)
        except A2AError as error:
            self._service.note_refusal(exchange, error)
            return rpc.ErrorReply(call, error, _ROUTES).response()
        return json_response(_ROUTES.accepted(call, record))

    async def _report(self, exchange: Exchange) -> Response:
        return json_response(_ROUTES.report(await self._get_task(exchange)))

    async def _cancel(self, exchange: Exchange) -> Response:
        return json_response(_ROUTES.report(await self._cancel_task(exchange)))

    async def _stream(self, exchange: Exchange) -> Response:
        self._handlers.check_streaming()
        cursor = await self._checked(exchange).replay(exchange, exchange.path_params["id"])
        return EventStream(cursor, _ROUTES, Call(""), self._service.limits.heartbeat).response()

    async def _api_status(self, exchange: Exchange) -> Response:
        stats = await self._service.stats(exchange)
        card = self._handlers.cards.plain(exchange.request) if self._service.enabled else None
        return Response.of(task_routes.write_status(stats, card))

    async def _api_list(self, exchange: Exchange) -> Response:
        query = task_routes.read_list_query(exchange.query, exchange.principal)
        page = await self._checked(exchange).page(exchange, query)
        return _page([methods.write_task(record) for record in page.records], page.total, query)

    async def _api_history(self, exchange: Exchange) -> Response:
        query = task_routes.read_history_query(exchange.query, exchange.principal)
        page = await self._checked(exchange).page(exchange, query, logs=False)
        entries = [task_routes.write_history_entry(record.head) for record in page.records]
        return _page(entries, page.total, query)

    async def _api_get(self, exchange: Exchange) -> Response:
        return Response.of(_ROUTES.get_result(await self._get_task(exchange), None))

    async def _api_cancel(self, exchange: Exchange) -> Response:
        return Response.of(_ROUTES.cancel_result(await self._cancel_task(exchange)))

    async def _get_task(self, exchange: Exchange) -> Record:
        return await self._checked(exchange).get(exchange, exchange.path_params["id"])

    async def _cancel_task(self, exchange: Exchange) -> Record:
        return await self._checked(exchange).cancel(exchange, exchange.path_params["id"])

    def _checked(self, exchange: Exchange) -> Service:
        self._service.check(exchange)  # so that an agent that is off says that first
        self._handlers.check_extensions(exchange)
        return self._service


def _refuse(request: Request, error: A2AError) -> Response:
    return json_response(failure(None, error), error.status)


def _page(tasks: list[Any], total: int, query: Query) -> Response:
    page = {"tasks": tasks, "total": total, "limit": query.limit, "offset": query.offset}
    return Response.of(page)


def _key_header(profile: Profile) -> str:
    for scheme in profile.schemes.values():
        if scheme.get("in") == "header":
            return str(scheme["name"])
    return "Authorization"
