"""The forms in which a program may give its `around` and `lifespan`."""

import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import Any

from .background import is_async

_FORWARDREF = 3  # of `annotationlib.Format`, which came with Python 3.14


def read_signature(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """`inspect.signature`, also where annotations name what only a type checker imports."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        options["annotation_format"] = _FORWARDREF
    return inspect.signature(function, follow_wrapped=follow_wrapped, **options)


def taking_one(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """A hook may take its argument or, like Flask's `app.app_context`, nothing."""
    try:
        read_signature(function).bind()
    except TypeError:
        return function
    return lambda argument: function()


def lifespan_maker(lifespan: Any, agent: object) -> Callable[[], Any]:
    """A function that gives the context manager, whichever form `lifespan` has."""
    is_manager = isinstance(lifespan, AbstractContextManager | AbstractAsyncContextManager)
    if is_manager:
        return lambda: lifespan
    if not callable(lifespan) or is_async(lifespan) or inspect.isgeneratorfunction(lifespan):
        raise TypeError(
            "lifespan must be a context manager, or a function that returns one, such as a "
            "generator with @contextmanager or @asynccontextmanager"
        )
    return partial(taking_one(lifespan), agent)
