"""Who may call: credentials and browser origins."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import HTTPError, brief
from ..model import JSONObject, principal_name
from ..model.web import Request
from ..support.background import Background
from ..support.waiting import Waits
from .auth import TokenAuth

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+", re.ASCII)
_HEADER_NAMES = re.compile(r"[\w!#$%&'*+.^`|~, -]+", re.ASCII)
_EXPOSED = "A2A-Extensions, A2A-Resumed-After, X-A2A-Extensions, ETag, Retry-After, WWW-Authenticate"
Auth = Callable[[Request], Any]


class Access:
    def __init__(self, auth: Auth | Sequence[Auth] | None, declared: JSONObject | None, origins: Iterable[str]) -> None:
        """`declared` is one security scheme, or several by name. Without it, each `auth` may have a `scheme`."""
        self.checks: Sequence[Auth] = auth if isinstance(auth, list | tuple) else [] if auth is None else [auth]  # type: ignore[list-item]
        if not all(map(callable, self.checks)) or (auth is not None and not self.checks):
            raise TypeError("auth must be a callable such as BearerAuth({token: principal}), or a list of them")
        if declared and not isinstance(declared.get("type"), str):
            schemes = dict(declared)
        else:
            found = [declared] if declared else [getattr(check, "scheme", None) for check in self.checks]
            schemes = {}
            for index, scheme in enumerate(filter(None, found), 1):
                name = str(scheme.get("scheme") or scheme.get("type")).lower()
                schemes[f"{name}{index}" if schemes.get(name, scheme) != scheme else name] = scheme
        self.schemes: dict[str, JSONObject] = schemes
        self.origins = frozenset(origin.lower().rstrip("/") for origin in origins)
        if not all(map(_ORIGIN.fullmatch, self.origins)) or isinstance(origins, str):
            raise ValueError(f'allowed_origins must be a list such as ["https://app.example"], not {origins!r}')
        keyed = [scheme.get("name", "").lower() for scheme in schemes.values() if scheme.get("in") == "header"]
        self.key_headers = frozenset(keyed)
        challenges = [_challenge(scheme) for scheme in schemes.values()]
        self._challenge = ", ".join(dict.fromkeys(challenges)) or 'Bearer realm="a2a"'

    async def principal(self, request: Request, waits: Waits, background: Background) -> str | None:
        principal: Any = request.principal
        for check in self.checks if principal is None else ():
            principal = check(request) if isinstance(check, TokenAuth) else await background.call(waits, check, request)
            if not _nobody(principal):
                break
        if _nobody(principal):
            challenge = {"www-authenticate": self._challenge}
            raise HTTPError(401, "Unauthorized: the credentials are missing or not valid", challenge)
        return principal_name(principal)

    def cors_headers(self, request: Request, public: bool) -> dict[str, str]:
        """The CORS headers of a reply. Unless that is `public`, a page of another origin is refused."""
        origin = request.headers.lower("origin")
        if origin is None:
            # A cache may hand a public reply on to a web page.
            return {"access-control-allow-origin": "*"} if public else {}
        named = origin.lower() in self.origins
        if not (named or public or "*" in self.origins):
            raise HTTPError(403, f"Forbidden: the origin {brief(origin)} is not in allowed_origins")
        headers = {"access-control-allow-origin": origin if named else "*", "access-control-expose-headers": _EXPOSED}
        if named:
            headers["access-control-allow-credentials"] = "true"
        asked = request.headers.get("access-control-request-headers", "")
        if _HEADER_NAMES.fullmatch(asked):
            headers["access-control-allow-headers"] = asked
        return headers


def _nobody(principal: object) -> bool:
    return principal is None or principal is False or principal == ""


def _challenge(scheme: JSONObject) -> str:
    name = "ApiKey" if scheme.get("type") == "apiKey" else scheme.get("scheme", "bearer").capitalize()
    return f'{name} realm="a2a"'
