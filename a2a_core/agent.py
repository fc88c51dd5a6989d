"""The `Agent`, which wires the parts together."""

from __future__ import annotations

import inspect
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO, TypedDict, Unpack

from .dialects import NAMES, Dialects
from .dialects.card import Extension, Profile
from .endpoint import Endpoint
from .endpoint.access import Access, Auth
from .endpoint.cards import Cards, ExtendedCard, Signer
from .endpoint.lifecycle import GRACE, Lifecycle, checked_grace
from .hosts import stdio
from .hosts.asgi import ASGI
from .hosts.local import LocalCall, LocalUpdates, SendOptions
from .hosts.signals import Shutdown
from .hosts.wsgi import WSGI
from .model import JSONObject, Result
from .model.limits import Limits
from .model.web import Request, Response
from .service.choosing import SkillChooser
from .service.engine import Engine, Settings
from .service.manager import TaskManager
from .service.push_configs import PushConfigs
from .service.updates import Input, Updates
from .skills.context import Context
from .skills.registry import Requirements, SkillRegistry
from .stores.base import Store
from .stores.memory import MemoryStore
from .support.background import is_async
from .support.waiting import ON_LOOP, ON_THREAD, complete
from .tasks.notices import Notice

if TYPE_CHECKING:
    from .push import Push


class CardOptions(TypedDict, total=False):
    provider: Mapping[str, str]
    documentation_url: str
    icon_url: str
    input_modes: Sequence[str]
    output_modes: Sequence[str]
    extensions: Sequence[Extension]
    security: Requirements
    tenant: str
    streaming: bool


