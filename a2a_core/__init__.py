"""Turn Python functions into agents that speak A2A, with the standard library alone.

A name is loaded when it is asked for. So a program loads only the parts that it uses, and a
vendored copy can do without the others.
"""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .agent import Agent
    from .client import AsyncClient, Client
    from .errors import (
        A2AError,
        Forbidden,
        InvalidParams,
        RateLimited,
        Rejected,
        SkillError,
        TaskFailed,
        Unauthorized,
        UnusableStore,
    )
    from .model import Artifact, Message, Part, Status, Task, TaskState, Webhook
    from .model.http import Request, Response
    from .model.identity import Principal
    from .model.limits import Limits
    from .model.requests import Send
    from .model.spans import Span
    from .model.updates import Update
    from .push import Push
    from .service.profile import Extension, Interface
    from .service.service import Service
    from .service.watching import Watch
    from .signing import CardSigner
    from .skills.context import Context
    from .skills.outputs import AuthRequired, InputRequired, Metadata, Progress
    from .skills.registry import Skill, SkillRegistry
    from .stores.base import Store
    from .stores.memory import MemoryStore
    from .stores.sql.postgres import PostgresStore
    from .stores.sql.sqlite import SQLiteStore
    from .support.version import __version__
    from .tasks.manager import TaskManager
    from .tasks.notices import Notice
    from .typed.bounds import Bounds
    from .typed.signature import Depends
    from .web.auth import ApiKeyAuth, BearerAuth
    from .web.routes import Exchange, Route

__all__ = [
    "A2AError",
    "Agent",
    "ApiKeyAuth",
    "Artifact",
    "AsyncClient",
    "AuthRequired",
    "BearerAuth",
    "Bounds",
    "CardSigner",
    "Client",
    "Context",
    "Depends",
    "Exchange",
    "Extension",
    "Forbidden",
    "InputRequired",
    "Interface",
    "InvalidParams",
    "Limits",
    "MemoryStore",
    "Message",
    "Metadata",
    "Notice",
    "Part",
    "PostgresStore",
    "Principal",
    "Progress",
    "Push",
    "RateLimited",
    "Rejected",
    "Request",
    "Response",
    "Route",
    "SQLiteStore",
    "Send",
    "Service",
    "Skill",
    "SkillError",
    "SkillRegistry",
    "Span",
    "Status",
    "Store",
    "Task",
    "TaskFailed",
    "TaskManager",
    "TaskState",
    "Unauthorized",
    "UnusableStore",
    "Update",
    "Watch",
    "Webhook",
    "__version__",
]

_NAMES_BY_MODULE = {
    "agent": ["Agent"],
    "client": ["AsyncClient", "Client"],
    "errors": [
        "A2AError",
        "Forbidden",
        "InvalidParams",
        "RateLimited",
        "Rejected",
        "SkillError",
        "TaskFailed",
        "Unauthorized",
        "UnusableStore",
    ],
    "model": ["Artifact", "Message", "Part", "Status", "Task", "TaskState", "Webhook"],
    "model.http": ["Request", "Response"],
    "model.identity": ["Principal"],
    "model.limits": ["Limits"],
    "model.requests": ["Send"],
    "model.spans": ["Span"],
    "model.updates": ["Update"],
    "push": ["Push"],
    "service.profile": ["Extension", "Interface"],
    "service.service": ["Service"],
    "service.watching": ["Watch"],
    "signing": ["CardSigner"],
    "skills.context": ["Context"],
    "skills.outputs": ["AuthRequired", "InputRequired", "Metadata", "Progress"],
    "skills.registry": ["Skill", "SkillRegistry"],
    "stores.base": ["Store"],
    "stores.memory": ["MemoryStore"],
    "stores.sql.postgres": ["PostgresStore"],
    "stores.sql.sqlite": ["SQLiteStore"],
    "support.version": ["__version__"],
    "tasks.manager": ["TaskManager"],
    "tasks.notices": ["Notice"],
    "typed.bounds": ["Bounds"],
    "typed.signature": ["Depends"],
    "web.routes": ["Exchange", "Route"],
    "web.auth": ["ApiKeyAuth", "BearerAuth"],
}
_MODULES = ("errors", "jsonrpc", "sse")


def __dir__() -> list[str]:
    """Without the names of the parts that a copy lacks, or `help` would fail on them."""
    names = [*_MODULES]
    for name in __all__:
        with suppress(ImportError):
            getattr(import_module(__name__), name)
            names.append(name)
    return names


if not TYPE_CHECKING:  # or a type checker would take any name

    def __getattr__(name: str) -> object:
        from .support.lazy import optional_import

        if name in _MODULES:
            return import_module(f".{name}", __name__)
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                with optional_import():
                    globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
