"""Skills and their registry."""

from __future__ import annotations

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from ..errors import UnknownSkill, brief
from ..model import Artifact, JSONObject, Status, Task
from ..model.identity import Name, Principal, Requirements, check_requirements
from ..model.requests import Input, Send
from ..support.background import is_async
from ..support.functions import blaming, is_generator, read_signature, written_doc
from ..support.lazy import optional_import
from ..support.markdown import table
from ..support.waiting import running_loop
from .context import Context
from .outputs import Metadata
from .schemas import InputSchema, OutputSchema, checked_schema

if TYPE_CHECKING:
    from ..typed.dependencies import Dependencies
    from ..typed.files import FileParameter

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
CATALOGUE = "list-capabilities"
_SHARED_OPTIONS = (  # those that several skills can have alike
    *("tags", "scopes", "security", "public", "input_modes", "output_modes"),
    *("task", "ttl", "restartable", "once", "queue"),
)
Queue = Callable[[str], Any]  # gets a task's id to a worker, which calls `Agent.run` with it


@dataclass(frozen=True, kw_only=True)
class SkillOptions:
    """What `SkillRegistry.register` takes beside the function. It derives the first four."""

    id: str = ""
    name: str = ""
    description: str = ""
    tags: Sequence[str] = ()
    examples: Sequence[str] = ()
    aliases: Sequence[str] = ()
    input_modes: Sequence[str] = ()
    output_modes: Sequence[str] = ()
    input_schema: JSONObject | None = None
    output_schema: JSONObject | None = None
    default: bool = False
    task: bool = True
    ttl: float | None = None
    restartable: bool = False
    once: bool = False
    queue: Queue | None = None
    public: bool = True
    scopes: Sequence[str] = ()
    security: Requirements = ()


