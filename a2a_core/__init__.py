"""Turn Python functions into agents that speak A2A, with the standard library alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from .agent import Agent
from .errors import (
    A2AError,
    Forbidden,
    InvalidParams,
    RateLimited,
    Rejected,
    SkillError,
    TaskFailed,
    Unauthorized,
)
from .model import Artifact, Message, Part, Status, Task, TaskState, Webhook
from .model.http import Request, Response
from .model.identity import Principal
from .model.limits import Limits
from .model.spans import Span
from .model.updates import Update
from .service.profile import Extension, Interface
from .skills.context import Context
from .skills.outputs import AuthRequired, InputRequired, Metadata, Progress
from .skills.registry import Skill, SkillRegistry
from .stores.base import Store, UnusableStore
from .stores.memory import MemoryStore
from .support.version import __version__
from .tasks.manager import TaskManager
from .tasks.notices import Notice
from .web.tokens import ApiKeyAuth, BearerAuth

if TYPE_CHECKING:
    from .client import AsyncClient, Client
    from .push import Push
    from .signing import CardSigner
    from .stores.sql.postgres import PostgresStore
    from .stores.sql.sqlite import SQLiteStore
    from .typed.bounds import Bounds
else:

    def __getattr__(name: str) -> object:
        """The optional parts load on first use, so a vendored copy can do without them."""
        modules = {
            "SQLiteStore": ".stores.sql.sqlite",
            "PostgresStore": ".stores.sql.postgres",
            "Push": ".push",
            "Client": ".client",
            "AsyncClient": ".client",
            "CardSigner": ".signing",
            "Bounds": ".typed.bounds",  # no option, but only typed skills need its imports
        }
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(modules[name], __name__), name)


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
    "SQLiteStore",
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
    "Webhook",
    "__version__",
]
