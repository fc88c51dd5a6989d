"""One agent as a client knows it, and the requests of one call to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypedDict, TypeVar
from weakref import WeakValueDictionary

from ..errors import A2AError, InvalidAgentResponse, brief
from ..model import JSONObject, Task
from ..model.caller import trace_of
from ..model.spans import Span, Tracer, call_attributes
from ..protocol.dialect import Operation
from ..protocol.v1 import METHOD_NAMES
from ..support.jsontext import dumps
from ..support.outbound import origin_of
from ..support.waiting import Waits
from .credentials import Credentials, checked_headers, merge_headers
from .discovery import at_origin_of, find_card, with_query_of
from .failures import parsing
from .process import PerProcess
from .replies import Reply
from .round_trip import RoundTrip
from .timing import Deadline, check_seconds
from .transport import Outgoing, Transport
from .wire import choose, lists_catalogue
from .wire.calls import Wire
from .wire.official_calls import Wire1

T = TypeVar("T")
_REPEATABLE = frozenset(
    {"get", "list", "subscribe", "get_webhook", "list_webhooks", "delete_webhook", "extended_card"}
)
_JSON_HEADERS = {"Content-Type": "application/json", "Accept": "application/json"}
_CARD_HEADERS = {"Accept": "application/json", **Wire1.headers}


class CallOptions(TypedDict, total=False):
    """What every call takes: more headers, and the seconds that the whole call may take.

    That time includes fetching the card, looking up the host, and the user's `token`, `headers`
    and `verify`. A sync one runs on another thread, and is left to finish there if time runs out.
    An async one that blocks the caller's event loop cannot be interrupted.
    """

    headers: Mapping[str, str] | None
    timeout: float | None


class Peer(NamedTuple):
    """An agent's card, and the way to call it."""

    card: JSONObject
    wire: Wire

    @property
    def streams(self) -> bool:
        """Whether the card says that the agent streams."""
        capabilities = self.card.get("capabilities")
        return isinstance(capabilities, dict) and bool(capabilities.get("streaming"))

    @property
    def is_ours(self) -> bool:
        """Whether the card shows an agent of this package, whose answers are always artifacts."""
        return lists_catalogue(self.card)


@dataclass
class Session:
    """What a client's calls share."""

    url: str = field(repr=False)
    endpoint: str | None = field(repr=False)
    dialect: str | None
    check_card: Callable[[JSONObject], JSONObject] | None
    transport: Transport
    credentials: Credentials
    headers: dict[str, str]
    patience: float
    tracer: Tracer | None = None
    peer: Peer | None = None
    # The card fetch that is under way, with the options of the call that makes it.
    fetches: PerProcess[dict[str, tuple[Future[A2AError | None], object]]] = field(
        default_factory=partial(PerProcess, dict)
    )

    def __post_init__(self) -> None:
        _sessions[id(self)] = self

    def peer_for(self, card: JSONObject, card_url: str, named: str | None = None) -> Peer:
        """Choose how to call the agent. `named` is the card's own address for the user's URL."""
        with parsing("The agent's card is malformed"):
            wire = choose(card, card_url, self.dialect, self.endpoint, named)
            if not self.endpoint:
                if named:
                    wire.url = at_origin_of(self.url, wire.url)
                wire.url = with_query_of(self.url, wire.url)
        return Peer(card, wire)


_sessions: WeakValueDictionary[int, Session] = WeakValueDictionary()


def live_sessions() -> list[Session]:
    """Those of all this process's clients."""
    return [session for reference in _sessions.valuerefs() if (session := reference())]