@dataclass(frozen=True, kw_only=True)
class Skill(SkillOptions):
    """A registered function. Its options are those of `SkillRegistry.register`.

    These are the finer rules for a typed skill, one whose signature gives its arguments.

    Parameters:
        - Postponed annotations work, but their types must exist at registration. Only `Context`
          may be imported under `TYPE_CHECKING`.
        - Injection markers are refused in `Annotated`, as the default, and inside a type: those of
          FastAPI, FastDepends, Dependency Injector, Dishka, LangChain, LangGraph and MCP. They are
          known by their names. Other metadata, such as a LangGraph reducer, is ignored.
        - Another library's context is refused, such as `ToolContext` or `RunnableConfig`. So is a
          first `ctx` or `context` that is annotated as text, or with another package's class.
        - `**kwargs` is refused, except in a `*args, **kwargs` wrapper that gets only the context.

    Where the arguments are:
        - Of several data parts, the one with the skill's media type counts, or else the first that
          is not empty. If another part then names an argument that it lacks, that is an error.
        - JSON text may be one of several text parts, or the last entry of a
          transcript, after "user: ".
        - Without a data part, the request's params are arguments too: all those of a direct call,
          and in any other request those that name an argument.
        - With a text parameter and other arguments, broken JSON is an error if its first key names
          an argument, and otherwise plain text. With no text parameter, any broken JSON is an
          error, and so is an object of arguments amid prose.
        - Whatever its `input_modes` are, the skill also takes JSON and its own media type.
        - With a `MemoryStore`, a task fails if its skill is replaced by one that cannot take its
          arguments. With a SQL store it is left to other workers.

    If the arguments do not fit as they are, these are accepted:
        - A list or an object as a JSON string, where the type takes no string.
        - null, "" or "null" for an argument that has a default and cannot hold that value. Where
          it takes None and no string, "null" is None.
        - `{}` for a sole record whose fields all have defaults.

    Types:
        - A `Flag` of up to 8 flags is an integer, for any combination.
        - A `NewType` or a `type` alias is its type. A type variable with no argument is its bound
          or its constraints, or else `Any`.
        - An `int` refuses a float of 2**53 or more, because it may have been rounded.
        - Callers cannot set a field that has `init=False`.
        - `__post_init__` and pydantic's validators run on the host's thread or event loop.

    Output:
        - The text copy of a value has `copy_of_data` in its metadata, and is a line of its own if
          the value was yielded. Both parts are stored, and count towards the task's size.
        - Pydantic writes its models and dataclasses, with or without an annotation. If one is in
          the return annotation, what it writes must fit the published schema, even if the skill
          changed it after making it. Its validators do not run again. Annotate what a serializer
          returns, or the schema allows anything in its place.
        - A `datetime` or `time` is sent as it is, with or without a zone. JSON Schema's formats
          need a zone, so an output schema describes these in `$comment`.
        - An output schema describes one data part, and the skill labels those parts with its media
          type. Its `x-count` is "many" or "optional" unless a task has exactly one. Progress,
          metadata, artifacts, questions and what `ctx.emit` gets are not in it.

    The card has the schemas in https://a2a-protocol.org/extensions/media-type-schemas/v1, and each
    skill's media types in https://a2a-protocol.org/extensions/skill-invocation-hints/v1.
    With `public=False`, the schemas are only on the extended card, and the skill's media type
    works only for callers who may call it by name.

    Attributes:
        function: What runs.
        input_schema, output_schema: As they were given, or else a typed skill's own.
        context_names: The function's parameters that take the context.
        written: The names of the options that it was given.
        invoke, input, output, dependencies, overrides, is_async: Internal: how to call it, and
            how to read and check its values.
    """

    function: Callable[..., Any]
    context_names: Sequence[str]
    invoke: Callable[[Context, dict[str, Any]], Any]
    input: InputSchema | None = None
    output: OutputSchema | None = None
    dependencies: Dependencies | None = None
    overrides: Mapping[Any, Any] = field(default_factory=dict)
    is_async: bool
    written: frozenset[str]

    @property
    def full_description(self) -> str:
        """The description, and after it the arguments in words."""
        usage = self.input.usage if self.input else ""
        return f"{self.description}\n\n{usage}" if usage else self.description

    @property
    def file_parameters(self) -> Sequence[FileParameter]:
        """Those that take files, each with `name`, `description`, `is_list` and `required`."""
        return self.input.files if self.input else ()

    @property
    def summary(self) -> JSONObject:
        """The skill as data: its names, and its `inputSchema` and `outputSchema` if it has them."""
        fields = ("id", "name", "description", "tags", "examples", "aliases")
        entry = {name: getattr(self, name) for name in fields}
        if self.input_schema is not None:
            entry["inputSchema"] = self.input_schema
        if self.output_schema:
            entry["outputSchema"] = self.output_schema
        return entry

    async def call_async(
        self,
        content: Input | Send = None,
        *,
        principal: Principal | Name | None = None,
        on_event: Callable[[Artifact | Status], object] | None = None,
    ) -> Task:
        """Run the skill once, with no agent and no store. To cancel this stops the skill.

        Args:
            content: Text, a typed skill's arguments, a `Part`, a `Message` or a `Send`.
            principal: The caller, who is trusted.
            on_event: Gets each artifact and status as it comes, from any thread. If it raises,
                the skill is stopped and so does this call.

        Returns:
            A `Task` that is kept nowhere, even if the skill failed.
        """
        with optional_import():
            from .standalone import LoneRun
        return await LoneRun(self, content, principal, on_event).to_end()

    def call(self, content: Input | Send = None, **options: Any) -> Task:
        """`call_async` for code that is not on an event loop. It takes the same `options`.

        Returns:
            The `Task` for `content`.

        Raises:
            RuntimeError: This thread runs a loop.
        """
        if running_loop():
            raise RuntimeError("On an event loop, await call_async in place of call")
        return asyncio.run(self.call_async(content, **options))

    def __post_init__(self) -> None:
        for name in ("tags", "examples", "aliases", "input_modes", "output_modes", "scopes"):
            values = getattr(self, name)
            is_list = isinstance(values, list | tuple)
            if not is_list or not all(isinstance(value, str) for value in values):
                raise TypeError(
                    f"{name} of skill {self.id!r} must be a list of strings, not {values!r}"
                )
        if not isinstance(self.name, str) or not isinstance(self.description, str):
            raise TypeError(f"name and description of skill {self.id!r} must be strings")
        if any(scope.split() != [scope] for scope in self.scopes):
            raise ValueError(f"scopes of skill {self.id!r} must each be one word, with no space")
        check_requirements(self.security, f"skill {self.id!r}")
        if not self.task and (self.once or self.restartable or self.queue):
            raise ValueError(
                f"Skill {self.id!r} needs a task for once, restartable or queue; "
                "leave task=False out"
            )
        if self.ttl is not None and not 0 < self.ttl < 1e10:
            raise ValueError(
                f"ttl of skill {self.id!r} must be a positive, finite number of seconds"
            )


