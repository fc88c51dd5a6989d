"""Wire JSON to and from the model: pure functions, and the only place with wire names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..errors import VersionNotSupported, brief
from ..jsonrpc import unknown_method
from ..omniroute import methods
from ..skills.registry import SkillRegistry
from .dialect import Dialect, Operation
from .v03 import V03
from .v1 import V1

NAMES = ("1.0", "0.3", "omniroute")


def means_03(version: str | None) -> bool:
    """Whether an `A2A-Version` asks for 0.3, as an absent one does."""
    return not version or version.startswith("0.3")


class Dialects:
    """The dialects that an agent serves, and the choice between them for a request."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(name.lower() if isinstance(name, str) else name for name in names)
        if not self.names or not self.names <= set(NAMES):
            raise ValueError(f"dialects must be a list of some of {list(NAMES)}, not {names!r}")
        self.v1 = V1()
        self.v03 = V03()
        self.omniroute = methods.OmniRoute()
        self.aliased = methods.Aliased()
        self.direct = methods.Direct()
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

    def choose(self, method: str, params: Any, skills: SkillRegistry) -> tuple[Dialect, Operation]:
        """The dialect that a call is in, and what it asks for."""
        serves_omniroute = "omniroute" in self.names
        if operation := self.v1.methods.get(method):
            is_aliased = method in self.aliased.methods and methods.has_own_messages(params)
            if serves_omniroute and is_aliased:
                return self.aliased, operation
            if "1.0" not in self.names:
                raise self._unsupported("1.0")
            return self.v1, operation

        if operation := self.v03.methods.get(method):
            serves_03 = "0.3" in self.names
            is_shared = serves_omniroute and method in self.omniroute.methods
            if is_shared and (not serves_03 or methods.owns(operation, params)):
                return self.omniroute, operation
            if serves_03:
                return self.v03, operation
            if not serves_omniroute:
                raise self._unsupported("0.3")

        if serves_omniroute and skills.get(method):
            return self.direct, "send"
        raise unknown_method(method)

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
