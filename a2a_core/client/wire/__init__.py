"""The caller's side of the dialects, which only the client needs."""

from .choosing import NAMES, choose, interfaces, lists_catalogue, token_header

__all__ = ["NAMES", "choose", "interfaces", "lists_catalogue", "token_header"]