class _Decorator(Protocol[P]):
    @overload
    def __call__(self, function: F, /, *args: P.args, **options: P.kwargs) -> F: ...
    @overload
    def __call__(self, /, *args: P.args, **options: P.kwargs) -> Callable[[F], F]: ...


def _with_options(kind: Callable[P, object]) -> Callable[[Any], _Decorator[P]]:
    """Tell type checkers that a decorator's options are the arguments of `kind`."""
    return lambda method: method


class SkillRegistry:
    """The skills of one agent. Thread-safe: skills may come and go while it serves.

    Args:
        queue: The queue of the skills that name none.
        shared: Whether other processes can read the tasks, which any queue needs.

    Raises:
        TypeError, ValueError: `queue` is not a function, or the tasks are not shared.

    Attributes:
        overrides: For a dependency's function, another that takes its place.
    """

    def __init__(self, queue: Queue | None = None, shared: bool = True) -> None:
        self._queue = queue
        self._shared = shared
        self._check_queue(queue)
        self.version = 0  # changes with every skill that comes or goes
        self._lock = threading.Lock()
        self._skills: dict[str, Skill] = {}
        self.overrides: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._catalogue = _describe(self._list_capabilities, {"id": CATALOGUE})
        self._index = _Index(self._catalogue)

    @_with_options(SkillOptions)
    def register(self, function: Any = None, /, **options: Any) -> Any:
        """Add a function as a skill. It is a decorator, with or without options.

        Args:
            function: It may be sync or async, and may be a generator. Its annotated parameters
                are the caller's arguments. A first one without an annotation, or any that is
                annotated `Context`, gets the context.
            id: What callers name it by. By default, the function's name.
            name: For the card. By default, the words of the id.
            description: For the card. By default, the docstring's first paragraph.
            tags: For the card. By default, the words of the id.
            examples: Sample messages, for the card.
            aliases: Other ids that it answers to. The snake, kebab and camel case of each id work
                anyway.
            input_modes: The media types that it takes.
            output_modes: The media types that it gives, for the card.
            input_schema: The JSON Schema of an object, for a function that takes no arguments. It
                gets that object in `ctx.data`, and checks it itself.
            output_schema: The JSON Schema of its data, in place of a return annotation. Nothing is
                checked against it.
            default: Whether it gets the messages that name no skill.
            task: If False, it answers with a message and makes no task.
            ttl: The seconds that it may be silent, in place of `Limits.ttl`.
            restartable: Whether another worker runs the turn again if its own dies. A program with
                no host takes such turns once it has used the agent for `Limits.lease` seconds,
                unless it is only a queue's worker. A worker that lacks the skill leaves the task
                to the others, and fails it only after `Limits.input_ttl`.
            once: Whether a retry of a message returns the first task.
            queue: A sync or async function that passes a task's id on to a worker, which calls
                `Agent.run`. The default is the agent's; None runs the skill here.
            public: If False, it exists only for callers who get the extended card. An agent that
                has none serves it only to those who hold the scopes that it requires.
            scopes: Those that a caller needs, all of them.
            security: The same by security scheme. Any one entry will do.

        Returns:
            The function, unchanged.

        Raises:
            TypeError, ValueError: The function or an option is not valid, or the id is taken.
        """
        if function is None:
            return partial(self.register, **options)
        self._add([_describe(function, options)])
        return function

    def include(self, registry: SkillRegistry, **options: Any) -> None:
        """Add the skills that another `registry` has now: all of them, or on an error none.

        Args:
            **options: Those of `register` that several skills can share, such as `public`. The
                `scopes` and `tags` are added to each skill's own.

        Raises:
            TypeError: An option is not one of those.
            ValueError: A name is taken, or a skill has another value for an option.
        """
        if not isinstance(registry, SkillRegistry):
            raise TypeError(f"include takes a SkillRegistry, not {type(registry).__name__}")
        if unknown := options.keys() - _SHARED_OPTIONS:
            known = ", ".join(_SHARED_OPTIONS)
            raise TypeError(f"include has no option {unknown.pop()!r}; there are {known}")
        self._add([_with_shared(skill, options) for skill in registry])

    def unregister(self, skill_id: str) -> None:
        """Remove the skill with the id `skill_id`. Raises KeyError if there is none."""
        with self._lock:
            del self._skills[skill_id]
            self._index = _Index(self._catalogue, *self)
            self.version += 1

    def get(self, name: str) -> Skill | None:
        """The skill with the id or alias `name`, in snake, kebab or camel case; or None."""
        index = self._index
        return index.exact.get(name) or index.spellings.get(name)

    def find(self, name: str | None) -> Skill | None:
        """The skill called `name`, or the default one if `name` is None. None if there is none."""
        return self._index.default if name is None else self.get(name)

    @property
    def by_media_type(self) -> Mapping[str, Skill]:
        """The skills that have an input schema, by its media type."""
        return self._index.by_media_type

    def choose(self, name: str | None = None) -> Skill:
        """The skill called `name`, or the default one if `name` is None.

        Raises:
            UnknownSkill: There is none. The message lists the public skills.
        """
        if skill := self.find(name):
            return skill
        raise self.unknown(name, with_hidden=False)

    def unknown(self, name: str | None, with_hidden: bool) -> UnknownSkill:
        """The error for an unknown `name`. It lists the skills: `with_hidden`, all of them."""
        problem = f"Unknown skill: {brief(name)}"
        if name is None:
            problem = "No skill was named and none is the default"
        listed = ", ".join(skill.id for skill in self._listed(with_hidden))
        return UnknownSkill(f"{problem}. The skills are: {listed}", field="skill")

    @property
    def needs_choice(self) -> bool:
        """Whether there are several skills, and none is the default."""
        return len(self) > 1 and self._index.default is None

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._skills.copy().values())

    def __len__(self) -> int:
        return len(self._skills)

    def _check_queue(self, queue: object) -> None:
        if queue is not None and not callable(queue):
            raise TypeError(f"queue must be a function that takes a task's id, not {queue!r}")
        if queue and not self._shared:
            raise ValueError(
                "A queue needs a store that its workers share: give the agent "
                "store=SQLiteStore(path) or PostgresStore(connect)"
            )

    def _add(self, described: list[Skill]) -> None:
        skills = []
        for skill in described:
            takes_ours = skill.task and not skill.queue and "queue" not in skill.written
            queue = self._queue if takes_ours else skill.queue
            self._check_queue(queue)
            skills.append(replace(skill, queue=queue, overrides=self.overrides))
        with self._lock:
            for skill in skills:
                self._index.check_is_new(skill)
            for skill in skills:
                self._skills[skill.id] = skill
                self._index.add(skill)
            self.version += 1

    def _listed(self, with_hidden: bool) -> list[Skill]:
        skills = [skill for skill in self if skill.public or with_hidden]
        return skills if CATALOGUE in self._skills else [*skills, self._catalogue]

    def listed_for(self, ctx: Context) -> list[Skill]:
        """The skills that a skill with the id `list-capabilities` may show the caller of `ctx`."""
        return self._listed(with_hidden=bool(ctx._caller.sees_hidden_skills))

    def _list_capabilities(self, ctx: Context) -> Iterator[object]:
        """List this agent's skills."""
        skills = self.listed_for(ctx)
        rows = [(skill.id, skill.name, skill.full_description) for skill in skills]
        yield table(("ID", "Name", "Description"), rows)
        yield {"skills": [skill.summary for skill in skills]}
        yield Metadata(totalSkills=len(skills))


