"""From a `Request` to a `Response`: the same code for every host. Start at `Endpoint.handle`."""

from .endpoint import Endpoint

__all__ = ["Endpoint"]
