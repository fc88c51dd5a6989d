"""Skills and their registry."""

from __future__ import annotations

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from ..errors import UnknownSkill, brief
from ..model import Artifact, JSONObject, Status, Task
from ..model.identity import Name, Principal, Requirements, check_requirements
from ..model.requests import Input, Send
from ..support.background import is_async
from ..support.functions import blaming, read_signature, written_doc
from ..support.lazy import optional_import
from ..support.markdown import table
from ..support.waiting import running_loop
from .context import Context
from .outputs import Metadata

if TYPE_CHECKING:
    from ..typed.skill_contract import Contract

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
CATALOGUE = "list-capabilities"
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

    Attributes:
        function: What runs.
        invoke, contract, is_async: Internal: how to call it, and how to check its values.
    """

    function: Callable[..., Any]
    invoke: Callable[[Context, dict[str, Any]], Any]
    contract: Contract | None
    is_async: bool

    @property
    def full_description(self) -> str:
        """The description, and after it a typed skill's arguments in words."""
        usage = self.contract.arguments.usage if self.contract else ""
        return f"{self.description}\n\n{usage}" if usage else self.description

    @property
    def summary(self) -> JSONObject:
        """The skill as data: its names, and a typed one's `inputSchema` and `outputSchema`."""
        fields = ("id", "name", "description", "tags", "examples", "aliases")
        entry = {name: getattr(self, name) for name in fields}
        if self.contract:
            entry["inputSchema"] = self.contract.arguments.schema
            if self.contract.results.schema:
                entry["outputSchema"] = self.contract.results.schema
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
    """

    def __init__(self, queue: Queue | None = None, shared: bool = True) -> None:
        self._queue = queue
        self._shared = shared
        self._check_queue(queue)
        self.version = 0  # changes with every skill that comes or goes
        self._lock = threading.Lock()
        self._skills: dict[str, Skill] = {}
        self._catalogue = _describe(self._list_capabilities, {"id": CATALOGUE})
        self._index()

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
            examples: For the card.
            aliases: Other ids that it answers to.
            input_modes: The media types that it takes.
            output_modes: The media types that it gives.
            default: Whether it gets the messages that name no skill.
            task: If False, it answers with a message and makes no task.
            ttl: The seconds that it may be silent, in place of `Limits.ttl`.
            restartable: Whether another worker runs the turn again if its own dies.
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
        if self._queue and options.get("task", True):
            options.setdefault("queue", self._queue)
        self._check_queue(options.get("queue"))
        skill = _describe(function, options)
        with self._lock:
            for other in self._skills.values():
                if taken := {skill.id, *skill.aliases} & {other.id, *other.aliases}:
                    raise ValueError(f"There is already a skill called {taken.pop()!r}")
                if skill.default and other.default:
                    raise ValueError(f"{skill.id!r} cannot be the default skill: {other.id!r} is")
            self._skills = {**self._skills, skill.id: skill}
            self._index()
        return function

    def unregister(self, skill_id: str) -> None:
        """Remove the skill with the id `skill_id`. Raises KeyError if there is none."""
        with self._lock:
            remaining = dict(self._skills)
            del remaining[skill_id]
            self._skills = remaining
            self._index()

    def get(self, name: str) -> Skill | None:
        """The skill with the id or alias `name`, in snake, kebab or camel case; or None."""
        return self._names.get(name)

    def find(self, name: str | None) -> Skill | None:
        """The skill called `name`, or the default one if `name` is None. None if there is none."""
        return self._default if name is None else self._names.get(name)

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
        return len(self) > 1 and self._default is None

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._skills.values())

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

    def _index(self) -> None:
        skills = [self._catalogue, *self._skills.values()]
        exact = {name: skill for skill in skills for name in (skill.id, *skill.aliases)}
        spellings: dict[str, Skill] = {}
        for name, skill in exact.items():
            spellings |= dict.fromkeys(_spellings(name), skill)
        self._names = spellings | exact
        self.by_media_type = {skill.contract.input_type: skill for skill in self if skill.contract}
        defaults = [skill for skill in self if skill.default or len(self) == 1]
        self._default = defaults[0] if defaults else None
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
    invoke: Callable[..., Any] = partial(_with_context, function)
    contract = None
    if not _takes_only_context(function):
        with optional_import():
            from ..typed.signature import Signature
            from ..typed.skill_contract import Contract
        with blaming(f"Skill {skill_id!r}"):
            signature = Signature(function)
            invoke = signature.call
            if signature.is_typed:
                docstring = written_doc(signature.source) or written_doc(named)
                contract = Contract(skill_id, signature, docstring)
                summary = contract.summary
    words = _words(skill_id)
    name = " ".join(words).capitalize()
    derived = {"id": skill_id, "name": name, "description": summary or name, "tags": words}
    fields: dict[str, Any] = {**derived, **options}
    fields |= {"function": function, "invoke": invoke, "contract": contract}
    return Skill(is_async=is_async(function), **fields)


def _takes_only_context(function: Callable[..., Any]) -> bool:
    """Whether it is plainly `def skill(ctx)` or `def skill(ctx: Context)`. typed/ reads others."""
    with suppress(TypeError, ValueError):
        read_signature(function, follow_wrapped=False).bind(None)
        bound = getattr(function, "keywords", ())  # by a partial
        parameters = read_signature(function).parameters.values()
        (only,) = (parameter for parameter in parameters if parameter.name not in bound)
        annotation = getattr(only.annotation, "__forward_arg__", only.annotation)
        if annotation == "Context":  # it may be another library's
            names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
            annotation = names.get("Context")
        return only.default is only.empty and annotation in (only.empty, Context)
    return False


def _with_context(function: Callable[..., Any], ctx: Context, arguments: dict[str, Any]) -> Any:
    return function(ctx)


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"[-_\s]+", name) if word] or [name]


def _spellings(name: str) -> list[str]:
    words = _words(name)
    camel_case = words[0] + "".join(word.capitalize() for word in words[1:])
    return ["-".join(words), "_".join(words), camel_case]