class _Index:
    """The ways to find a skill. A program's own may take the place of the built-in `catalogue`."""

    def __init__(self, catalogue: Skill, *skills: Skill) -> None:
        self.exact: dict[str, Skill] = {}
        self.spellings = dict.fromkeys(_spellings(catalogue.id), catalogue)
        self.by_media_type: dict[str, Skill] = {}
        self.default: Skill | None = None
        for skill in skills:
            self.add(skill)

    def check_is_new(self, skill: Skill) -> None:
        for name in (skill.id, *skill.aliases):
            if name in self.exact:
                raise ValueError(f"There is already a skill called {name!r}")
        if skill.default and self.default and self.default.default:
            raise ValueError(f"{skill.id!r} cannot be the default skill: {self.default.id!r} is")

    def add(self, skill: Skill) -> None:
        if skill.default or not self.exact:
            self.default = skill
        elif self.default and not self.default.default:  # it was the only one
            self.default = None
        for name in (skill.id, *skill.aliases):
            self.exact[name] = skill
            self.spellings |= dict.fromkeys(_spellings(name), skill)
        if skill.input:
            self.by_media_type[skill.input.media_type] = skill


def _with_shared(skill: Skill, options: dict[str, Any]) -> Skill:
    changed = replace(skill, **options)  # this checks their types
    added: dict[str, Any] = {}
    for name, value in options.items():
        own = getattr(skill, name)
        if name in ("scopes", "tags"):
            added[name] = list(dict.fromkeys([*own, *value]))
        elif name in skill.written and own != value:
            raise ValueError(
                f"Skill {skill.id!r} has {name}={own!r}, and is included with {value!r}"
            )
    return replace(changed, written=skill.written | options.keys(), **added)


