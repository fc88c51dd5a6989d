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
_EXPOSED = (
    "A2A-Extensions, A2A-Resumed-After, X-A2A-Extensions, ETag, Retry-After, WWW-Authenticate"
)
Auth = Callable[[Request], Any]


class Access:
    """An agent's options `auth`, `auth_scheme` and `allowed_origins`, checked and applied."""

    def __init__(
        self,
        auth: Auth | Sequence[Auth] | None,
        declared: JSONObject | None,
        origins: Iterable[str],
    ) -> None:
        self.checks = _as_checks(auth)
        self.schemes = _named_schemes(declared, self.checks)
        self.origins = frozenset(origin.lower().rstrip("/") for origin in origins)
        if not all(map(_ORIGIN.fullmatch, self.origins)) or isinstance(origins, str):
            raise ValueError(
                f'allowed_origins must be a list such as ["https://app.example"], not {origins!r}'
            )
        schemes = self.schemes.values()
        self.key_headers = frozenset(
            scheme.get("name", "").lower() for scheme in schemes if scheme.get("in") == "header"
        )
        challenges = dict.fromkeys(map(_challenge, schemes))
        self._challenge = ", ".join(challenges) or 'Bearer realm="a2a"'

    async def principal(self, request: Request, waits: Waits, background: Background) -> str | None:
        """The caller, as the host or else the first check names them. Raises 401 if none does."""
        principal: Any = request.principal
        if principal is None:
            for check in self.checks:
                if isinstance(check, TokenAuth):
                    principal = check(request)
                else:
                    principal = await background.call(waits, check, request)
                if not _nobody(principal):
                    break
        if _nobody(principal):
            message = "Unauthorized: the credentials are missing or not valid"
            raise HTTPError(401, message, {"www-authenticate": self._challenge})
        return principal_name(principal)

    def cors_headers(self, request: Request, public: bool) -> dict[str, str]:
        """The CORS headers of a reply. Unless it is `public`, other origins are refused."""
        origin = request.headers.get("origin")
        if origin is None:
            # A cache may hand a public reply on to a web page.
            return {"access-control-allow-origin": "*"} if public else {}
        is_listed = origin.lower() in self.origins
        if not (is_listed or public or "*" in self.origins):
            raise HTTPError(403, f"Forbidden: the origin {brief(origin)} is not in allowed_origins")
        headers = {"access-control-allow-origin": "*", "access-control-expose-headers": _EXPOSED}
        if is_listed:
            headers["access-control-allow-origin"] = origin
            headers["access-control-allow-credentials"] = "true"
        asked = request.headers.get("access-control-request-headers", "")
        if _HEADER_NAMES.fullmatch(asked):
            headers["access-control-allow-headers"] = asked
        return headers


def _as_checks(auth: Any) -> Sequence[Auth]:
    if auth is None:
        return []
    checks = auth if isinstance(auth, list | tuple) else [auth]
    if not checks or not all(map(callable, checks)):
        raise TypeError(
            "auth must be a callable such as BearerAuth({token: principal}), or a list of them"
        )
    return checks


def _named_schemes(declared: JSONObject | None, checks: Sequence[Auth]) -> dict[str, JSONObject]:
    """`declared` is one security scheme, or several by name. Without it, the checks' own count."""
    if not declared:
        unnamed = [getattr(check, "scheme", None) for check in checks]
    elif isinstance(declared.get("type"), str):
        unnamed = [declared]
    else:
        return dict(declared)
    schemes: dict[str, JSONObject] = {}
    for number, scheme in enumerate(filter(None, unnamed), 1):
        name = str(scheme.get("scheme") or scheme.get("type")).lower()
        if name in schemes and schemes[name] != scheme:
            name += str(number)
        schemes[name] = scheme
    return schemes


def _nobody(principal: object) -> bool:
    return principal is None or principal is False or principal == ""


def _challenge(scheme: JSONObject) -> str:
    if scheme.get("type") == "apiKey":
        return 'ApiKey realm="a2a"'
    return f'{scheme.get("scheme", "bearer").capitalize()} realm="a2a"'
