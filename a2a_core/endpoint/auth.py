"""Ready-made `auth` callables."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping

from ..model import JSONObject
from ..model.web import Request


class TokenAuth:
    """Maps secrets to principals. It never blocks, so an async host calls it on its loop."""

    scheme: JSONObject

    def __init__(self, tokens: Mapping[str, str] | str) -> None:
        pairs = tokens if isinstance(tokens, Mapping) else {tokens: "default"}
        if not pairs:
            raise ValueError("No tokens were given. To serve without authentication, leave `auth` out")
        for token, principal in pairs.items():
            if not isinstance(token, str) or not token.strip():
                raise ValueError("A token is empty or not a string. To serve without authentication, leave `auth` out")
            if not (token.isascii() and token.strip().isprintable()):
                raise ValueError("A token has characters that a header cannot carry; use printable ASCII")
            if not isinstance(principal, str) or not principal:
                raise ValueError("Each token needs a principal: a non-empty string that names its holder")

        self._digests = [(_digest(token), principal) for token, principal in pairs.items()]

    def _holder(self, token: str) -> str | None:
        offered = _digest(token)
        holders = [principal for digest, principal in self._digests if hmac.compare_digest(digest, offered)]
        return holders[0] if holders else None


class BearerAuth(TokenAuth):
    """`Authorization: Bearer <token>`. Give it `{token: principal}`, or one token for a single principal."""

    scheme = {"type": "http", "scheme": "bearer"}

    def __call__(self, request: Request) -> str | None:
        kind, _, token = request.headers.get("authorization", "").strip().partition(" ")
        return self._holder(token) if kind.lower() == "bearer" else None


class ApiKeyAuth(TokenAuth):
    """A key in a header. Give it `{key: principal}`, or one key for a single principal."""

    def __init__(self, keys: Mapping[str, str] | str, header: str = "X-API-Key") -> None:
        super().__init__(keys)
        self.scheme = {"type": "apiKey", "in": "header", "name": header}

    def __call__(self, request: Request) -> str | None:
        return self._holder(request.headers.get(self.scheme["name"], ""))


def _digest(token: str) -> bytes:
    # A token read from a file ends in a line break, which no header does.
    return hashlib.sha256(token.strip().encode("utf-8", "surrogatepass")).digest()
