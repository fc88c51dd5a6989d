"""Who asks, and which of their headers a skill may read."""

from __future__ import annotations

import contextvars
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..support.waiting import ON_THREAD, Waits
from .events import Turn
from .identity import Origin, Principal, Requirements, check_scopes, principal_name, scope_choices

if TYPE_CHECKING:
    from .http import Request
    from .spans import Span

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?")
_LONGEST_STATE = 512  # what the specification asks everyone to pass on
_SECRET_NAME = re.compile(
    r"""
    auth(?!ors?(-|$))
    | cookie | credential | jwt | passw | secret | session | signature | assertion | bearer
    | token(?!s$|s?-(count|limit|budget|used)$) | (access|refresh|id|api)-?tokens
    | (api|access|app|secret)key
    | (?<!idempotency)(?<!cache)(?<!partition)(?<!routing)-key$ | (api|access)-key
    | (^|-)(identity|oidc|otp|pass|pin|pwd|saml|wat)(-|$) | ticket$
    | client-(cert|principal)
    """,
    re.VERBOSE,
)
_SECRET_VALUE = re.compile(r"(?i:bearer|basic) +\S+$|eyJ[\w-]+\.[\w-]*\.")  # the last is a JWT


class HeaderFilter:
    """`secret` names more headers to hide, and `readable` those to show whatever they hold.

    A skill may log its headers or show them to a model, so those that carry a credential are
    hidden: by their names, by the platforms that set them, and by the look of their values.
    """

    def __init__(self, secret: Iterable[str] = (), readable: Iterable[str] = ()) -> None:
        if isinstance(readable, str):
            raise TypeError(f"readable_headers must be a list of names, such as [{readable!r}]")
        self._secret = frozenset(map(_normal, secret))
        self._readable = frozenset(map(_normal, readable))

    def __call__(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in headers.items() if self._shows(_normal(name), value)}

    def _shows(self, name: str, value: str) -> bool:
        if name in self._readable:
            return True
        return not (name in self._secret or _SECRET_NAME.search(name) or _SECRET_VALUE.match(value))


def _normal(name: str) -> str:
    """WSGI cannot tell an underscore from a hyphen."""
    return name.lower().replace("_", "-")


@dataclass
class Caller:
    """Who asks, and how their host lets them wait."""

    waits: Waits
    origin: Origin
    request: Request | None = None
    extensions: tuple[str, ...] = ()  # the active ones
    principal: str | None = None
    identity: Principal | None = None  # if they came with more than a name
    scheme: str | None = None  # the security scheme that they came in by, if that is known
    is_admitted: bool = False  # they have passed `Service.admit`
    header_filter: HeaderFilter = HeaderFilter()
    variables: contextvars.Context | None = None  # as `auth` left them
    sees_hidden_skills: bool | None = None  # None until someone needs to know
    failure: BaseException | None = None  # what the skill raised, for an in-process caller
    body_size: int = 0
    patience: float | None = None  # the seconds of silence after which their reply must begin
    task_ids: tuple[str, ...] = ()  # of the turns that this request has begun
    span: Span | None = None  # of the call that is being answered, if the agent has a tracer

    @property
    def is_trusted(self) -> bool:
        """Whether scopes, visibility and rates do not apply."""
        return self.origin is not Origin.NETWORK

    @property
    def headers(self) -> Mapping[str, str]:
        """Those of the request, or of the in-process call."""
        return self.request.headers if self.request else {}

    def identify(self, principal: object) -> None:
        """Name the caller. `principal` is a `Principal`, or a plain name."""
        self.principal = principal_name(principal)
        self.identity = principal if isinstance(principal, Principal) else None

    def _expect_taskless(self) -> None:
        """A skill with no task is about to run. Refuse now if its answer could not be sent."""

    def _when_replied(self, action: Callable[[], object]) -> None:
        """Do this once the caller is sure to get their reply."""
        action()


def authorize(
    caller: Caller, what: str, security: Requirements, scopes: Sequence[str] = ()
) -> None:
    """Raise `Forbidden` unless the caller has `scopes`, and those of one entry of `security`."""
    if not caller.is_trusted:
        choices = [{*scopes, *choice} for choice in scope_choices(security, caller.scheme)]
        check_scopes(caller.identity.scopes if caller.identity else (), choices, what)


def local_caller(origin: Origin, principal: object) -> Caller:
    """One whose request did not come to this process over HTTP."""
    caller = Caller(ON_THREAD, origin)
    caller.identify(principal)
    return caller


def note_sender(turn: Turn, caller: Caller) -> None:
    """Keep with a turn what a later run needs to know of its sender."""
    turn.origin = caller.origin
    turn.extensions = caller.extensions
    if caller.identity:
        turn.scopes = sorted(caller.identity.scopes)
        turn.claims = dict(caller.identity.claims)
    turn.trace = trace_of(caller.headers)
    # An answer that came with no trace goes on with its question's.
    if caller.span and (turn.trace or not turn.messages[-1].task_id):
        turn.trace = trace_of(caller.span.headers)


def trace_of(headers: Mapping[str, str]) -> dict[str, str] | None:
    """The W3C Trace Context in a request's headers, if it is well formed."""
    parent = headers.get("traceparent", "").strip()
    if not _PARENT.fullmatch(parent):
        return None
    state = headers.get("tracestate", "")
    if 0 < len(state) <= _LONGEST_STATE:
        return {"traceparent": parent, "tracestate": state}
    return {"traceparent": parent}
