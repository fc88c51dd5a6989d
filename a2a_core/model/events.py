"""A task is a head and an ordered log of events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from math import inf
from typing import Any

from ..support.jsontext import footprint
from .identity import Origin
from .values import TERMINAL, Artifact, JSONObject, Message, Part, Status, TaskState, Webhook

_OBJECT_BYTES = 120  # roughly what one small Python object costs


@dataclass(slots=True)
class Turn:
    """What a caller sent. The last message is the one to answer; any others came before it."""

    messages: Sequence[Message]
    params: JSONObject | None = None
    metadata: JSONObject | None = None
    output_modes: Sequence[str] = ()
    extensions: Sequence[str] = ()
    request_id: str | None = None  # as JSON text, where a later reply must repeat it
    scopes: Sequence[str] = ()  # the sender's, like the claims; neither is ever served
    claims: JSONObject | None = None
    trace: dict[str, str] | None = None  # its headers, or those of the turn before
    origin: Origin = Origin.NETWORK
    defaults: JSONObject | None = None  # of the arguments, as the first run had them
    answers: str | None = None  # the checkpoint that asked. Then the earlier turn is replayed
    withheld: Message | None = None  # an answer that is never served: `messages` stands in for it
    lacks_configuration: bool = field(default=False, compare=False)  # a caller's mark; not stored


@dataclass(slots=True)
class Chunk:
    """Text appended to an artifact: the compact form of the commonest event."""

    artifact_id: str
    text: str

    def as_artifact(self) -> Artifact:
        """The same event in the general form."""
        return Artifact([Part(self.text)], self.artifact_id, append=True)


@dataclass(slots=True)
class SavedState:
    """`ctx.state` as JSON text. No snapshot or stream shows it."""

    text: str


@dataclass(slots=True)
class Step:
    """The result of a checkpoint. No snapshot or stream shows it, and nothing voids it."""

    name: str
    arguments: str  # a digest
    result: str  # JSON text
    kind: str | None = None  # the result's class, if it is one of ours such as `Task`
    output: Sequence[Event] = ()  # what the step emitted


@dataclass(slots=True)
class FailedTry:
    """A try of a checkpoint that raised, or that the skill gave up. A replay does the same."""

    name: str
    error: str  # JSON text
    output: Sequence[Event] = ()
    place: int = 0  # how many tries had failed before it, in its run or in the step around it


@dataclass(slots=True)
class UnknownEvent:
    """An event that a later release stored. It keeps its place in the log, and nothing shows it."""

    stored: Any


Event = Turn | Status | Artifact | Chunk | SavedState | Step | FailedTry | UnknownEvent


@dataclass(frozen=True, slots=True)
class Ticket:
    """The mark of a turn that waits for a worker to claim it. workers/ has the rules."""

    due: float = 0  # when to hand it to its queue, or do so again
    hand_overs: int = 0
    failures: int = 0


@dataclass(slots=True)
class Head:
    """What is known of a task without its log. A head is never changed: an edit makes a copy.

    Attributes:
        id, context_id, owner, skill, state, ttl, restartable, webhooks: The task's.
        created, updated, entered: The times of its making, last status and last change of state.
        seq: The length of the log.
        revision: How many writes there were, not counting a run's output.
        size: Roughly its bytes.
        deadline: When an unfinished task has been silent, or has waited, for too long.
        lease_id, lease_end, in_grace_period: The lease of the one run that may write.
        restarts: How often its run or its output has started again.
        crashes: The runs in a row that have died without finishing a step.
        ticket: Its mark while it waits in a queue.
        once_key: What no other task may have, if its skill is `once`.
        wait: The name of the checkpoint at which it waits, with no run.
        signals: By name, the id and JSON text of each signal that no run has taken yet.
        draft: By name, the pieces of an answer that its open question has had so far.
        calls: By id, the checkpoint and address of each unfinished task at another agent.
        unknown: The fields that a later release stored.
    """

    id: str
    context_id: str
    owner: str | None
    skill: str
    created: float
    ttl: float
    state: TaskState = TaskState.SUBMITTED
    updated: float = 0
    entered: float = 0
    seq: int = 0
    revision: int = 0
    size: int = 0
    deadline: float = 0
    lease_id: str | None = None
    lease_end: float = 0
    in_grace_period: bool = False
    restartable: bool = False
    restarts: int = 0
    crashes: int = 0
    ticket: Ticket | None = None
    once_key: str | None = None
    webhooks: tuple[Webhook, ...] = ()
    wait: str | None = None
    signals: dict[str, list[str]] | None = None
    draft: JSONObject | None = None
    calls: dict[str, list[str]] | None = None
    unknown: JSONObject | None = None

    def copy(self) -> Head:
        """A copy to edit."""
        return Head(*self.values())

    def values(self) -> tuple[Any, ...]:
        """The fields, in order. Every write needs them, and any loop takes thrice as long."""
        return (
            self.id,
            self.context_id,
            self.owner,
            self.skill,
            self.created,
            self.ttl,
            self.state,
            self.updated,
            self.entered,
            self.seq,
            self.revision,
            self.size,
            self.deadline,
            self.lease_id,
            self.lease_end,
            self.in_grace_period,
            self.restartable,
            self.restarts,
            self.crashes,
            self.ticket,
            self.once_key,
            self.webhooks,
            self.wait,
            self.signals,
            self.draft,
            self.calls,
            self.unknown,
        )

    def is_before(self, other: Head) -> bool:
        """Whether `other` is a later head of the same task."""
        return self.revision < other.revision or self.seq < other.seq

    @property
    def expiry(self) -> float:
        """When any worker should look at the task, unless it changes first."""
        if self.state in TERMINAL:
            return self.updated if self.calls else inf  # those are to be canceled
        if self.ticket:
            return min(self.ticket.due, self.deadline)
        return self.lease_end or self.deadline

    @property
    def push_due(self) -> float:
        """When the next push notification should be sent."""
        due = inf
        for webhook in self.webhooks:
            if webhook.delivery.seq < self.seq:
                due = min(due, webhook.delivery.not_before)
        return due


HEAD_FIELDS = tuple(field.name for field in fields(Head))


def estimate_size(event: Event) -> int:
    """Roughly the bytes of memory that `event` holds."""
    if type(event) is Chunk:
        return _OBJECT_BYTES + _text_size(event.text)
    size = _OBJECT_BYTES
    if type(event) is Turn:
        size += len(event.request_id or "")
        for message in event.messages:
            size += _content_size(message)
        if event.params or event.metadata or event.output_modes:
            size += footprint((event.params, event.metadata, event.output_modes))
        if event.scopes or event.claims or event.trace or event.defaults:
            size += footprint((event.scopes, event.claims, event.trace, event.defaults))
        if event.withheld:
            size += _content_size(event.withheld)
    elif type(event) is Artifact:
        size += _content_size(event)
        if event.name or event.description:
            size += footprint((event.name, event.description))
    elif type(event) is Status:
        if event.message:
            size += _content_size(event.message)
        if event.metadata:
            size += footprint((event.metadata,))
    elif type(event) is SavedState:
        size += _text_size(event.text)
    elif type(event) is Step:
        size += _text_size(event.name) + len(event.arguments) + len(event.result)
        size += sum(map(estimate_size, event.output))
    elif type(event) is FailedTry:
        size += _text_size(event.name) + len(event.error) + sum(map(estimate_size, event.output))
    return size


def _content_size(content: Message | Artifact) -> int:
    size = 2 * _OBJECT_BYTES
    for part in content.parts:
        size += _OBJECT_BYTES
        if part.text:
            size += _text_size(part.text)
        elif part.raw:
            size += len(part.raw)
        if part.data or part.url or part.filename or part.media_type or part.metadata:
            size += footprint((part.data, part.url, part.filename, part.media_type, part.metadata))
    references = content.reference_task_ids if type(content) is Message else ()
    if content.metadata or content.extensions or references:
        size += footprint((content.metadata, content.extensions, references))
    return size


def _text_size(text: str) -> int:
    return len(text) if text.isascii() else text.__sizeof__()


def status(state: TaskState, text: str | None = None) -> Status:
    """A status whose message, if any, is the agent's `text`."""
    return Status(state, message=Message([Part(text)], "agent") if text else None)


def failure(cause: str, text: str, state: TaskState = TaskState.FAILED) -> Status:
    """A status that ends a task without success. `cause` is the `Notice.error` for it."""
    return Status(state, message=Message([Part(text)], "agent"), cause=cause)
