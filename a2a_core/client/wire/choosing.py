"""What a card says about how to call its agent."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from ...errors import UnsupportedOperation, brief
from ...model import JSONObject
from ...skills.registry import CATALOGUE
from ...support.lazy import optional_import
from .calls import Wire
from .official_calls import RestWire, Wire03, Wire1

_OFFICIAL: dict[str, type[Wire]] = {wire.name: wire for wire in (Wire1, RestWire, Wire03)}
NAMES = (*_OFFICIAL, "omniroute")
_JSONRPC = "JSONRPC"
_REST = "HTTP+JSON"
_DIALECTS = {
    ("1", _JSONRPC): "1.0",
    ("1", _REST): "1.0-rest",
    ("0", _JSONRPC): "0.3",
    ("omniroute", _JSONRPC): "omniroute",
}
_KEY_HEADER = re.compile(r"(?i)(?!host$|content-|transfer-|authorization$)[a-z0-9_-]+")


@dataclass(frozen=True)
class Offer:
    """One way to call an agent."""

    url: str
    binding: str
    version: str
    tenant: str | None = None

    @property
    def dialect(self) -> str | None:
        """None if the client does not speak it."""
        major = self.version.removeprefix("v").partition(".")[0]
        return _DIALECTS.get((major, self.binding))


def interfaces(card: JSONObject, card_url: str) -> list[Offer]:
    """All that the card offers, in its own order."""

    def interface(entry: JSONObject, binding: Any, version: Any) -> Offer:
        url = urljoin(card_url, entry["url"])
        name = str(binding or _JSONRPC).upper().replace("-", "")
        return Offer(url, name, str(version), entry.get("tenant"))

    if _is_omniroutes(card):
        return [interface(card, _JSONRPC, "omniroute")]
    found = []
    for entry in card.get("supportedInterfaces") or ():
        binding = entry.get("protocolBinding") or entry.get("transport")
        found.append(interface(entry, binding, entry.get("protocolVersion") or "1.0"))
    if card.get("url"):
        version = card.get("protocolVersion") or "0.3"
        if "preferredTransport" in card:  # only 0.3 has it, whatever version the card claims
            version = "0.3"
        found.append(interface(card, card.get("preferredTransport"), version))
    for entry in card.get("additionalInterfaces") or ():
        found.append(interface(entry, entry.get("transport"), "0.3"))
    return found


def choose(
    card: JSONObject,
    card_url: str,
    dialect: str | None,
    endpoint: str | None,
    preferred: str | None = None,
) -> Wire:
    """How to call the agent. The user's `dialect` and `endpoint` win over the card.

    `preferred` is the one of the card's addresses to take, if the dialect allows.
    """
    offered = interfaces(card, card_url)
    if not offered and endpoint:
        offered = [Offer(endpoint, _JSONRPC, card.get("protocolVersion") or "0.3")]
    if not offered:
        raise UnsupportedOperation("The agent's card names no address to call; pass endpoint=")
    best = min(offered, key=lambda interface: _rank(interface, dialect, endpoint or preferred))
    name = dialect or best.dialect
    if name is None:
        offers = dict.fromkeys(f"{each.binding} {each.version}" for each in offered)
        raise UnsupportedOperation(
            f"The agent's card offers nothing that this client speaks: {brief(', '.join(offers))}. "
            f"If the card is wrong, name a dialect ({', '.join(NAMES)})"
        )
    if name in _OFFICIAL:
        return _OFFICIAL[name](endpoint or best.url, best.tenant)
    with optional_import():
        from .omniroute_calls import OmniRouteWire
    return OmniRouteWire(endpoint or best.url, best.tenant)


def token_header(card: JSONObject, token: str) -> dict[str, str]:
    """A bearer token, unless the card asks only for a key in another header."""
    names = [_key_header(scheme) for scheme in (card.get("securitySchemes") or {}).values()]
    if names and all(names) and _KEY_HEADER.fullmatch(names[0]):
        return {names[0]: token}
    return {"Authorization": f"Bearer {token}"}


def lists_catalogue(card: JSONObject) -> bool:
    """Whether the card has the list of methods that this package writes for OmniRoute's callers."""
    methods = card.get("methods")
    return isinstance(methods, list) and CATALOGUE in methods


def _rank(interface: Offer, dialect: str | None, endpoint: str | None) -> tuple[bool, ...]:
    """Lower is better. Among equals, the card's order decides."""
    return (
        dialect is not None and interface.dialect != dialect,
        interface.dialect is None,
        # A URL that the card does not give for REST is far more likely to speak JSON-RPC.
        endpoint not in (None, interface.url),
        (dialect or endpoint) is not None and interface.binding != _JSONRPC,
        interface.dialect not in ("1.0", "1.0-rest"),
    )


def _is_omniroutes(card: JSONObject) -> bool:
    """Only its own marks count: an official card that lacks some fields is still official."""
    if not card.get("url") or "preferredTransport" in card:
        return False
    # Its newer card claims the official versions, but has this object where they have a list.
    if _asks_for_api_key(card.get("security")):
        return True
    if "supportedInterfaces" in card:
        return False
    return _asks_for_api_key(card.get("authentication")) or lists_catalogue(card)


def _asks_for_api_key(security: Any) -> bool:
    """Early official cards have such `schemes` too, but never `apiKeyHeader`."""
    if not isinstance(security, dict):
        return False
    return security.get("schemes") == ["api-key"] and "apiKeyHeader" in security


def _key_header(scheme: JSONObject) -> str:
    fields = scheme | (scheme.get("apiKeySecurityScheme") or {})
    if "header" not in (fields.get("in"), fields.get("location")):
        return ""
    return str(fields.get("name") or "")
