"""Push notifications. An agent loads this only if it is given `push`.

The thread `a2a-push-sweep` finds the notifications that are due, and up to 512 `a2a-push` post
them. The checks of URLs have up to 64 `a2a-hook` threads of their own.
"""

from .sender import Push

__all__ = ["Push"]
