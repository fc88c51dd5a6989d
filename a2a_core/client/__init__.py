"""Calling other agents."""

from .api import AsyncClient, Client
from .failures import ConnectionLost, TimedOut, Unreachable, UntrustedOrigin
from .wire.calls import TaskPage

__all__ = [
    "AsyncClient",
    "Client",
    "ConnectionLost",
    "TaskPage",
    "TimedOut",
    "Unreachable",
    "UntrustedOrigin",
]
