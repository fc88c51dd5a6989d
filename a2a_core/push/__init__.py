"""Push notifications. An agent loads this only if it is given `push`."""

from .sender import Push

__all__ = ["Push"]
