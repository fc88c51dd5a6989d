"""The dialects that an agent serves, and the choice between them for a call.

The first rule that matches decides:

- An `A2A-Version` header or query parameter with a version that is not served gets -32009.
- `SendMessage` or `SendStreamingMessage` is OmniRoute's if it has `messages`, or a `message` with
  `content` in place of parts.
- Any other 1.0 method is 1.0, with or without the version header.
- `message/send` or `message/stream` is OmniRoute's if it has `messages`, or a `message` that has no
  `messageId` and no `kind` on it or its parts.
- `tasks/get` or `tasks/cancel` is OmniRoute's if it has `taskId`.
- Any other 0.3 method or shape is 0.3.
- A skill's name as the method is OmniRoute's direct call.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from ..errors import VersionNotSupported, brief
from ..jsonrpc import Call, unknown_method
from ..model import JSONObject
from ..model.caller import Caller
from ..service.profile import Profile
from ..skills.registry import Skill
from .dialect import Dialect, Operation
from .v03 import V03
from .v1 import V1

NAMES = ("1.0", "0.3", "omniroute")


def means_03(version: str | None) -> bool:
    """Whether an `A2A-Version` asks for 0.3, as an absent one does."""
    return not version or version.startswith("0.3")


class PrivateDialect(Protocol):
    """What shares the card and the JSON-RPC path with the official versions, as OmniRoute does."""

    async def choose(self, call: Call, caller: Caller) -> tuple[Dialect, Operation] | None:
        """The dialect and operation of a call that is its own."""

    def card_keys(self, profile: Profile, skills: Sequence[Skill]) -> JSONObject:
        """What it adds to the card."""


class Dialects:
    """An agent's. It raises ValueError for an unknown name."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(name.lower() if isinstance(name, str) else name for name in names)
        if not self.names or not self.names <= set(NAMES):
            raise ValueError(f"dialects must be a list of some of {list(NAMES)}, not {names!r}")
        self.v1 = V1()
        self.v03 = V03()
        self.private: PrivateDialect | None = None
        self._versions: list[str] = []
        if "1.0" in self.names:
            self._versions.append("1.0")
        if self.names & {"0.3", "omniroute"}:  # OmniRoute calls its dialect 0.3 too
            self._versions.append("0.3")

    def check_version(self, version: str | None) -> None:
        """Refuse an `A2A-Version` that is not served. Its patch number does not count."""
        if not version or version in self._versions:
            return
        major, _, rest = version.partition(".")
        minor = rest.partition(".")[0] or "0"
        if f"{major}.{minor}" not in self._versions:
            raise self._unsupported(version)

    async def choose(self, call: Call, caller: Caller) -> tuple[Dialect, Operation]:
        """The dialect that a call is in, and what it asks for."""
        if self.private and (found := await self.private.choose(call, caller)):
            return found
        for dialect in (self.v1, self.v03):
            if operation := dialect.methods.get(call.method):
                if dialect.name in self.names:
                    return dialect, operation
                if dialect.name not in self._versions:
                    raise self._unsupported(dialect.name)
        raise unknown_method(call.method)

    def for_refusal(self, method: str, version: str | None) -> Dialect:
        """The dialect in which to refuse a call whose own dialect could not be chosen."""
        if method in self.v1.methods or not means_03(version):
            return self.v1
        return self.v03

    def _unsupported(self, version: str) -> VersionNotSupported:
        served = " and ".join(self._versions)
        return VersionNotSupported(
            f"A2A version {brief(version)} is not served here, only {served}", field="A2A-Version"
        )
