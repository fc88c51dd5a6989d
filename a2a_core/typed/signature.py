"""Which parameters of a function take the context or a dependency, and which are the caller's."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import NoneType
from typing import Any, ParamSpecArgs, ParamSpecKwargs, get_args, get_origin

from ..skills.context import Context
from ..support.functions import blaming, is_record, read_signature
from . import hints

_CONTEXT_NAMES = ("ctx", "context")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_NEED_NAMES = "arguments need names; take a list or a dict"
_SPELLS_CONTEXT = r"(\w+\.)*(Optional\[(\w+\.)*Context]|Context( \| None)?)"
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
    | \w*mcp\.[\w.]*Context | Security | Provide | FromDishka | Injected\w*
)\b"""


@dataclasses.dataclass(frozen=True)
class Depends:
    """Marks a parameter that a function supplies, as in `db: Annotated[Session, Depends(open_db)]`.

    For the clean-up, a question or a wait counts as success. FastAPI's own `Depends` works too. Its
    `Security`, `use_cache=False`, and a dependency's parameter that is neither the context nor a
    dependency are refused at registration.

    Args:
        dependency: Sync or async. It returns the value, or yields it and cleans up before the
            outcome is sent. It may take the context and other dependencies, and runs once in a run.
            By default it is the annotated class.
    """

    dependency: Callable[..., Any] | None = None


class Signature:
    """A skill's parameters. It raises TypeError, which names the parameter that it cannot fill.

    Attributes:
        source: The function behind any partials, methods and decorators.
        arguments: The parameters that callers set, with their annotations evaluated.
        dependencies: By parameter, the function that supplies it.
    """

    def __init__(self, function: Callable[..., Any], is_skill: bool = True) -> None:
        """A dependency is no skill: it has no `arguments`, but `others` that nothing fills."""
        self.dependencies: dict[str, Callable[..., Any]] = {}
        self.others: list[Parameter] = []
        self.source, bound_count, bound_names = unwrap(function)
        self.arguments: list[Parameter] = []
        self._function = function
        self.context_names: list[str] = []
        try:
            signature = read_signature(self.source)
        except ValueError:  # a class that is written in C, such as `dict`
            signature = inspect.Signature()
        self._returns = signature.return_annotation
        parameters = list(signature.parameters.values())
        positional_count = sum(parameter.kind in _POSITIONAL for parameter in parameters)
        del parameters[: min(bound_count, positional_count)]
        free = [parameter for parameter in parameters if parameter.name not in bound_names]
        for parameter in free:
            with blaming(f"parameter {parameter.name!r}"):
                if dependency := self._dependency_of(parameter):
                    self.dependencies[parameter.name] = dependency
                elif is_skill:
                    self._classify(parameter, is_first=parameter is free[0])
                else:
                    self._classify_for_dependency(parameter)
        if is_skill:
            self._check_keywords(free)
        # A decorator's wrapper may have another name for a leading context.
        self._by_position = [
            parameter
            for parameter in parameters
            if parameter.kind is Parameter.POSITIONAL_ONLY
            or (parameter is parameters[0] and self._is_positional_context(parameter))
        ]
        self._check_wrapper()

    @property
    def is_typed(self) -> bool:
        """False if the function takes the context and no argument."""
        return bool(self.arguments) or not self.context_names

    def returns(self) -> Any:
        """The return annotation, evaluated, or `Any`."""
        if self._returns is Parameter.empty:
            return Any
        return self._evaluate(self._returns)

    def call(self, ctx: Context, arguments: dict[str, Any]) -> Any:
        """Call the function. It takes `arguments` over."""
        return self._pass(self._function, ctx, arguments)

    def _pass(self, function: Callable[..., Any], ctx: object, arguments: dict[str, Any]) -> Any:
        for name in self.context_names:
            arguments[name] = ctx
        leading = [arguments.pop(item.name, item.default) for item in self._by_position]
        return function(*leading, **arguments)

    def _dependency_of(self, parameter: Parameter) -> Callable[..., Any] | None:
        annotation = self._evaluate_if_possible(parameter)
        if isinstance(annotation, str) and re.search(r"\bDepends\b", annotation):
            self._evaluate(parameter.annotation)  # it raises, and names the cause
        annotation = hints.stands_for(annotation)
        marks = [mark for mark in (*hints.marks(annotation), parameter.default) if _depends(mark)]
        if not marks:
            return None
        if not getattr(marks[-1], "use_cache", True):
            raise TypeError("use_cache=False is not supported: a dependency runs once in a run")
        function: Callable[..., Any] = marks[-1].dependency or hints.members(annotation)[0]
        if not callable(function) or function is Parameter.empty:
            raise TypeError(f"Depends takes a function, not {function!r}")
        return function

    def _classify_for_dependency(self, parameter: Parameter) -> None:
        annotation = self._evaluate_if_possible(parameter)
        refuse_injected(annotation, parameter.default)
        is_bare = parameter.annotation is Parameter.empty
        if _is_context(annotation) or (is_bare and parameter.name in _CONTEXT_NAMES):
            self.context_names.append(parameter.name)
        elif parameter.kind not in _VARIADIC:
            self.others.append(parameter)

    def _classify(self, parameter: Parameter, is_first: bool) -> None:
        is_bare = parameter.annotation is Parameter.empty
        annotation = self._evaluate_if_possible(parameter)
        refuse_injected(annotation, parameter.default)
        if parameter.kind in _VARIADIC:
            if not (is_bare or _says_nothing(annotation)):
                raise TypeError(_NEED_NAMES)
            if is_first and parameter.kind is Parameter.VAR_POSITIONAL:  # a wrapper's `*args`
                self.context_names.append(parameter.name)
        elif is_first and (is_bare or parameter.name in _CONTEXT_NAMES):
            if _is_text(annotation):
                raise TypeError("it would be given the Context, not text; rename or move it")
            if foreign := _foreign_class(annotation, self.source):
                raise TypeError(f"it would be given this agent's Context, not a {foreign}")
            self.context_names.append(parameter.name)
        elif is_bare:
            if parameter.default is Parameter.empty:
                raise TypeError("it needs an annotation, or else a default")
        elif _is_context(annotation):
            self.context_names.append(parameter.name)
        else:
            annotation = self._evaluate(parameter.annotation)
            self.arguments.append(parameter.replace(annotation=annotation))

    def _check_keywords(self, parameters: list[Parameter]) -> None:
        """Nothing fills `**kwargs`. Only a wrapper that passes the context on may have it."""
        names = {parameter.kind: parameter.name for parameter in parameters}
        is_wrapper = Parameter.VAR_POSITIONAL in names and not self.is_typed
        if Parameter.VAR_KEYWORD in names and not is_wrapper:
            raise TypeError(f"parameter {names[Parameter.VAR_KEYWORD]!r}: {_NEED_NAMES}")

    def _is_positional_context(self, parameter: Parameter) -> bool:
        is_keyword = parameter.kind is Parameter.KEYWORD_ONLY
        return parameter.name in self.context_names and not is_keyword

    def _check_wrapper(self) -> None:
        """A decorator may show one signature and take another."""
        try:
            outer = read_signature(self._function, follow_wrapped=False)
        except ValueError:  # one that is written in C, such as `functools.cache`, shows none
            return
        with blaming("its decorator does not take its parameters"):
            names = [parameter.name for parameter in (*self.arguments, *self.others)]
            self._pass(outer.bind, None, dict.fromkeys([*names, *self.dependencies]))

    def _evaluate(self, annotation: Any) -> Any:
        return hints.evaluate(annotation, inspect.unwrap(self.source))

    def _evaluate_if_possible(self, parameter: Parameter) -> Any:
        """A program may import `Context` only for its type checker. Then it gives the text."""
        try:
            return self._evaluate(parameter.annotation)
        except TypeError:
            return _spelling(parameter.annotation)