def _describe(function: Any, options: dict[str, Any]) -> Skill:
    if not callable(function):
        raise TypeError(
            f"A skill is a function, not {function!r}. To name one, write @agent.skill(id=...)"
        )
    if unknown := options.keys() - SkillOptions.__annotations__:
        known = ", ".join(SkillOptions.__annotations__)
        raise TypeError(f"Unknown skill option {unknown.pop()!r}; there are {known}")
    named = function.func if isinstance(function, partial) else function
    skill_id = options.get("id", getattr(named, "__name__", type(named).__name__))
    if not isinstance(skill_id, str) or not skill_id.strip() or skill_id == "<lambda>":
        raise ValueError(f"A skill needs an id, and {skill_id!r} is none: pass id=...")
    first_paragraph = inspect.cleandoc(written_doc(named)).partition("\n\n")[0]
    summary = " ".join(first_paragraph.split())
    fields: dict[str, Any] = {"invoke": partial(_with_context, function)}
    with blaming(f"Skill {skill_id!r}"):
        fields |= _given_schemas(skill_id, named, options)
        if only := _only_context(function):
            fields["context_names"] = [only]
        else:
            with optional_import():
                from ..typed.describing import describe_typed
            fields |= describe_typed(skill_id, function, written_doc(named), fields)
    words = _words(skill_id)
    name = " ".join(words).capitalize()
    description = fields.pop("description", summary) or name
    fields |= {"id": skill_id, "name": name, "description": description, "tags": words, **options}
    for side in ("input", "output"):
        fields[f"{side}_schema"] = fields[side].schema if side in fields else None
    return Skill(
        function=function, is_async=is_async(function), written=frozenset(options), **fields
    )


def _given_schemas(skill_id: str, function: Any, options: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if (schema := options.get("input_schema")) is not None:
        fields["input"] = InputSchema(skill_id, checked_schema(schema, "input_schema"))
    if (schema := options.get("output_schema")) is not None:
        count = "many" if is_generator(function) else None
        fields["output"] = OutputSchema(skill_id, checked_schema(schema, "output_schema"), count)
    return fields


def _only_context(function: Callable[..., Any]) -> str | None:
    """The parameter of a plain `def skill(ctx)` or `skill(ctx: Context)`. typed/ reads others."""
    with suppress(TypeError, ValueError):
        read_signature(function, follow_wrapped=False).bind(None)
        bound = getattr(function, "keywords", ())  # by a partial
        parameters = read_signature(function).parameters.values()
        (only,) = (parameter for parameter in parameters if parameter.name not in bound)
        annotation = getattr(only.annotation, "__forward_arg__", only.annotation)
        if annotation == "Context":  # it may be another library's
            names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
            annotation = names.get("Context")
        if only.default is only.empty and annotation in (only.empty, Context):
            return only.name
    return None


def _with_context(function: Callable[..., Any], ctx: Context, arguments: dict[str, Any]) -> Any:
    return function(ctx)


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"[-_\s]+", name) if word] or [name]


def _spellings(name: str) -> list[str]:
    words = _words(name)
    camel_case = words[0] + "".join(word.capitalize() for word in words[1:])
    return ["-".join(words), "_".join(words), camel_case]
