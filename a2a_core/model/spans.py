"""A request as OpenTelemetry's semantic conventions for A2A describe it, for a `tracer`."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import A2AError, InternalError, brief
from ..support.logs import log_failure
from .values import UNKNOWN, TaskState

_MOST_REFERENCES = 100


@dataclass(slots=True)
class Span:
    """One request, as a `tracer` is given it.

    If a client reconnects or polls, each request has one. There is none for the public card,
    OmniRoute's own routes, or a call in process. Nor has the agent one for a request that it
    refuses at the door: for its credentials, size or version, or while the agent is off. If the
    HTTP or gRPC server is instrumented too, a request gets that span as well, though the
    conventions would merge the two.

    Attributes:
        name: The operation's name in A2A 1.0, such as "SendMessage", whatever the dialect.
        kind: "SERVER" in an agent, and "CLIENT" in a client.
        headers: They hold the parent's trace context, if there is one. Put the span's own in
            them: the client sends it, and the agent saves it with the turn.
        attributes: By their names in OpenTelemetry's conventions for A2A.

            At the start they are `a2a.method.name`, `a2a.protocol.version`, `a2a.tenant`,
            `a2a.message.id`, `a2a.message.reference_task_ids`, and `gen_ai.agent.name`,
            `.description` and `.version`. A client adds `server.address` and `server.port`.

            The end adds `a2a.task.id`, `gen_ai.conversation.id`, `a2a.task.state` unless it is a
            stream, and `error.type` if the request failed. That is the reason in the reply, such
            as "TASK_NOT_FOUND". If another server gives no reason, it is the JSON-RPC code or the
            HTTP status. If there is no reply, it is the name of the exception's class.
    """

    name: str
    kind: Literal["SERVER", "CLIENT"]
    headers: dict[str, str]
    attributes: dict[str, Any] = field(default_factory=dict)
    _held: ExitStack = field(default_factory=ExitStack, init=False, repr=False)
    _ended: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    def _begin(
        self, tracer: Tracer, card: Mapping[str, Any], attributes: Mapping[str, object]
    ) -> None:
        for key in ("name", "description", "version"):
            self._note(f"gen_ai.agent.{key}", card.get(key))
        for key, value in attributes.items():
            self._note(key, value)
        try:
            self._held.enter_context(tracer(self))
        except Exception as error:
            log_failure(error, "The tracer failed on %s", self.name)

    def _end(self, error: BaseException | None = None) -> None:
        """Only the first call counts. The tracer never sees the error itself, only its type."""
        if not self._ended.acquire(blocking=False):  # any thread may close a stream
            return
        if error is not None and "error.type" not in self.attributes:
            self._note_error(self._type_of(error))
        try:
            self._held.close()
        except Exception as failure:
            log_failure(failure, "The tracer failed on %s", self.name)

    def _end_with(self, stream: object) -> None:
        """End at the latest when `stream` is dropped unclosed, as by a `break` from its loop."""
        weakref.finalize(stream, self._end).atexit = False

    def _note_error(self, error_type: str) -> None:
        self._note("error.type", error_type)

    def _note_outcome(
        self, task_id: str | None, context_id: str | None, state: TaskState | None = None
    ) -> None:
        self._note("a2a.task.id", task_id)
        self._note("gen_ai.conversation.id", context_id)
        if state:
            name = "UNSPECIFIED" if state is UNKNOWN else state.name
            self._note("a2a.task.state", f"TASK_STATE_{name}")

    def _note(self, key: str, value: object) -> None:
        """The request is not checked yet, so a value may be of any type or length."""
        if value and isinstance(value, str):
            self.attributes[key] = value[:512]
        elif value and key.endswith("_ids") and isinstance(value, list):
            self.attributes[key] = list(map(brief, value[:_MOST_REFERENCES]))

    def _type_of(self, error: BaseException) -> str:
        """The reason in the agent's reply. Without a reply, the exception's name."""
        if self.kind == "CLIENT" or not isinstance(error, Exception):
            return type(error).__name__  # a client notes a reply's error as it reads it
        return error.reason if isinstance(error, A2AError) else InternalError.reason


Tracer = Callable[[Span], AbstractContextManager[object]]


def call_attributes(method: str, dialect: str, params: Any) -> dict[str, object]:
    """Those of an A2A call. `method` is its name in 1.0."""
    attributes: dict[str, object] = {"a2a.method.name": method}
    if dialect != "omniroute":
        attributes["a2a.protocol.version"] = dialect.removesuffix("-rest")
    if not isinstance(params, dict):
        return attributes
    attributes["a2a.tenant"] = params.get("tenant")
    if isinstance(message := params.get("message"), dict):
        attributes["a2a.message.id"] = message.get("messageId")
        attributes["a2a.task.id"] = message.get("taskId")
        attributes["gen_ai.conversation.id"] = message.get("contextId")
        attributes["a2a.message.reference_task_ids"] = message.get("referenceTaskIds")
    elif not method.startswith("Send"):  # whose other params are the skill's
        attributes["a2a.task.id"] = params.get("taskId") or params.get("id")
        attributes["gen_ai.conversation.id"] = params.get("contextId")
    return attributes


def checked_tracer(tracer: Tracer | None) -> Tracer | None:
    """`tracer`, or TypeError if it plainly cannot give a context manager."""
    is_undecorated = inspect.isgeneratorfunction(tracer) or inspect.iscoroutinefunction(tracer)
    if tracer is not None and (not callable(tracer) or is_undecorated):
        raise TypeError(
            "tracer must be a function that takes a Span and returns a context manager, "
            "such as a generator with @contextmanager"
        )
    return tracer