class RemoteCall:
    """The requests that one use of a client's method makes."""

    def __init__(self, session: Session, waits: Waits, options: CallOptions) -> None:
        check_seconds("timeout", options.get("timeout"))
        self.session = session
        self.waits = waits
        self.deadline = Deadline(options.get("timeout"))
        self._headers = checked_headers(options.get("headers") or {})

    async def peer(self) -> Peer:
        """The agent. Of the calls that need its card at the same time, one fetches it."""
        session = self.session
        own_options = (self._headers, self.deadline.seconds)
        while session.peer is None:
            own: Future[A2AError | None] = Future()
            fetches = session.fetches.get()
            fetch, options = fetches.setdefault("card", (own, own_options))
            if fetch is own:
                failure = None
                try:
                    session.peer = session.peer or await self._discover()
                except A2AError as error:
                    failure = error
                    raise
                finally:
                    del fetches["card"]
                    own.set_result(failure)
            else:
                if not await self.waits.done(fetch, self.deadline.timeout(None)):
                    continue
                # With other headers or more time, this call may succeed where that one failed.
                failure = fetch.result()
                if failure and options == own_options:
                    raise failure
        return session.peer

    async def wire(self) -> Wire:
        """The dialect to speak."""
        return (await self.peer()).wire

    async def checked(self, card: JSONObject) -> JSONObject:
        """What can be trusted of a card: all of it, unless the user asked for a signature."""
        check = self.session.check_card
        if check:
            run = self.session.credentials.run
            card = await run(self.waits, partial(check, card), self.deadline)
        return card

    async def request(
        self, operation: Operation, params: JSONObject, read: Callable[[Any], T]
    ) -> T:
        """Make a request that has one result."""
        reply = await self._send(operation, params, {})
        try:
            result = await reply.whole(self.waits, read)
        except BaseException as error:
            reply.close(error)
            raise
        reply.close()
        return result

    async def open_stream(
        self, operation: Operation, params: JSONObject, last_id: str | None = None
    ) -> Reply:
        """Make a request whose reply is read frame by frame."""
        headers = {}
        if operation != "send":
            headers["Accept"] = "text/event-stream"
        if last_id:
            headers["Last-Event-ID"] = last_id
        return await self._send(operation, params, headers)

    async def task(
        self, operation: Operation, task_id: str, history_length: int | None = None
    ) -> Task:
        """Get or cancel a task."""
        wire = await self.wire()
        params = wire.task_params(task_id, history_length)
        task = await self.request(operation, params, wire.read_task)
        check_same_task(task_id, task)
        return task

    async def _discover(self) -> Peer:
        found = await find_card(self.waits, self.session.url, self._get_card)
        return self.session.peer_for(await self.checked(found.card), found.url, found.endpoint)

    async def _get_card(self, url: str) -> RoundTrip:
        credentials = await self._credentials({})
        request = Outgoing("GET", url, _CARD_HEADERS, credentials, repeatable=True, public=True)
        return await self.session.transport.request(self.waits, request, self.deadline)

    async def _send(
        self, operation: Operation, params: JSONObject, headers: dict[str, str]
    ) -> Reply:
        card, wire = await self.peer()
        verb, url, body, request_id = wire.request(operation, params)
        credentials = await self._credentials(card)
        span = self._begin_span(operation, params, credentials)
        headers = _JSON_HEADERS | wire.headers | self.session.headers | headers
        try:
            if span:
                # They are no credentials, so they go wherever the message may. They replace the
                # parent's context, which may have come with the credentials.
                headers = merge_headers(headers, checked_headers(span.headers))
                credentials = {
                    name: span.headers.get(name.lower(), value)
                    for name, value in credentials.items()
                }
            request = Outgoing(
                verb,
                url,
                headers,
                credentials,
                None if body is None else dumps(body).encode(),
                repeatable=operation in _REPEATABLE,
            )
            exchange = await self.session.transport.request(self.waits, request, self.deadline)
        except BaseException as error:
            if span:
                span._end(error)
            raise
        return Reply(wire, exchange, request_id, span)

    def _begin_span(
        self, operation: Operation, params: JSONObject, headers: Mapping[str, str]
    ) -> Span | None:
        if self.session.tracer is None:
            return None
        assert self.session.peer
        card, wire = self.session.peer
        parent = trace_of({name.lower(): value for name, value in headers.items()})
        origin = origin_of(wire.url)
        place = {"server.address": origin.host, "server.port": origin.port}
        span = Span(METHOD_NAMES[operation], "CLIENT", parent or {}, place)
        attributes = call_attributes(span.name, wire.name, {"tenant": wire.tenant} | params)
        span._begin(self.session.tracer, card, attributes)
        return span

    async def _credentials(self, card: JSONObject) -> dict[str, str]:
        shared = await self.session.credentials.headers(self.waits, card, self.deadline)
        return merge_headers(shared, self._headers)


def check_same_task(task_id: str, task: Task) -> None:
    """Raise InvalidAgentResponse if the agent speaks of a task that was not asked about."""
    if task.id != task_id:
        problem = f"The agent sent task {brief(task.id)} in place of {brief(task_id)}"
        raise InvalidAgentResponse(problem, task_id=task_id)
