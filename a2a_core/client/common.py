"""What `Client` and `AsyncClient` share: their options, and the calls that give a stream."""

from __future__ import annotations

import ssl
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self, Unpack

from ..model import JSONObject, Task, Webhook
from ..model.limits import MIB
from ..model.requests import Input, MessageOptions, Send, compose
from ..model.spans import Tracer, checked_tracer
from ..model.updates import Updates
from ..protocol.card import EXTENSION_HEADERS
from ..support import jsontext
from ..support.background import is_async
from ..support.outbound import lazy_tls, origin_of
from ..support.waiting import Waits
from .credentials import Credentials, Headers, Token, checked_headers
from .failures import parsing
from .following import RemoteUpdates
from .round_trip import Network
from .session import CallOptions, RemoteCall, Session
from .timing import check_seconds
from .transport import Transport
from .wire import NAMES, choose


class SendOptions(MessageOptions, CallOptions, total=False):
    """What a send takes beside its text."""

    accepted_output_modes: Sequence[str]
    push: Webhook | None


class BaseClient:
    """One agent to call.

    Every call takes `headers`, which win over the client's, and `timeout`, the seconds that the
    whole call may take. Every call raises an `A2AError` if it is refused or gets no answer.
    """

    _waits: Waits

    def __init__(
        self,
        url: str | None = None,
        *,
        card: Mapping[str, Any] | None = None,
        endpoint: str | None = None,
        token: Token | None = None,
        headers: Headers | None = None,
        tracer: Tracer | None = None,
        dialect: str | None = None,
        extensions: Sequence[str] = (),
        verify: Callable[[bytes, bytes], object] | None = None,
        trusted_origins: Iterable[str] = (),
        ssl_context: ssl.SSLContext | None = None,
        timeout: float | None = 600,
        connect_timeout: float = 10,
        patience: float = 60,
        max_reply: int = 128 * MIB,
    ) -> None:
        """Nothing is fetched until the first call.

        Args:
            url: The agent's base, card or endpoint.
            card: A card that you hold, so that none is fetched.
            endpoint: The URL to call, in place of the one that the card names.
            token: A bearer token or API key, or a sync or async function that gives one.
            headers: More headers, or such a function. They are guarded as credentials. Unless they
                have a `User-Agent`, it is `a2a-core/` and the version.
            tracer: A function from a `Span` to a context manager, which is held for that request.
            dialect: "1.0", "1.0-rest", "0.3" or "omniroute". By default the card decides.
            extensions: The URIs of the extensions to activate.
            verify: Checks the card's signature, as `verify(signature, data)`. It refuses by
                raising or by returning False. For several keys, try each in it. It checks the
                extended card too, and `card()` then gives only the signed fields.
            trusted_origins: Other origins that a card or a redirect may send credentials to.
            ssl_context: For TLS, in place of the system's trust.
            timeout: The seconds that the agent may be silent, or None for no limit.
            connect_timeout: The seconds for connecting.
            patience: The seconds for which a stream or `wait` retries an unreachable agent.
            max_reply: The most bytes in one reply or event. A stream may have four times as many.

        Raises:
            TypeError, ValueError: An option is not valid, or there is no address.
        """
        if dialect not in (None, *NAMES):
            raise ValueError(f"dialect must be one of {', '.join(NAMES)}, not {dialect!r}")
        check_seconds("timeout", timeout)
        check_card = None if verify is None else _card_check(verify)
        held = None if card is None else _held_card(card, check_card)
        if url is None:
            url = endpoint or _address_in(held, dialect)
        if isinstance(trusted_origins, str):
            trusted_origins = [trusted_origins]
        trusted = map(origin_of, [*trusted_origins, endpoint or url])
        network = Network(lazy_tls(ssl_context), timeout, connect_timeout, max_reply)
        self._session = Session(
            url=url,
            endpoint=endpoint,
            dialect=dialect,
            check_card=check_card,
            transport=Transport(network, origin_of(url), trusted),
            credentials=Credentials(token, headers),
            headers=_extension_headers(extensions),
            patience=patience,
            tracer=checked_tracer(tracer),
        )
        if held is not None:
            self._session.peer = self._session.peer_for(held, url)
        weakref.finalize(self._session, network.close)

    def stream(self, content: Input = None, **options: Unpack[SendOptions]) -> Updates:
        """Send a message, and follow its task. The arguments are those of `send`.

        Returns:
            The `Update`s until the task finishes or asks for input, for `for` or `async for`.
            The first read sends the message. If the task fails, the last raises `TaskFailed`.
        """
        return RemoteUpdates(self._session, send_request(content, True, options), options)

    def subscribe(self, task: Task | str, **options: Unpack[CallOptions]) -> Updates:
        """The `Update`s of a `task` or its id, as from `stream`, beginning with all its output."""
        _check_names(options)
        return RemoteUpdates(self._session, id_of(task), options)

    def close(self) -> None:
        """Close the idle connections."""
        self._session.transport.network.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, options: CallOptions) -> RemoteCall:
        _check_names(options)
        return RemoteCall(self._session, self._waits, options)


def send_request(content: Input, wait: bool, options: SendOptions) -> Send:
    """The request for a program's arguments."""
    turn = compose(content, options, SendOptions)
    turn.output_modes = tuple(options.get("accepted_output_modes", ()))
    push = options.get("push")
    if not isinstance(push, Webhook | None):
        raise TypeError("push must be a Webhook(url)")
    return Send(turn, options.get("skill"), wait, webhook=push)


def id_of(task: Task | str) -> str:
    """The id of a task that is given as itself or as its id."""
    if isinstance(task, Task):
        return task.id
    if isinstance(task, str):
        return task
    raise TypeError(
        f"Expected a task or its id, not {type(task).__name__}; "
        "a skill that answers with a message has none"
    )


def _check_names(options: CallOptions) -> None:
    for name in options:
        if name not in CallOptions.__annotations__:
            raise TypeError(f"Unknown option {name!r}")


def _extension_headers(extensions: Sequence[str]) -> dict[str, str]:
    if not extensions:
        return {}
    return checked_headers(dict.fromkeys(EXTENSION_HEADERS, ", ".join(extensions)))


def _card_check(verify: Callable[[bytes, bytes], object]) -> Callable[[JSONObject], JSONObject]:
    if not callable(verify) or is_async(verify):
        raise TypeError(
            "verify must be a plain function (signature, data) that checks the card's signature. "
            "For TLS, pass ssl_context"
        )
    return partial(_verified, verify)


def _verified(verify: Callable[[bytes, bytes], object], card: JSONObject) -> JSONObject:
    from ..signing import verified  # a vendored copy may leave signing out

    with parsing("The card's signatures are malformed"):
        return verified(card, verify)


def _held_card(card: object, check: Callable[[JSONObject], JSONObject] | None) -> JSONObject:
    if not isinstance(card, Mapping):
        raise TypeError(f"card must be a dict, not {type(card).__name__}; a card's URL goes first")
    copied: JSONObject = jsontext.copy(dict(card))
    return check(copied) if check else copied


def _address_in(card: JSONObject | None, dialect: str | None) -> str:
    if card is None:
        raise TypeError("A client needs the agent's URL, or its card")
    with parsing("The agent's card is malformed"):
        return choose(card, "", dialect, None).url
