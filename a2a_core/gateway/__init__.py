"""An agent that routes prompts over OpenAI-compatible providers, and reports on them."""

from .config import ConfigError
from .database import LedgerError
from .skills import Gateway

__all__ = ["ConfigError", "Gateway", "LedgerError"]
