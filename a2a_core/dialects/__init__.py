"""Wire JSON to and from the model: pure functions, and the only place with wire names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..errors import VersionNotSupported, brief
from ..jsonrpc import unknown_method
from ..skills.registry import SkillRegistry
from .base import Dialect, Operation
from .omniroute import calls
from .v03 import V03
from .v1 import V1

NAMES = ("1.0", "0.3", "omniroute")


def means_03(version: str | None) -> bool:
    """Whether an `A2A-Version` asks for 0.3, as an absent one does."""
    return not version or version.startswith("0.3")


class Dialects:
    """Those that an agent serves, and the choice between them for a request."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(name.lower() if isinstance(name, str) else name for name in names)
        if not self.names or not self.names <= set(NAMES):
            raise ValueError(f"dialects must be a list of some of {list(NAMES)}, not {names!r}")
        self.v1 = V1()
        self.v03 = V03()
        self.omniroute = calls.OmniRoute()
        self.aliased = calls.Aliased()
        self.direct = calls.Direct()
        self._versions = sorted({"1.0" if name == "1.0" else "0.3" for name in self.names}, reverse=True)

    def check_version(self, version: str | None) -> None:
        if version and version not in self._versions:
            major, _, rest = version.partition(".")
            if f"{major}.{rest.partition('.')[0] or 0}" not in self._versions:
                raise self._unsupported(version)

    def choose(self, method: str, params: Any, skills: SkillRegistry) -> tuple[Dialect, Operation]:
        """The dialect that a call is in, and what it asks for."""
        official = "0.3" in self.names
        private = "omniroute" in self.names
        if operation := self.v1.methods.get(method):
            if private and method in self.aliased.methods and calls.has_own_messages(params):
                return self.aliased, operation
            if "1.0" not in self.names:
                raise self._unsupported("1.0")
            return self.v1, operation
        if operation := self.v03.methods.get(method):
            if private and method in self.omniroute.methods and (not official or calls.owns(operation, params)):
                return self.omniroute, operation
            if official:
                return self.v03, operation
            if not private:
                raise self._unsupported("0.3")
        if private and skills.get(method):
            return self.direct, "send"
        raise unknown_method(method)

    def presume(self, method: str, version: str | None) -> Dialect:
        """The dialect in which to refuse a call whose own dialect could not be chosen."""
        if method in self.v1.methods or not means_03(version):
            return self.v1
        return self.v03

    def _unsupported(self, version: str) -> VersionNotSupported:
        served = " and ".join(self._versions)
        return VersionNotSupported(
            f"A2A version {brief(version)} is not served here, only {served}", field="A2A-Version"
        )
