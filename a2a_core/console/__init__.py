"""A page in the browser for trying an agent. This serves its files, which are in `static/`.

The page is an ordinary A2A client: it reads the card and calls JSON-RPC, and has no other route.
"""

from .pages import Console

__all__ = ["Console"]