class Agent:
    """Python functions, served over A2A. docs/agent.md describes the options."""

    def __init__(
        self,
        name: str,
        description: str = "",
        *,
        version: str = "1.0.0",
        url: str | None = None,
        path: str = "/a2a",
        dialects: Iterable[str] = NAMES,
        store: Store | None = None,
        limits: Limits | None = None,
        auth: Auth | Sequence[Auth] | None = None,
        auth_scheme: JSONObject | None = None,
        allowed_origins: Iterable[str] = (),
        choose_skill: Callable[[Context], Any] | None = None,
        around: Callable[..., Any] | None = None,
        observer: Callable[[Notice], object] | None = None,
        enabled: bool = True,
        push: Push | bool = False,
        extended_card: ExtendedCard = False,
        signer: Signer | None = None,
        tenants: Iterable[Agent] = (),
        grace: float = GRACE,
        clock: Callable[[], float] = time.time,
        **card: Unpack[CardOptions],
    ) -> None:
        if unknown := card.keys() - CardOptions.__annotations__:
            raise TypeError(f"Agent has no option {unknown.pop()!r}")
        if not re.fullmatch(r"/|(/[\w.~-]+)+/?", path, re.ASCII):
            raise ValueError(f'path must look like "/a2a", not {path!r}')
        if is_async(observer):
            raise TypeError("observer must be a plain function: it is called from any thread")
        self.name, self.path = name, path.rstrip("/")
        self.limits = limits = limits or Limits()
        self.skills = skills = SkillRegistry()
        self.skill = skills.register
        store = MemoryStore() if store is None else store
        around = around and _given_context(around)
        served, access = Dialects(dialects), Access(auth, auth_scheme, allowed_origins)
        profile = Profile(
            name=name,
            description=description or name,
            version=version,
            schemes=access.schemes,
            push=bool(push),
            extended=extended_card is not False,
            **card,
        )
        # Tenants may well share a name and a database.
        scope = f"{profile.tenant}/{name}" if profile.tenant else name

        settings = Settings(
            name=scope,
            store=store,
            limits=limits,
            clock=clock,
            observer=observer,
            around=around,
            chooser=SkillChooser(skills, choose_skill, profile.input_modes),
        )

        def new_engine() -> Engine:
            engine = Engine(settings)
            if push:
                from .push import Courier, Push

                courier = Courier(engine.journal, Push() if push is True else push, served)
                engine.push = PushConfigs(engine.journal, engine.lookup, courier)
            return engine

        cards = Cards(profile, skills, served, url, self.path, extended_card, signer)
        by_tenant = _by_tenant(tenants)
        self._lifecycle = Lifecycle(new_engine, [tenant.lifecycle for tenant in by_tenant.values()], grace)
        self._endpoint: Endpoint = Endpoint(self._lifecycle, served, cards, access, limits, self.path, by_tenant)
        self.enabled = enabled
        self.wsgi = WSGI(self._endpoint)
        self.asgi = ASGI(self._endpoint)

    @property
    def enabled(self) -> bool:
        """While it is False, calls get 503. The card is still served, and running tasks go on."""
        return self._endpoint.enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._endpoint.enabled = value

    @property
    def tasks(self) -> TaskManager:
        return TaskManager.of(self._lifecycle.engine)

    def handle(self, request: Request) -> Response:
        return complete(self._endpoint.handle(request, ON_THREAD))

    async def handle_async(self, request: Request) -> Response:
        return await self._endpoint.handle(request, ON_LOOP)

    def send(
        self, content: Input = None, *, wait: bool = True, **options: Unpack[SendOptions]
    ) -> Result:
        """Call a skill in this process."""
        return complete(LocalCall(self._endpoint, content, options).send(ON_THREAD, wait))

    async def send_async(
        self, content: Input = None, *, wait: bool = True, **options: Unpack[SendOptions]
    ) -> Result:
        return await LocalCall(self._endpoint, content, options).send(ON_LOOP, wait)

    def stream(self, content: Input = None, **options: Unpack[SendOptions]) -> Updates:
        """Call a skill in this process, and follow it with `for` or `async for`."""
        return LocalUpdates(LocalCall(self._endpoint, content, options))

    def serve_stdio(
        self, source: BinaryIO | None = None, sink: BinaryIO | None = None, principal: str = "stdio"
    ) -> None:
        """Serve JSON-RPC lines until the input ends: on the two binary streams, or on standard input and output."""
        if (source is None) != (sink is None):
            raise TypeError("Give both streams, or neither")
        with nullcontext((source, sink)) if source and sink else stdio.private_streams() as streams:
            stdio.Session(self._endpoint, *streams, principal).run()

    def card(self) -> JSONObject:
        return self._endpoint.cards.signed(None)

    def stats(self) -> dict[str, Any]:
        return self.tasks.stats()

    def start(self) -> None:
        """Begin background work now, not at the first request. It also reopens a closed agent.

        Raises:
            UnusableStore: The database is another program's or a newer release's, or this agent's
                name may hide its tasks. A database that is only unreachable is no error.
        """
        complete(self._lifecycle.check_stores(ON_THREAD))
        self._lifecycle.start()

    def close(self, grace: float | None = None) -> None:
        """Refuse new work, give running tasks `grace` seconds, stop the rest, and end every stream.

        Without `grace`, the agent's own counts.
        """
        complete(self._lifecycle.close(ON_THREAD, grace))

    async def close_async(self, grace: float | None = None) -> None:
        """`close` for the host's loop, which async skills need in order to finish."""
        await self._lifecycle.close(ON_LOOP, grace)

    def close_on_signal(self, grace: float | None = None) -> None:
        """Begin `close` at the server's SIGTERM or Ctrl-C. A `grace` becomes the agent's own.

        Call it on the main thread, once the server handles those signals.
        """
        if grace is not None:
            self._lifecycle.grace = checked_grace(grace)
        self._lifecycle.note_host_loop()
        Shutdown(self._lifecycle).watch_signals()


def _by_tenant(agents: Iterable[Agent]) -> dict[str, Endpoint]:
    endpoints: dict[str, Endpoint] = {}
    for agent in agents:
        tenant = agent._endpoint.cards.profile.tenant if isinstance(agent, Agent) else None
        if not tenant or tenant in endpoints:
            raise ValueError("tenants must be a list of agents, each with a tenant=... of its own")
        endpoints[tenant] = agent._endpoint
    return endpoints


def _given_context(around: Callable[..., Any]) -> Callable[[Context], Any]:
    """`around` may take the context or, like Flask's `app.app_context`, nothing."""
    try:
        inspect.signature(around).bind()
    except TypeError:
        return around
    return lambda ctx: around()
