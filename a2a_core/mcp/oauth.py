"""Telling a client where to sign in: the metadata of a protected resource (RFC 9728)."""

from __future__ import annotations

import re

from .. import A2AError, Exchange, Request, Response, Service
from ..errors import HTTPError

METADATA_PATH = "/.well-known/oauth-protected-resource"
_DISCOVERY = re.compile(r"/\.well-known/(openid-configuration|oauth-authorization-server)")


class ProtectedResource:
    """The protocol at `path`. It has `issuers` if one is given, or if a scheme names one."""

    def __init__(self, service: Service, path: str, issuer: str | None) -> None:
        self._service = service
        self._path = path
        schemes = service.profile.schemes.values()
        urls = [one.get("openIdConnectUrl") or one.get("oauth2MetadataUrl") for one in schemes]
        named = dict.fromkeys(_DISCOVERY.sub("", url) for url in urls if url)
        self.issuers = [issuer] if issuer else list(named)

    async def serve(self, exchange: Exchange) -> Response:
        """The metadata."""
        metadata = {
            "resource": self._base_url(exchange.request) + self._path,
            "resource_name": self._service.profile.name,
            "authorization_servers": self.issuers,
            "bearer_methods_supported": ["header"],
        }
        if scopes := self._scopes():
            metadata["scopes_supported"] = scopes
        return Response.of(metadata)

    def point_to_metadata(self, request: Request, error: A2AError) -> None:
        """Add the metadata's address to the challenge of a 401 or a 403."""
        challenge = error.reply_headers.get("www-authenticate", "")
        if self.issuers and "Bearer " in challenge:
            try:
                url = self._base_url(request) + METADATA_PATH + self._path
            except HTTPError:  # its Host is no address
                return
            pointer = f'Bearer resource_metadata="{url}", '
            error.reply_headers["www-authenticate"] = challenge.replace("Bearer ", pointer, 1)

    def _base_url(self, request: Request) -> str:
        return self._service.profile.base_url or request.base_url

    def _scopes(self) -> list[str]:
        """A client asks for all of these. It would never learn of a tool that needs another."""
        skills = [skill for skill in self._service.skills if skill.public]
        requirements = [*self._service.profile.options.get("security", ())]
        requirements += [entry for skill in skills for entry in skill.security]
        lists = [scopes for entry in requirements for scopes in entry.values()]
        lists += [skill.scopes for skill in skills]
        return sorted({scope for scopes in lists for scope in scopes})
