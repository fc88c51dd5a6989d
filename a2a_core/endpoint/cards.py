"""Serving the agent card."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Protocol
from urllib.parse import quote, urlsplit
from wsgiref.handlers import format_date_time

from ..dialects import Dialects
from ..dialects.card import Profile, write_card
from ..errors import ExtendedAgentCardNotConfigured, HTTPError, UnsupportedOperation
from ..model import JSONObject
from ..model.web import Request, Response, json_response
from ..skills.context import Caller
from ..skills.registry import SkillRegistry
from ..support.background import Background
from ..support.jsontext import dumps, loads

_HOST = re.compile(r"([\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(:\d{1,5})?", re.ASCII)
ExtendedCard = bool | Mapping[str, Any] | Callable[[str | None], Any]


class Signer(Protocol):
    def signatures(self, card: JSONObject) -> list[JSONObject]: ...


class Cards:
    def __init__(
        self,
        profile: Profile,
        skills: SkillRegistry,
        dialects: Dialects,
        url: str | None,
        path: str,
        extended: ExtendedCard,
        signer: Signer | None,
    ) -> None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError(f"url must be the agent's public http(s) address, not {url!r}")
            url = parts._replace(path=parts.path.rstrip("/") or path).geturl()
        if signer and not (url and "1.0" in dialects.names):
            raise ValueError(
                "A signer needs dialect 1.0 and url=...: an address taken from a request must not be signed"
            )
        if isinstance(extended, Mapping):
            replace(profile, **extended)  # a mistake shows now, not at the first request
        self.profile, self._skills, self._dialects, self._url, self._path = profile, skills, dialects, url, path
        self._extended = extended
        # Signing may be slow, and may give other bytes each time.
        self._sign = signer and lru_cache(64)(lambda text: dumps(signer.signatures(loads(text))))
        self._seen_version = self._modified = 0

    def plain(self, request: Request | None) -> JSONObject:
        """The public card, without signatures."""
        return write_card(self.profile, [s for s in self._skills if s.public], self._dialects, self._address(request))

    def signed(self, request: Request | None, extended: Profile | None = None, only: str = "") -> JSONObject:
        """The public card or an extended one, with signatures. `only` keeps one dialect's keys."""
        skills = [skill for skill in self._skills if skill.public or extended]
        write = partial(write_card, extended or self.profile, skills, self._dialects, self._address(request))
        card = write(only=only)
        if self._sign:
            card["signatures"] = loads(self._sign(dumps(write(only="1.0"))))
        return card

    async def extended(self, caller: Caller, background: Background, dialect: str) -> JSONObject:
        """The caller's extended card, which over 1.0 has no other keys: some parse it strictly."""
        changes: Any = self._extended
        if changes is False:
            raise UnsupportedOperation("This agent has no extended card")
        if callable(changes):
            changes = await background.call(caller.waits, changes, caller.principal)
        if changes is None:
            raise ExtendedAgentCardNotConfigured("No extended card is configured for you")
        profile = self.profile if changes is True else replace(self.profile, **changes)
        return await self._card(caller, background, profile, only=dialect if dialect == "1.0" else "")

    async def response(self, request: Request, caller: Caller, background: Background) -> Response:
        if self._seen_version != self._skills.version:
            # The header counts in seconds, and two cards must never share one.
            self._seen_version, self._modified = self._skills.version, max(int(time.time()), self._modified + 1)
        response = json_response(dumps(await self._card(caller, background, None)))
        etag, modified = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"', format_date_time(self._modified)
        caching = {"cache-control": "public, max-age=3600", "etag": etag, "last-modified": modified}
        known = request.headers.get("if-none-match")
        if (etag in known or known == "*") if known else request.headers.get("if-modified-since") == modified:
            return Response(304, caching)
        response.headers |= caching
        return response

    async def _card(
        self, caller: Caller, background: Background, extended: Profile | None, only: str = ""
    ) -> JSONObject:
        write = partial(self.signed, caller.request, only=only)
        card: JSONObject = await background.call(caller.waits, write, extended) if self._sign else write(extended)
        return card

    def _address(self, request: Request | None) -> str:
        if self._url:
            return self._url
        request = request or Request()
        host = request.headers.get("host", "localhost")
        if not _HOST.fullmatch(host):
            raise HTTPError(400, "Invalid request: the Host header is not a host name or address")
        path = quote(request.prefix.rstrip("/") + self._path, errors="replace")
        return f"{'https' if request.scheme == 'https' else 'http'}://{host}{path}"
