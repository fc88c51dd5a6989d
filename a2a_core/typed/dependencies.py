"""Supplying a skill's `Depends` parameters for one run."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import lru_cache
from inspect import Parameter
from typing import Any

from ..skills.context import Context
from ..skills.holding import Held, enter_here
from ..support.background import is_async
from ..support.functions import blaming, is_generator
from .signature import Signature

Function = Callable[..., Any]


class Dependency:
    """A function that supplies a value. It raises TypeError for a parameter that nothing fills."""

    def __init__(self, function: Function, is_override: bool = False) -> None:
        self.function = function
        with blaming(f"dependency {getattr(function, '__name__', type(function).__name__)}"):
            hash(function)
            self._signature = Signature(function, is_skill=False)
            for other in self._signature.others:
                # FastAPI would take it from the request, default or not.
                if not is_override or other.default is Parameter.empty:
                    raise TypeError(
                        f"parameter {other.name!r} is neither the Context nor a dependency"
                    )
            self.needs = Dependencies(self._signature)
        source = self._signature.source
        self.yields = is_generator(source)
        self.is_async = is_async(function) or (is_async(source) and not inspect.isclass(source))

    @asynccontextmanager
    async def opened(self, ctx: Context, arguments: dict[str, Any]) -> AsyncIterator[Any]:
        """Its value. It suspends only if the function is async."""
        result = self._signature.call(ctx, arguments)
        if not self.yields:
            yield await result if self.is_async else result
            return
        manager = result  # if it has @contextmanager already
        if inspect.isgenerator(result):
            manager = contextmanager(lambda: result)()
        elif inspect.isasyncgen(result):
            manager = asynccontextmanager(lambda: result)()
        async with AsyncExitStack() as stack:
            yield await enter_here(stack, manager, self.is_async)


class Dependencies:
    """Those of one function, by parameter."""

    def __init__(self, signature: Signature) -> None:
        self._by_name: dict[str, Dependency] = {}
        for name, function in signature.dependencies.items():
            with blaming(f"parameter {name!r}"):
                self._by_name[name] = Dependency(function)

    async def supply(
        self,
        ctx: Context,
        held: Held,
        overrides: Mapping[Function, Function],
        known: dict[Function, Any],
    ) -> dict[str, Any]:
        """The values by parameter. `known` has those that this run has had already."""
        values = {}
        for name, dependency in self._by_name.items():
            key = dependency.function
            if key not in known:
                if key in overrides:
                    dependency = _override(overrides[key])
                arguments = await dependency.needs.supply(ctx, held, overrides, known)
                manager = dependency.opened(ctx, arguments)
                known[key] = await held.enter(manager, dependency.is_async, dependency.yields)
            values[name] = known[key]
        return values


@lru_cache(64)
def _override(function: Function) -> Dependency:
    return Dependency(function, is_override=True)
