"""Which of a request's headers a skill may read.

A skill may log its headers or show them to a model, so those that carry a credential are hidden:
by their names, by the platforms that set them, and by the look of their values.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

_SECRET_NAME = re.compile(
    r"""
    auth(?!ors?(-|$))
    | cookie | credential | jwt | passw | secret | session | signature | assertion | bearer
    | token(?!s$|s?-(count|limit|budget|used)$) | (access|refresh|id|api)-?tokens
    | (api|access|app|secret)key
    | (?<!idempotency)(?<!cache)(?<!partition)(?<!routing)-key$ | (api|access)-key
    | (^|-)(identity|oidc|otp|saml|wat)(-|$) | ticket$
    | client-(cert|principal)
    """,
    re.VERBOSE,
)
_SECRET_VALUE = re.compile(r"(?i:bearer|basic) +\S+$|eyJ[\w-]+\.[\w-]*\.")  # the last is a JWT


class HeaderFilter:
    """`secret` names more headers to hide, and `readable` those to show whatever they hold."""

    def __init__(self, secret: Iterable[str] = (), readable: Iterable[str] = ()) -> None:
        if isinstance(readable, str):
            raise TypeError(f"readable_headers must be a list of names, such as [{readable!r}]")
        self._secret = frozenset(map(_normal, secret))
        self._readable = frozenset(map(_normal, readable))

    def __call__(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in headers.items() if self._shows(_normal(name), value)}

    def _shows(self, name: str, value: str) -> bool:
        if name in self._readable:
            return True
        return not (name in self._secret or _SECRET_NAME.search(name) or _SECRET_VALUE.match(value))


def _normal(name: str) -> str:
    """WSGI cannot tell an underscore from a hyphen."""
    return name.lower().replace("_", "-")
