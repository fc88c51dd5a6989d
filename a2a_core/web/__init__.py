"""From a `Request` to a `Response`, under any host. It knows no protocol."""

from .bodies import body_reader

__all__ = ["body_reader"]
