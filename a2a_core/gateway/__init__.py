"""An agent that routes prompts over OpenAI-compatible providers, and reports on them."""

from .agent_skills import Gateway
from .config import ConfigError
from .database import LedgerError

__all__ = ["ConfigError", "Gateway", "LedgerError"]
