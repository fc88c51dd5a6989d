"""The `Agent`, which wires the parts together."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack
from urllib.parse import urlsplit

from .model import JSONObject, Result
from .model.caller import local_caller
from .model.http import ReadBody, Request, Response
from .model.identity import Origin
from .model.limits import Limits
from .model.requests import Input, LocalOptions, Send, compose
from .model.spans import Tracer
from .protocol.a2a import A2A
from .protocol.dialects import NAMES, Dialects
from .protocol.handlers import Handlers
from .protocol.well_known import Cards, ExtendedCard, Signer
from .service.engine import GRACE, Lifecycle, Settings, checked_grace
from .service.profile import CardOptions, Profile
from .service.service import Service
from .service.skill_choice import SkillChooser
from .skills.context import Context
from .skills.registry import Queue, SkillRegistry
from .stores.base import Store
from .stores.memory import MemoryStore
from .support.background import is_async
from .support.functions import taking_one
from .support.lazy import cached_property, has_part, optional_import
from .support.waiting import ON_LOOP, ON_THREAD, complete
from .tasks.notices import Notice
from .web.auth import Auth, Gate
from .web.endpoint import Endpoint, HealthCheck
from .web.routes import Mountable

if TYPE_CHECKING:  # each of these is loaded at its first use
    from .in_process import LocalCall
    from .model.updates import Updates
    from .push import Push
    from .tasks.manager import TaskManager
    from .web.asgi import ASGI
    from .web.wsgi import WSGI

_ALL_DIALECTS = tuple(name for name in NAMES if name != "omniroute" or has_part(name))


class Agent:
    """Python functions, served over A2A.

    Add functions with `@agent.skill`, and give `agent.wsgi` or `agent.asgi` to a server.

    Args:
        name: For the card. It also separates the agents in a database.
        description: For the card.
        version: For the card.
        url: The endpoint's public URL. By default each request gives it.
        path: Where JSON-RPC is served.
        health_path: Where a probe learns whether the agent can take work, or None.
        dialects: Which of "1.0", "0.3" and "omniroute" to serve.
        store: Where tasks are kept. The default, a `MemoryStore`, suits one worker only.
        limits: The bounds on sizes, times and numbers.
        auth: A sync or async function from a `Request` to the caller's name or `Principal`, or
            to None for HTTP 401. In a list of them, the first to name a caller decides.
            It is called before a large body is read. If it uses `request.body`, as to check a
            signature, that call is interrupted and made again when the body has arrived. A context
            variable that it sets is seen by the skill, and by no other request.
        auth_scheme: An OpenAPI security scheme for the card, or several by name. Its type is
            "http", "apiKey", "oauth2", "openIdConnect" or "mutualTLS". A2A 1.0 shows only a
            scheme's first OAuth flow.
        allowed_origins: The origins of web pages that may call, or `["*"]`. They get CORS headers.
        readable_headers: Headers that skills may read though they carry a credential.
        queue: A sync or async function that passes a task's id on to a worker, which calls `run`.
            It is the default of the skills. It needs a SQL store.
        choose_skill: A function from the `Context` to a skill's id, for a message that names none.
            An agent with several skills, and neither this nor a default, warns at start-up.
        around: A function that returns a context manager to enter around each run. It takes the
            `Context` or nothing. It is entered on the skill's own thread or asyncio task. An async
            one works with a sync skill too: it stays open on an event loop meanwhile.
        lifespan: A sync or async context manager that is held while skills may run, or a function
            that returns one and takes the agent or nothing. Its value is `ctx.resources`.
            Prefer the function: many context managers cannot be entered again after a failure.
        observer: A quick, plain function that gets each `Notice`, from any thread.
        tracer: A function from a `Span` to a context manager, which is held for that request.
        enabled: Whether it takes calls.
        console: Whether to serve a page for trying the agent in a browser.
        push: True or a `Push`, to send push notifications.
        extended_card: True, a dict of changes to the card's options, or a function from the
            principal to such a dict.
        signer: What signs the card, such as a `CardSigner`. It needs `url`.
        tenants: Other agents to serve at the same address, each with its own `tenant`.
        grace: The seconds that running tasks get when the agent closes.
        clock: The time in seconds, for tests.
        **card: `provider`, `documentation_url`, `icon_url`, `input_modes`, `output_modes`,
            `extensions`, `interfaces`, `security`, `tenant` and `streaming`.

    Raises:
        TypeError, ValueError: An option is unknown or not valid.

    Attributes:
        skill: The decorator that adds a skill. `SkillRegistry.register` has its options.
        include: Adds the skills of another `SkillRegistry`, as `SkillRegistry.include` does.
        skills: The `SkillRegistry`.
    """

    def __init__(
        self,
        name: str,
        description: str = "",
        *,
        version: str = "1.0.0",
        url: str | None = None,
        path: str = "/a2a",
        health_path: str | None = "/healthz",
        dialects: Iterable[str] = _ALL_DIALECTS,
        store: Store | None = None,
        limits: Limits | None = None,
        auth: Auth | Sequence[Auth] | None = None,
        auth_scheme: JSONObject | None = None,
        allowed_origins: Iterable[str] = (),
        readable_headers: Iterable[str] = (),
        queue: Queue | None = None,
        choose_skill: Callable[[Context], Any] | None = None,
        around: Callable[..., Any] | None = None,
        lifespan: Any = None,
        observer: Callable[[Notice], object] | None = None,
        tracer: Tracer | None = None,
        enabled: bool = True,
        console: bool = False,
        push: Push | bool = False,
        extended_card: ExtendedCard = False,
        signer: Signer | None = None,
        tenants: Iterable[Agent] = (),
        grace: float = GRACE,
        clock: Callable[[], float] = time.time,
        **card: Unpack[CardOptions],
    ) -> None:
        if not re.fullmatch(r"/|(/[\w.~-]+)+/?", path, re.ASCII):
            raise ValueError(f'path must look like "/a2a", not {path!r}')
        if health_path is not None and not re.fullmatch(r"(/[\w.~-]+)+", health_path, re.ASCII):
            raise ValueError(f'health_path must look like "/healthz", not {health_path!r}')
        if is_async(observer):
            raise TypeError("observer must be a plain function: it is called from any thread")
        self.name = name
        self.path = path.rstrip("/")
        self.limits = limits or Limits()
        store = MemoryStore() if store is None else store
        self.skills = SkillRegistry(queue, shared=getattr(store, "shared", True))
        self.skill = self.skills.register
        self.include = self.skills.include

        url = None if url is None else _endpoint_url(url, self.path)
        served = Dialects(dialects)
        gate = Gate(auth, auth_scheme, allowed_origins, readable_headers)
        profile = Profile(
            name=name,
            description=description or name,
            version=version,
            schemes=gate.schemes,
            push=bool(push),
            extended=extended_card is not False,
            base_url=url and _base_url(url, self.path),
            options=card,
        )
        input_modes = card.get("input_modes", ())
        settings = Settings(
            # Tenants may well share a name and a database.
            name=f"{card['tenant']}/{name}" if card.get("tenant") else name,
            store=store,
            limits=self.limits,
            clock=clock,
            observer=observer,
            around=around and taking_one(around),
            lifespan=_lifespan_maker(lifespan, self),
            push=push,
            chooser=SkillChooser(self.skills, choose_skill, input_modes, extended_card),
        )
        by_tenant = _by_tenant(tenants)

        # Each layer is given the one below: the engines, the service, the endpoint, the protocols.
        self._lifecycle = Lifecycle(settings, [one.lifecycle for one in by_tenant.values()], grace)
        self._service = Service(self._lifecycle, profile, tracer)
        self._service.enabled = enabled
        cards = Cards(self._service, served, url, self.path, extended_card, signer)
        self._handlers = Handlers(self._service, served, cards)
        a2a = A2A(self._handlers, self.path)
        self._endpoint = Endpoint(self._service, self._lifecycle, gate, a2a.home, by_tenant)
        self.mount(a2a)
        if "omniroute" in served.names:
            with optional_import():
                from .omniroute.mount import OmniRoute
            self.mount(OmniRoute(self._handlers, self.path))
        if health_path and self._endpoint.owns(health_path):
            raise ValueError(f"health_path {health_path} is one of the protocol's own paths")
        if health_path:
            self.mount(HealthCheck(health_path))
        self._console: int | None = None
        if console:
            self._show_console(local_only=False)

    def mount(self, protocol: Mountable) -> None:
        """Serve another protocol's routes under every host, behind the same checks and limits.

        Args:
            protocol: An object whose method `routes` takes the `Service`, and gives `Route`s.

        Raises:
            ValueError: The agent serves one of those routes already.
        """
        self._endpoint.mount(protocol)

    @cached_property
    def wsgi(self) -> WSGI:
        """The agent as a WSGI app. `.wrap(app)` passes all other paths on to `app`."""
        with optional_import():
            from .web.wsgi import WSGI
        return WSGI(self._endpoint)

    @cached_property
    def asgi(self) -> ASGI:
        """The agent as an ASGI app. `.wrap(app)` passes all other paths on to `app`."""
        with optional_import():
            from .web.asgi import ASGI
        return ASGI(self._endpoint)

    @property
    def enabled(self) -> bool:
        """While False, calls get 503 with error -32000. The card is served, and tasks go on."""
        return self._service.enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._service.enabled = value

    @property
    def overrides(self) -> dict[Callable[..., Any], Callable[..., Any]]:
        """For a dependency's function, another that takes its place, as in a test."""
        return self.skills.overrides

    @overrides.setter
    def overrides(self, value: dict[Callable[..., Any], Callable[..., Any]]) -> None:
        replacements = dict(value)
        self.skills.overrides.clear()  # the skills hold this very dict
        self.skills.overrides.update(replacements)

    @property
    def tasks(self) -> TaskManager:
        """This process's `TaskManager`, for reading and changing tasks from outside a skill."""
        from .in_process import AgentTasks

        return AgentTasks(self._lifecycle.engine)

    @property
    def running(self) -> int:
        """The number of skills that are running in this process."""
        return self._lifecycle.engine.executor.count

    def handle(self, request: Request) -> Response:
        """Answer an HTTP `request`, for a threaded host that has no adapter. It blocks.

        Returns:
            The response, also for an error. Iterate it for its bytes, and close it if the caller
            leaves before the end.
        """
        return complete(self._endpoint.handle(request, ON_THREAD))

    async def handle_async(self, request: Request, read_body: ReadBody | None = None) -> Response:
        """`handle` for a host on an event loop. Iterate the response with `async for`.

        Args:
            request: The request, with its body unless there is `read_body`.
            read_body: An async function that gives the body's next block, and whether more may
                follow. With it the agent reads the body itself: within its limits, and not at all
                for a bad token.
        """
        return await self._endpoint.handle(request, ON_LOOP, read_body)

    def send(
        self, content: Input = None, *, wait: bool = True, **options: Unpack[LocalOptions]
    ) -> Result:
        """Call a skill in this process.

        Args:
            content: Text, data, a `Part` or a `Message`.
            wait: Whether to wait until the task ends or asks for input.
            **options: `skill` names the skill, `task_id` answers a task's question, and
                `context_id` goes on with a conversation. `data` holds a typed skill's arguments,
                and `files` a list of `Part`s. `metadata`, `params`, `principal` and `headers`
                reach `ctx`. If `trusted` is false, the call is checked as one over the network
                is, and `auth` is asked unless there is a `principal`.

        Returns:
            The `Task`, even if it failed, or a `Message` from a skill that makes no task.

        Raises:
            A2AError: The message was refused.
        """
        return complete(self._local_call(content, options).send(ON_THREAD, wait))

    async def send_async(
        self, content: Input = None, *, wait: bool = True, **options: Unpack[LocalOptions]
    ) -> Result:
        """`send` for async code."""
        return await self._local_call(content, options).send(ON_LOOP, wait)

    def stream(self, content: Input = None, **options: Unpack[LocalOptions]) -> Updates:
        """Call a skill in this process, and follow it. The arguments are those of `send`.

        Returns:
            The `Update`s, for `for` or `async for`. The first read sends the message, and raises
            `A2AError` if that is refused.
        """
        from .in_process import LocalUpdates

        return LocalUpdates(self._local_call(content, options))

    def signal(self, task_id: str, name: str, value: object = None) -> bool:
        """Give a task the value that its skill gets from `ctx.receive`, now or later.

        Args:
            task_id: Any caller's task, in this process or in another that shares the store.
            name: That of the `receive`.
            value: Anything that a skill may return as data.

        Returns:
            Whether it is the first signal of that name, and neither the task nor the wait for it
            has ended.

        Raises:
            ValueError: The value is not JSON, or does not fit the `receive` that waits for it.
            A2AError: There is no such task, or the store is down.
        """
        return complete(self._lifecycle.engine.signal(ON_THREAD, task_id, name, value))

    async def signal_async(self, task_id: str, name: str, value: object = None) -> bool:
        """`signal` for async code."""
        return await self._lifecycle.engine.signal(ON_LOOP, task_id, name, value)

    def run(self, task_id: str) -> bool:
        """Claim a task's queued turn, and run it in this process. A queue's worker calls it.

        It returns when the turn has ended and is committed, also if the skill failed.

        Args:
            task_id: What the `queue` function was given.

        Returns:
            Whether it ran the turn. A second delivery, or one for a canceled task, does nothing.

        Raises:
            A2AError: The store is down, or this worker is full, closing, or lacks the skill. The
                turn stays queued and is handed over again, so the queue need not retry.
            ValueError: The store is not one that processes share.
        """
        return complete(self._lifecycle.run_queued_turn(ON_THREAD, task_id))

    async def run_async(self, task_id: str) -> bool:
        """`run` for async code. To cancel it stops the skill, as if the worker had died."""
        return await self._lifecycle.run_queued_turn(ON_LOOP, task_id)

    def serve_stdio(
        self, source: BinaryIO | None = None, sink: BinaryIO | None = None, principal: str = "stdio"
    ) -> None:
        """Serve one JSON-RPC message a line, until the input ends and the open calls have.

        Args:
            source: The binary stream to read. By default, standard input.
            sink: The binary stream to write. By default, standard output.
            principal: The caller's name. `auth` is not asked.

        Raises:
            TypeError: Only one of the streams was given.
        """
        with optional_import():
            from .protocol.stdio import StdioSession
            from .web.lines import serve_lines
        session = StdioSession(self._handlers, principal)
        self._lifecycle.start_on_request()
        serve_lines(session.answer, session.refuse, self.limits, source, sink)

    def card(self) -> JSONObject:
        """The public card. Without `url`, its address is localhost."""
        return self._handlers.cards.signed(None)

    def stats(self) -> dict[str, Any]:
        """The `counts` of tasks by state, their `total`, `active_streams` and `last_task_at`."""
        return self.tasks.stats()

    def start(self) -> None:
        """Begin background work now, not at the first request. It also reopens a closed agent.

        That work is to enter the `lifespan`, and to expire and recover tasks. Without this call,
        the lifespan is entered:

        - as an ASGI server's app, or through `wrap`: at start-up, after the wrapped app's own
          lifespan, on the server's loop;
        - mounted in an ASGI app, or through `handle_async`: at the first request, on that loop;
        - under WSGI, stdio, `send` or `run`: at the first use, on the agent's background loop, or
          under gevent on a thread;
        - under `send_async` or `run_async`: at the first use, on the caller's loop, and again if
          that loop has ended.

        Raises:
            UnusableStore: The database is another program's or a newer release's, or this agent's
                name may hide its tasks. A database that is only unreachable is no error.
            Exception: Whatever the `lifespan` raises, but not on a loop, where it cannot wait.
        """
        complete(self._lifecycle.start_up(ON_THREAD))

    def health(self) -> bool:
        """Whether the agent can take work, as `GET /healthz` says. It may block for some seconds.

        Unlike a request, it does not start the agent. So it checks the lifespan only once the
        agent has been started or used.

        Returns:
            False while it is off or closing, its lifespan is not entered, or its store is down.
        """
        return complete(self._service.is_healthy(local_caller(Origin.PROCESS, None)))

    def close(self, grace: float | None = None) -> None:
        """Refuse new work, wait for running tasks, stop the rest, and end every stream.

        A task that is stopped fails, unless it is restartable. The agent then refuses work until
        `start`, `close_on_signal` or its next ASGI lifespan.

        Args:
            grace: The seconds to wait. By default, the agent's own `grace`.
        """
        complete(self._lifecycle.close(ON_THREAD, grace))

    async def close_async(self, grace: float | None = None) -> None:
        """`close` for the host's loop, which async skills need in order to finish."""
        await self._lifecycle.close(ON_LOOP, grace)

    def close_on_signal(self, grace: float | None = None) -> None:
        """Begin `close` at the server's SIGTERM or Ctrl-C.

        Call it at start-up: on the main thread, once the server handles those signals. So it also
        reopens an agent that was closed, as at the end of an earlier test's lifespan.

        The server's own handler still runs. Off the main thread, or if the server has no handler,
        no signal is watched.

        Args:
            grace: If given, it becomes the agent's own `grace`, whichever way the agent closes.

        Raises:
            ValueError: `grace` is not a number of seconds.
        """
        from .service.shutdown import Shutdown

        if grace is not None:
            self._lifecycle.grace = checked_grace(grace)
        self._lifecycle.note_host()
        Shutdown(self._lifecycle).watch_signals()

    def _local_call(self, content: Input, options: LocalOptions) -> LocalCall:
        from .in_process import LocalCall

        send = Send(compose(content, options, LocalOptions), options.get("skill"))
        is_trusted = options.get("trusted", True)
        principal = options.get("principal")
        caller = local_caller(Origin.PROCESS if is_trusted else Origin.NETWORK, principal)
        headers = options.get("headers") or {}
        if headers or not is_trusted:
            if not all(isinstance(text, str) for pair in headers.items() for text in pair):
                raise TypeError("The names and values of headers must be strings")
            who = caller.identity or caller.principal
            caller.request = Request("POST", self.path or "/", headers, principal=who)
            caller.header_filter = self._endpoint.gate.header_filter
            caller.extensions = self._handlers.active_extensions(caller.headers)
        return LocalCall(self._service, self._lifecycle, self._endpoint, caller, send)

    def _show_console(self, local_only: bool) -> None:
        with optional_import():
            from .console import Console
        self._hide_console()
        url = self._handlers.cards.url
        console = Console(self.path, url, self._endpoint.gate.origins, local_only)
        self._console = self._endpoint.mount(console)

    def _hide_console(self) -> None:
        if self._console:
            self._endpoint.unmount(self._console)
        self._console = None


def _endpoint_url(url: str, default_path: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"url must be the agent's public http(s) address, not {url!r}")
    return parts._replace(path=parts.path.rstrip("/") or default_path).geturl()


def _base_url(url: str, path: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{parts.path.removesuffix(path)}"


def _lifespan_maker(lifespan: Any, agent: Agent) -> Callable[[], Any] | None:
    if lifespan is None:
        return None
    from .service.lifespan import lifespan_maker

    return lifespan_maker(lifespan, agent)


def _by_tenant(agents: Iterable[Agent]) -> dict[str, Endpoint]:
    endpoints: dict[str, Endpoint] = {}
    for agent in agents:
        tenant = isinstance(agent, Agent) and agent._service.profile.options.get("tenant")
        if not tenant or tenant in endpoints:
            raise ValueError("tenants must be a list of agents, each with a tenant=... of its own")
        endpoints[tenant] = agent._endpoint
    return endpoints
