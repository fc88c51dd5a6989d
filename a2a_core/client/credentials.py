"""The user's token and headers, which may be values or functions."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from ..model import JSONObject
from ..support.background import Background
from ..support.threads import Pool
from ..support.waiting import Waits, complete
from .failures import parsing
from .process import PerProcess
from .timing import Deadline
from .wire import token_header

Token = str | Callable[[], str | Awaitable[str]]
Headers = Mapping[str, str] | Callable[[], Mapping[str, str] | Awaitable[Mapping[str, str]]]

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile("[ -~]*")
_FRAMING = frozenset({"content-length", "transfer-encoding"})


class Credentials:
    """Gives the headers that may go only to a trusted origin."""

    def __init__(self, token: Token | None, headers: Headers | None) -> None:
        if token is not None and not callable(token):
            token = _checked_token(token)
        if not callable(headers):
            headers = checked_headers(headers or {})
        self._token = token
        self._headers = headers
        self._background = PerProcess(Background)
        self._threads = PerProcess(partial(Pool, "client-hook"))

    async def headers(self, waits: Waits, card: JSONObject, deadline: Deadline) -> dict[str, str]:
        """Those for one request. The card says which header takes the token."""
        token = self._token
        if callable(token):
            token = _checked_token(await self.run(waits, token, deadline))
        headers = self._headers
        if callable(headers):
            headers = checked_headers(await self.run(waits, headers, deadline))
        if token is None:
            return headers
        with parsing("The card's securitySchemes are malformed"):
            return merge_headers(token_header(card, token), headers)

    async def run(self, waits: Waits, function: Callable[[], Any], deadline: Deadline) -> Any:
        """Call a plain or async function of the user's, without blocking an event loop.

        At the deadline it is left behind, or cancelled if it runs on the caller's loop.
        """
        call = partial(self._background.get().call, waits, lambda _: function(), None)
        seconds = deadline.timeout(None)
        if seconds is None:
            return await call()
        if not waits.on_loop:
            outcome = self._threads.get().future(lambda: complete(call()))
            return await deadline.result(waits, outcome)
        try:
            async with asyncio.timeout(seconds) as limit:
                return await call()
        except TimeoutError:
            if limit.expired():
                raise deadline.error() from None
            raise


def checked_headers(headers: object) -> dict[str, str]:
    """A copy that is safe to send. No error quotes a value, which may be a secret."""
    if not isinstance(headers, Mapping):
        raise TypeError(f"headers must be a dict, not {type(headers).__name__}")
    for name, value in headers.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError("A header's name must be letters, digits and dashes")
        if name.lower() in _FRAMING:
            raise ValueError(f"The header {name} is set by the client")
        if not isinstance(value, str) or not _VALUE.fullmatch(value):
            raise ValueError(f"The header {name} must be a string of printable ASCII")
    return dict(headers)


def merge_headers(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """Both sets. The second wins, however it spells a name."""
    replaced = {name.lower() for name in second}
    kept = {name: value for name, value in first.items() if name.lower() not in replaced}
    return {**kept, **second}


def _checked_token(token: object) -> str:
    if not isinstance(token, str):
        raise TypeError(f"The token must be a string, not {type(token).__name__}")
    token = token.strip()
    if not token:
        raise ValueError("The token is empty. To call without one, leave it out")
    if not _VALUE.fullmatch(token):
        raise ValueError("The token must be printable ASCII")
    return token
