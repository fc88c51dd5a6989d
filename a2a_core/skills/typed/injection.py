"""What another library would inject. Nothing injects it here, so a caller could forge it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args, get_origin

from ...schema import hints

# Markers and contexts, by their full names or those of their bases. A context that is a plain
# class needs no entry, since no plain class can be an argument.
_INJECTED = r"""(?x)
    .* \. (\w*Depends | Provide | Inject | InjectedToolArg)
    | (fastapi\.params | fast_depends | dependency_injector | dishka | uncalled_for) \. .*
    | (fastmcp\..*dependencies | mcp\..*resolve | agents\.(run|tool)_context) \. .*
    | (mcp | fastmcp | pydantic_ai | strands | google\.adk | langgraph | langchain(_core)?) \. .*
        (Context | Runtime | RunnableConfig | Injected\w*)
"""
# The same in an annotation that cannot be evaluated, where only the spelling is known.
_SPELLED = r"""(?x) \b(
    (Run|Tool|Callback|Request)Context(Wrapper)? | (Tool)?Runtime | RunnableConfig | Request
    | \w*mcp\.[\w.]*Context | Depends | Provide | FromDishka | Injected\w*
)\b"""


def refuse_injected(annotation: Any, default: Any) -> None:
    """Raise TypeError if a parameter has such a marker or class anywhere in it."""
    if isinstance(annotation, str) and (match := re.search(_SPELLED, annotation)):
        raise _refusal(match[0])
    seen: dict[int, Any] = {}  # to hold a value keeps its id from being used again
    pending = [default, annotation]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        for name in hints.class_names(item):
            if re.fullmatch(_INJECTED, name):
                raise _refusal(name)
        with suppress(TypeError):  # the compiler reports an annotation that it cannot evaluate
            pending.extend(_inside(item))


def _inside(item: Any) -> Iterator[Any]:
    """The types, marks and defaults that are one level down."""
    yield get_origin(item) or hints.stands_for(item)
    yield from get_args(item)
    if hints.is_pydantic_field(item):
        yield from (item.annotation, item.default, *item.metadata)
    if not isinstance(item, type):
        return
    yield from hints.pydantic_fields(item).values()
    yield from getattr(item, "_field_defaults", {}).values()
    if dataclasses.is_dataclass(item):
        yield from (field.default for field in dataclasses.fields(item))
    if hints.is_record(item) or issubclass(item, dict | tuple):
        yield from hints.field_types(item).values()


def _refusal(name: str) -> TypeError:
    return TypeError(
        f"another library injects {name}, and this agent does not. Get the value inside the "
        "skill, or bind the parameter with functools.partial"
    )
