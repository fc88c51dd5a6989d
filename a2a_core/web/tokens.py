"""Ready-made `auth` callables."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping

from ..model import JSONObject
from ..model.http import Request
from ..model.identity import Principal

_WITHOUT_AUTH = "To serve without authentication, leave `auth` out"


class TokenAuth:
    """Maps secrets to principals. It never blocks, so an async host calls it on its loop."""

    scheme: JSONObject

    def __init__(self, tokens: Mapping[str, Principal | str] | str) -> None:
        principals = tokens if isinstance(tokens, Mapping) else {tokens: "default"}
        if not principals:
            raise ValueError(f"No tokens were given. {_WITHOUT_AUTH}")
        for token, principal in principals.items():
            _check_entry(token, principal)
        self._digests = [(_digest(token), principal) for token, principal in principals.items()]

    def _principal_of(self, token: str) -> Principal | str | None:
        offered = _digest(token)
        # Every digest is compared, so that the time taken says nothing about a match.
        found = [name for digest, name in self._digests if hmac.compare_digest(digest, offered)]
        return found[0] if found else None


class BearerAuth(TokenAuth):
    """Checks `Authorization: Bearer <token>`.

    Args:
        tokens: `{token: principal}`, or one token for the principal "default".

    Raises:
        ValueError: A token is empty or not printable ASCII, or has no principal.
    """

    scheme = {"type": "http", "scheme": "bearer"}

    def __call__(self, request: Request) -> Principal | str | None:
        kind, _, token = request.headers.get("authorization", "").strip().partition(" ")
        return self._principal_of(token) if kind.lower() == "bearer" else None


class ApiKeyAuth(TokenAuth):
    """Checks a key in a header.

    Args:
        keys: `{key: principal}`, or one key for the principal "default".
        header: The header's name.

    Raises:
        ValueError: A key is empty or not printable ASCII, or has no principal.
    """

    def __init__(
        self, keys: Mapping[str, Principal | str] | str, header: str = "X-API-Key"
    ) -> None:
        super().__init__(keys)
        self.scheme = {"type": "apiKey", "in": "header", "name": header}

    def __call__(self, request: Request) -> Principal | str | None:
        return self._principal_of(request.headers.get(self.scheme["name"], ""))


def _check_entry(token: object, principal: object) -> None:
    if not isinstance(token, str) or not token.strip():
        raise ValueError(f"A token is empty or not a string. {_WITHOUT_AUTH}")
    if not (token.isascii() and token.strip().isprintable()):
        raise ValueError("A token has characters that a header cannot carry; use printable ASCII")
    if not isinstance(principal, Principal | str) or not principal:
        raise ValueError("Each token needs a principal: a Principal, or its holder's name")


def _digest(token: str) -> bytes:
    # A token read from a file ends in a line break, which no header does.
    return hashlib.sha256(token.strip().encode("utf-8", "surrogatepass")).digest()
