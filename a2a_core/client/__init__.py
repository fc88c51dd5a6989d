"""Calling other agents."""

from ..dialects.calling.wire import TaskPage
from .api import AsyncClient, Client
from .failures import ConnectionLost, TimedOut, Unreachable, UntrustedOrigin

__all__ = [
    "AsyncClient",
    "Client",
    "ConnectionLost",
    "TaskPage",
    "TimedOut",
    "Unreachable",
    "UntrustedOrigin",
]