def unwrap(function: Any) -> tuple[Any, int, set[str]]:
    """The innermost function, how many of its parameters are bound by place, and which by name.

    `inspect.signature` would not do: it shows as free what a partial binds by name.
    """
    count = 0
    names: set[str] = set()
    while True:
        if isinstance(function, partial):
            count += len(function.args)
            names |= function.keywords.keys()
            function = function.func
        elif inspect.ismethod(function):
            count += 1
            function = function.__func__
        elif isinstance(getattr(function, "__signature__", None), inspect.Signature):
            return function, count, names
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isroutine(function) or inspect.isclass(function):
            return function, count, names
        else:
            function = function.__call__


def _depends(mark: Any) -> bool:
    """Not for a subclass of FastAPI's, such as `Security`: nothing would check its scopes."""
    return type(mark) is Depends or (
        not isinstance(mark, type) and hints.class_names(mark)[0] == "fastapi.params.Depends"
    )


def _spelling(annotation: Any) -> str:
    if hints.is_union(annotation):
        return " | ".join(map(_spelling, get_args(annotation)))
    if annotation is NoneType:
        return "None"
    return str(getattr(annotation, "__forward_arg__", annotation)).strip("'\"")


def _is_context(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return re.fullmatch(_SPELLS_CONTEXT, annotation) is not None
    return Context in hints.members(annotation)


def _is_text(annotation: Any) -> bool:
    """As in `def answer(context: list[str], question: str)`, where the name is a coincidence."""
    return any(member is str or get_args(member) == (str,) for member in hints.members(annotation))


def _foreign_class(annotation: Any, function: Any) -> str | None:
    """The name of another package's class that is asked for, and that a `Context` is not."""
    if _is_context(annotation):
        return None
    own = str(getattr(function, "__module__", "")).partition(".")[0]
    for member in hints.members(annotation):
        kind = get_origin(member) or member
        if not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
            continue
        package = kind.__module__.partition(".")[0]
        if (
            package != own
            and package not in sys.stdlib_module_names
            and Context not in kind.__mro__
        ):
            return f"{kind.__module__}.{kind.__name__}"
    return None


def _says_nothing(annotation: Any) -> bool:
    is_passed_on = isinstance(annotation, str | ParamSpecArgs | ParamSpecKwargs)
    return is_passed_on or annotation in (Any, object)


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
    if is_record(item) or issubclass(item, dict | tuple):
        yield from hints.field_types(item).values()


def _refusal(name: str) -> TypeError:
    return TypeError(
        f"another library injects {name}, and this agent does not. Give the skill a parameter "
        "with Depends(function), or bind the value with functools.partial"
    )
