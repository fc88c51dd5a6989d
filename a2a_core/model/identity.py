"""Who a caller is, and what their scopes let them do."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from uuid import UUID

from ..errors import Forbidden
from ..support import jsontext

# Any one entry will do. Each names security schemes, with their scopes.
Requirements = Sequence[Mapping[str, Sequence[str]]]
Name = str | int | UUID


class Origin(StrEnum):
    """How a message came. Only a caller on the network is checked; the others are trusted."""

    NETWORK = "network"
    STDIO = "stdio"
    PROCESS = "process"


@dataclass(frozen=True, init=False)
class Principal:
    """A caller, as `auth` knows them. Never put a token in it: it is saved with each turn.

    Which entries of a `security=` a caller can use depends on how they were authenticated:

    - By `BearerAuth` or `ApiKeyAuth`: those that name that scheme. If none does, those that list
      scopes. If there are none of those either, the caller is refused.
    - By your own function, or the host's login: those that list scopes. If there are none, the
      caller passes.

    In a batch, a refusal is that call's error. The HTTP status is 403 only if all are refused.

    Args:
        name: What owns the caller's tasks.
        scopes: What the caller may do: a list, or one string with spaces, as OAuth writes it.
        claims: Anything else that skills should know, as JSON values.

    Raises:
        TypeError, ValueError: The name is empty, or a value is of another type.
    """

    name: str
    scopes: frozenset[str]
    claims: Mapping[str, Any]

    def __init__(
        self,
        name: Name,
        scopes: Iterable[str] | str | None = None,
        claims: Mapping[str, Any] | None = None,
    ) -> None:
        text = principal_name(name)
        if not text:
            raise ValueError("A principal needs a name that is not empty")
        scopes = list(scopes.split() if isinstance(scopes, str) else scopes or ())
        if not all(isinstance(scope, str) for scope in scopes):
            raise TypeError(f"scopes must be strings, not {scopes!r}")
        object.__setattr__(self, "name", text)
        object.__setattr__(self, "scopes", frozenset(jsontext.copy(scopes)))
        object.__setattr__(self, "claims", jsontext.copy(dict(claims or {})))

    def __hash__(self) -> int:
        return hash(self.name)


def principal_name(principal: object) -> str | None:
    """The name under which a caller owns tasks."""
    if principal is None:
        return None
    if isinstance(principal, Principal):
        return principal.name
    # Anything else could give two callers one name, or one caller two.
    if not isinstance(principal, str | UUID) and type(principal) is not int:
        raise TypeError(
            "A principal must be a Principal, or a str, an int or a UUID that names the caller, "
            f"not {type(principal)}"
        )
    return str(principal)


def check_requirements(requirements: Requirements, owner: str) -> None:
    """Refuse a `security=` of the wrong shape, which would protect less than it seems to."""
    is_valid = isinstance(requirements, list | tuple) and all(
        isinstance(entry, Mapping) and all(map(_is_scope_list, entry.values()))
        for entry in requirements
    )
    if not is_valid:
        raise TypeError(f'security of {owner} must be a list such as [{{"oauth": ["read"]}}]')


def scope_choices(requirements: Requirements, scheme: str | None) -> list[set[str]]:
    """The sets of scopes of which a caller needs one. `scheme` is how they came in, if known."""
    if not requirements or not all(requirements):  # an empty entry asks for nothing
        return [set()]
    if own := [entry for entry in requirements if scheme in entry]:
        return [_scopes_of(entry) for entry in own]
    # An entry without scopes is for another scheme, and must not let this caller in.
    scoped = [scopes for entry in requirements if (scopes := _scopes_of(entry))]
    return scoped if scoped or scheme else [set()]


def check_scopes(held: Collection[str], choices: Sequence[set[str]], what: str) -> None:
    """Raise `Forbidden` unless the caller has all the scopes of one of the choices."""
    if not choices:
        raise Forbidden(f"Forbidden: {what} needs another of the card's security schemes")
    if not any(choice.issubset(held) for choice in choices):
        nearest = sorted(min(choices, key=lambda choice: len(choice.difference(held))))
        raise Forbidden(f"Forbidden: {what} needs the scopes {', '.join(nearest)}", scopes=nearest)


def _scopes_of(entry: Mapping[str, Sequence[str]]) -> set[str]:
    return {scope for scopes in entry.values() for scope in scopes}


def _is_scope_list(scopes: object) -> bool:
    return isinstance(scopes, list | tuple) and all(isinstance(scope, str) for scope in scopes)
