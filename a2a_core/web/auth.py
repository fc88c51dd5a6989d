"""Who may call: credentials and browser origins."""

from __future__ import annotations

import contextvars
import hashlib
import hmac
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from ..errors import HTTPError, Unauthorized, brief
from ..model import JSONObject
from ..model.caller import Caller, HeaderFilter
from ..model.http import Request
from ..model.identity import Principal
from ..support.background import Background

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+", re.ASCII)
_HEADER_NAMES = re.compile(r"[\w!#$%&'*+.^`|~, -]+", re.ASCII)
Auth = Callable[[Request], Any]
_WITHOUT_AUTH = "To serve without authentication, leave `auth` out"


class _BodyWanted(BaseException):
    """It is no `Exception`, so that a check's own `except` lets it pass."""


class _WithoutBody(Request):
    """Few checks read the body, and the others can refuse a stranger before it is read."""

    def __init__(self, request: Request) -> None:
        for name in Request.__slots__:
            if name != "body":
                setattr(self, name, getattr(request, name))

    def __getattr__(self, name: str) -> NoReturn:
        raise _BodyWanted if name == "body" else AttributeError(name)


class Gate:
    """An agent's options on callers and their headers, checked and applied."""

    def __init__(
        self,
        auth: Auth | Sequence[Auth] | None,
        declared: JSONObject | None,
        origins: Iterable[str],
        readable_headers: Iterable[str],
    ) -> None:
        self.checks = _as_checks(auth)
        self.schemes = _named_schemes(declared, self.checks)
        self.origins = frozenset(origin.lower().rstrip("/") for origin in origins)
        if not all(map(_ORIGIN.fullmatch, self.origins)) or isinstance(origins, str):
            raise ValueError(
                f'allowed_origins must be a list such as ["https://app.example"], not {origins!r}'
            )
        schemes = self.schemes.values()
        self.readable_headers = readable_headers
        own_schemes = [getattr(check, "scheme", None) or {} for check in self.checks]
        keyed = [scheme for scheme in (*schemes, *own_schemes) if scheme.get("in") == "header"]
        self.header_filter = HeaderFilter([scheme["name"] for scheme in keyed], readable_headers)
        self._scheme_names = [_name_of(scheme, self.schemes) for scheme in own_schemes]
        # These need no body, so a stranger's is never read.
        self.is_by_token = all(isinstance(check, TokenAuth) for check in self.checks)
        challenges = dict.fromkeys(map(_challenge, schemes))
        self._challenge = ", ".join(challenges) or 'Bearer realm="a2a"'

    async def identify(
        self, caller: Caller, request: Request, background: Background, with_body: bool
    ) -> bool:
        """Name the caller as the host does, or else the first check. Raises 401 if none does.

        False means that a check wanted the body, which is not read yet.
        """
        principal: Any = request.principal
        try:
            if principal is None:
                shown = request if with_body or self.is_by_token else _WithoutBody(request)
                principal = await self._check(caller, shown, background)
            if _nobody(principal):
                raise Unauthorized
        except _BodyWanted:
            return False
        except HTTPError as error:
            if error.status == 401:
                error.headers.setdefault("www-authenticate", self._challenge)
            raise
        caller.identify(principal)
        return True

    def refuses_at_once(self, request: Request) -> bool:
        """Whether the headers alone show that the caller gets 401."""
        if not self.checks or not self.is_by_token or request.principal is not None:
            return False
        return all(_nobody(check(request)) for check in self.checks)

    async def _check(self, caller: Caller, request: Request, background: Background) -> Any:
        for check, scheme in zip(self.checks, self._scheme_names, strict=True):
            if isinstance(check, TokenAuth):
                principal = check(request)
            else:
                # Its variables are this request's alone, though the next may have the same thread.
                if caller.variables is None:
                    caller.variables = contextvars.copy_context()
                principal = await background.call(caller.waits, check, request, caller.variables)
            if not _nobody(principal):
                caller.scheme = scheme
                return principal
        return None

    def cors_headers(self, request: Request, public: bool) -> dict[str, str]:
        """The CORS headers of a reply. Unless it is `public`, other origins are refused."""
        origin = request.headers.get("origin")
        if origin is None:
            # A cache may hand a public reply on to a web page.
            return {"access-control-allow-origin": "*"} if public else {}
        is_listed = origin.lower() in self.origins
        if not (is_listed or public or "*" in self.origins):
            raise HTTPError(403, f"Forbidden: the origin {brief(origin)} is not in allowed_origins")
        headers = {"access-control-allow-origin": "*"}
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


def _name_of(scheme: JSONObject, schemes: dict[str, JSONObject]) -> str | None:
    """The name on the card of a check's own scheme, if just one there can be it."""
    keys = ("type", "scheme", "in", "name")
    names = [
        name
        for name, other in schemes.items()
        if all(str(other.get(key)).lower() == str(scheme.get(key)).lower() for key in keys)
    ]
    return names[0] if len(names) == 1 else None


def _nobody(principal: object) -> bool:
    return principal is None or principal is False or principal == ""


def _challenge(scheme: JSONObject) -> str:
    if scheme.get("type") == "apiKey":
        return 'ApiKey realm="a2a"'
    return f'{scheme.get("scheme", "bearer").capitalize()} realm="a2a"'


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
    """Checks `Authorization: Bearer <token>`, in constant time and before the body is read.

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
    """Checks a key in a header, in constant time and before the body is read.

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
