"""Finding the card from the URL that the user gave: the agent's base, its card or its endpoint.

A URL that ends in `.json` is the card. For any other, these places are tried in turn:

1. `/.well-known/agent-card.json` and `/.well-known/agent.json` under the URL.
2. The URL itself. A document with no address, or with only a name and an address, is used only if
   step 3 finds nothing.
3. The same two paths under the URL's parent, and then at its origin. A card there counts only if
   one of its endpoints has the URL's path.

If a card from step 2 or 3 has an endpoint with the URL's path, the client calls the URL's own host.
The URL's query goes with each of these requests, and with calls to an endpoint at the same origin.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from ..errors import A2AError, InvalidAgentResponse, ParseError, RateLimited, from_status
from ..model import JSONObject
from ..protocol.card import CARD_PATHS
from ..support.jsontext import loads
from ..support.outbound import origin_of, shown
from ..support.waiting import Waits
from .failures import parsing
from .replies import MAX_DEPTH
from .round_trip import RoundTrip
from .wire import interfaces

_MARKS_OF_A_CARD = frozenset({"url", "supportedInterfaces", "capabilities", "skills"})
_ADDRESSES = frozenset({"url", "supportedInterfaces"})
_ONLY_IN_A_CARD = frozenset({"supportedInterfaces", "capabilities", "skills", "protocolVersion"})
_NOT_THERE = frozenset({404, 405})


class Found(NamedTuple):
    """A card, and the URL that it came from."""

    card: JSONObject
    url: str
    endpoint: str | None = None  # its address for the user's URL, if that is an endpoint


async def find_card(waits: Waits, url: str, get: Callable[[str], Awaitable[RoundTrip]]) -> Found:
    """Look in each place in turn. If none has the card, the first problem is the error."""
    own, above = _places(url)
    problems: list[A2AError] = []
    doubtful = None
    for place in own:
        outcome = await _read_card(waits, await get(place))
        if isinstance(outcome, RateLimited):
            raise outcome
        if isinstance(outcome, A2AError):
            problems.append(outcome)
        elif outcome and (place != url or len(own) == 1):  # a place that only a card has
            return outcome
        elif outcome and _is_surely_a_card(outcome.card):
            return outcome._replace(endpoint=_endpoint_for(url, outcome))
        elif outcome:  # an endpoint may describe itself with a name and a URL
            doubtful = outcome
    missing = f"There is no agent card at {shown(own[0])}"
    for place in above:
        outcome = await _read_card(waits, await get(place))
        if not isinstance(outcome, Found):
            continue
        # One host may serve many agents, and a mistyped path must not reach another of them.
        endpoint = _endpoint_for(url, outcome)
        if endpoint:
            return outcome._replace(endpoint=endpoint)
        missing += f". The one at {shown(place)} names another endpoint"
    if doubtful:
        return doubtful._replace(endpoint=_endpoint_for(url, doubtful))
    if problems:
        raise problems[0]
    raise InvalidAgentResponse(missing)


def at_origin_of(url: str, endpoint: str) -> str:
    """`endpoint` with the scheme, host and port of the user's `url`."""
    given = urlsplit(url)
    return urlsplit(endpoint)._replace(scheme=given.scheme, netloc=given.netloc).geturl()


def with_query_of(url: str, endpoint: str) -> str:
    """`endpoint` with the query of the user's `url`, which may hold a key or an API version."""
    given = urlsplit(url)
    target = urlsplit(endpoint)
    if not given.query or target.scheme not in ("http", "https"):
        return endpoint
    if origin_of(url) != origin_of(endpoint):
        return endpoint
    pairs = list(filter(None, target.query.split("&")))
    names = {pair.partition("=")[0] for pair in pairs}
    pairs += [pair for pair in given.query.split("&") if pair.partition("=")[0] not in names]
    return target._replace(query="&".join(pairs)).geturl()


def _places(url: str) -> tuple[list[str], list[str]]:
    """Where this URL's own card may be, and where that of a whole host or prefix may be."""
    parts = urlsplit(url)
    if parts.path.endswith(".json"):
        return [url], []

    def under(path: str) -> list[str]:
        return [parts._replace(path=path + name).geturl() for name in CARD_PATHS]

    path = parts.path.rstrip("/")
    own = [*under(path), url]
    above = [*under(path.rpartition("/")[0]), *under("")]
    return own, [place for place in dict.fromkeys(above) if place not in own]


async def _read_card(waits: Waits, reply: RoundTrip) -> Found | A2AError | None:
    """The card, or the problem with this place, or None if it simply has nothing."""
    where = shown(reply.url)
    with closing(reply):
        body = b"" if reply.is_stream else await reply.read_all(waits)
    if reply.status in _NOT_THERE:
        return None
    if reply.status != 200:
        message = f"Cannot read the agent card at {where}: HTTP {reply.status}"
        return reply.describe(from_status(reply.status, message))
    try:
        card = loads(body, MAX_DEPTH)
    except ParseError as error:
        return InvalidAgentResponse(f"The reply from {where} is not an agent card ({error})")
    if not isinstance(card, dict) or "name" not in card or _MARKS_OF_A_CARD.isdisjoint(card):
        return InvalidAgentResponse(f"The reply from {where} is not an agent card")
    return Found(card, reply.url)


def _is_surely_a_card(card: JSONObject) -> bool:
    return not _ADDRESSES.isdisjoint(card) and not _ONLY_IN_A_CARD.isdisjoint(card)


def _endpoint_for(url: str, found: Found) -> str | None:
    """The card's address with the path of `url`. Behind a proxy, many cards name a wrong host."""
    path = urlsplit(url).path.rstrip("/")
    if not path:  # a bare host is a base, and its card may send callers elsewhere
        return None
    with suppress(InvalidAgentResponse), parsing():  # a malformed card may be another agent's
        for interface in interfaces(found.card, found.url):
            if urlsplit(interface.url).path.rstrip("/") == path:
                return interface.url
    return None
