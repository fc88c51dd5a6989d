"""The forms in which a program may give its `around` and `lifespan`."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import Any

from .background import is_async


def taking_one(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """A hook may take its argument or, like Flask's `app.app_context`, nothing."""
    try:
        inspect.signature(function).bind()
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
