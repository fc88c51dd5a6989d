"""Serving the agent card.

It is at `/.well-known/agent-card.json` and `/.well-known/agent.json`, and at the same names under
`/a2a` and `/a2a/rest`. Any origin may GET or HEAD it. It has `ETag` and `Last-Modified`.

Over 1.0, the extended card has only the keys of 1.0, since some callers parse it strictly.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol
from wsgiref.handlers import format_date_time

from ..errors import ExtendedAgentCardNotConfigured, UnsupportedOperation
from ..model import JSONObject
from ..model.caller import Caller
from ..model.http import Request, Response
from ..service.profile import Extension, Profile
from ..service.service import Service
from ..support.jsontext import dumps, loads
from ..web.routes import Exchange
from .card import check_interfaces, extensions_of, write_card
from .dialects import Dialects

ExtendedCard = bool | Mapping[str, Any] | Callable[[str | None], Any]


class Signer(Protocol):
    """Whatever signs cards, such as `CardSigner`."""

    def signatures(self, card: JSONObject) -> list[JSONObject]:
        """The value for the card's `signatures`."""


class Cards:
    """An agent's public and extended cards. Without `url`, each request gives the address."""

    def __init__(
        self,
        service: Service,
        dialects: Dialects,
        url: str | None,
        path: str,
        extended: ExtendedCard,
        signer: Signer | None,
    ) -> None:
        if signer and not (url and "1.0" in dialects.names):
            raise ValueError(
                "A signer needs dialect 1.0 and url=...: "
                "an address taken from a request must not be signed"
            )
        profile = service.profile
        check_interfaces(profile, dialects, url)
        if isinstance(extended, Mapping):  # a mistake shows now, not at the first request
            check_interfaces(profile.changed(extended), dialects, url)
        self._service = service
        self._skills = service.skills
        self._dialects = dialects
        self.url = url
        self._path = path
        self._extended = extended
        self._sign = _cached_signing(signer) if signer else None
        self._skills_version = 0
        self._modified = 0
        self._extensions: tuple[int, list[Extension]] = (0, [])  # with the skills' version

    def extensions(self) -> Sequence[Extension]:
        """The extensions that the public card declares."""
        version = self._skills.version
        if self._extensions[0] != version:
            skills = [skill for skill in self._skills if skill.public]
            self._extensions = (version, extensions_of(self._service.profile, skills))
        return self._extensions[1]

    def plain(self, request: Request | None) -> JSONObject:
        """The public card, without signatures."""
        skills = [skill for skill in self._skills if skill.public]
        return write_card(self._service.profile, skills, self._dialects, self._address(request))

    def signed(
        self, request: Request | None, extended: Profile | None = None, only: str = ""
    ) -> JSONObject:
        """The public or an extended card, with signatures. `only` keeps one dialect's keys."""
        profile = extended or self._service.profile
        skills = [skill for skill in self._skills if skill.public or extended]
        write = partial(write_card, profile, skills, self._dialects, self._address(request))
        card = write(only=only)
        if self._sign:
            card["signatures"] = loads(self._sign(dumps(write(only="1.0"))))
        return card

    async def extended(self, caller: Caller, dialect: str) -> JSONObject:
        """The caller's extended card."""
        changes: Any = self._extended
        if changes is False:
            raise UnsupportedOperation("This agent has no extended card")
        if callable(changes):
            changes = await self._service.call(caller, changes, caller.principal)
        if changes is None or changes is False:
            raise ExtendedAgentCardNotConfigured("No extended card is configured for you")
        profile = self._service.profile
        if changes is not True:
            profile = profile.changed(changes)
        only = "1.0" if dialect == "1.0" else ""  # some callers of 1.0 parse it strictly
        return await self._card(caller, profile, only)

    async def serve(self, caller: Exchange) -> Response:
        """The public card over HTTP, or 304 if the caller has it already."""
        modified = self._last_modified()
        response = Response.of(await self._card(caller, None))
        etag = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"'
        caching = {"cache-control": "public, max-age=3600", "etag": etag, "last-modified": modified}
        if _is_cached(caller.request, etag, modified):
            return Response(304, caching)
        response.headers |= caching
        return response

    def _last_modified(self) -> str:
        if self._skills_version != self._skills.version:
            self._skills_version = self._skills.version
            # The header counts in seconds, and two cards must never share one.
            self._modified = max(int(time.time()), self._modified + 1)
        return format_date_time(self._modified)

    async def _card(self, caller: Caller, extended: Profile | None, only: str = "") -> JSONObject:
        write = partial(self.signed, caller.request, only=only)
        if not self._sign:
            return write(extended)
        card: JSONObject = await self._service.call(caller, write, extended)  # it may block
        return card

    def _address(self, request: Request | None) -> str:
        return self.url or (request or Request()).base_url + self._path


def _cached_signing(signer: Signer) -> Callable[[str], str]:
    """From a card's text to its signatures'. Signing may be slow, and may differ each time."""

    @lru_cache(64)
    def sign(card: str) -> str:
        return dumps(signer.signatures(loads(card)))

    return sign


def _is_cached(request: Request, etag: str, modified: str) -> bool:
    if known := request.headers.get("if-none-match"):
        return etag in known or known == "*"
    return bool(request.headers.get("if-modified-since") == modified)
