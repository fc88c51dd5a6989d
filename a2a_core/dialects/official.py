"""What the official versions 0.3 and 1.0 have in common.

Tasks and their parts are written straight to JSON text, which costs half as much as building objects for `dumps`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from math import inf
from typing import Any

from ..errors import A2AError, invalid
from ..jsonrpc import Call
from ..model import Artifact, JSONObject, Message, Part, Status, Task, TaskState, Webhook, new_id
from ..model.events import Chunk, Event, Head, SavedState, Turn
from ..model.snapshots import Record
from ..service.requests import Send, as_message
from ..support.jsontext import JSONText, dumps, elements, members, quote
from ..tasks.feeds import Feed
from . import callers
from .base import Dialect, Frame
from .fields import MAX_ITEMS, Shape, count, each, header_text, identifier, one_of, read_time, strings, write_time

_ROLES = {"user": "user", "agent": "agent", "ROLE_USER": "user", "ROLE_AGENT": "agent", 1: "user", 2: "agent"}
_OWN_PARAMS = frozenset({"message", "configuration", "metadata", "tenant"})
_AUTHENTICATION = Shape(scheme=header_text, schemes=each(header_text, most=8), credentials=header_text)
_WEBHOOK = Shape("url", url=header_text, id=identifier, token=header_text, authentication=_AUTHENTICATION.read)


class Official(Dialect):
    webhook_id_field: str
    user_role: str
    agent_role: str
    states: Mapping[TaskState, str]
    _needs = callers.NOTHING

    def __init__(self, strict: bool = True) -> None:
        """A client is not strict: it takes what it can of another server's messages."""
        parts = each(self.read_part, at_least_one=strict, most=MAX_ITEMS if strict else inf)
        self._message = Shape(
            *(("message_id", "role", "parts") if strict else ()),
            message_id=identifier,
            role=one_of(_ROLES, f'"{self.user_role}" or "{self.agent_role}"'),
            parts=parts,
            task_id=identifier,
            context_id=identifier,
            metadata=dict,
            extensions=strings,
            reference_task_ids=strings,
        )
        self._configuration = Shape(
            accepted_output_modes=strings,
            history_length=count,
            blocking=bool,
            return_immediately=bool,
            push_notification_config=self.read_webhook,
            task_push_notification_config=self.read_webhook,
        )
        self._send = Shape(
            "message", message=self.read_message, configuration=self._configuration.read, metadata=dict, skill=str
        )
        self._task_query = Shape("id", id=identifier, history_length=count, metadata=dict)
        self._artifact = Shape(
            "artifact_id",
            artifact_id=identifier,
            parts=each(self.read_part),
            name=str,
            description=str,
            metadata=dict,
            extensions=strings,
        )
        state = one_of({name: state for state, name in self.states.items()}, "a task state")
        self._status = Shape("state", state=state, message=self.read_message, timestamp=read_time)
        self._task = Shape(
            "id",
            "status",
            id=identifier,
            context_id=str,
            status=self.read_status,
            artifacts=each(self.read_artifact),
            history=each(self.read_message),
            metadata=dict,
        )

    def for_caller(self, user_agent: str, turns: Iterable[Turn]) -> Dialect:
        needs = callers.identify(user_agent, turns, self.name)
        if needs is self._needs:
            return self
        adapted = copy(self)
        adapted._needs = needs
        return adapted

    @abstractmethod
    def read_part(self, value: Any, where: str) -> Part: ...

    @abstractmethod
    def write_part(self, part: Part) -> JSONText: ...

    @abstractmethod
    def tagged(self, kind: str, body: JSONText) -> JSONText:
        """`body` as one of several kinds of result: task, message, status-update or artifact-update."""

    @abstractmethod
    def read_set_webhook(self, params: Any) -> tuple[str, Webhook]: ...

    @abstractmethod
    def read_webhook_query(self, params: Any) -> tuple[str, str | None]:
        """The ids of a task and of one of its push configs."""

    @abstractmethod
    def write_webhook(self, task_id: str, webhook: Webhook) -> JSONObject: ...

    @abstractmethod
    def write_webhooks(self, task_id: str, webhooks: Sequence[Webhook]) -> Any: ...

    def read_webhook(self, value: Any, where: str) -> Webhook:
        fields = _WEBHOOK.read(value, where)
        secret = fields.pop("authentication", {})
        schemes = tuple(filter(None, secret.get("schemes") or [secret.get("scheme")]))
        if "credentials" in secret and not schemes:
            raise invalid(f"{where}.authentication".lstrip("."), "has credentials but no scheme")
        if " " in fields["url"]:
            raise invalid(f"{where}.url".lstrip("."), "cannot hold a space")
        # 0.3 callers read a config back without an id, or by this one.
        fields.setdefault("id", "default" if self.name == "0.3" else new_id())
        return Webhook(schemes=schemes, credentials=secret.get("credentials"), dialect=self.name, **fields)

    def read_message(self, value: Any, where: str) -> Message:
        fields = self._message.read(value, where)
        return Message(fields.pop("parts", ()), **fields)

    def write_message(self, message: Message) -> JSONText:
        role = self.agent_role if message.role == "agent" else self.user_role
        parts = elements(self.write_part, message.parts)
        more = f',"taskId":{quote(message.task_id)}' if message.task_id else ""
        if message.context_id:
            more += f',"contextId":{quote(message.context_id)}'
        if message.metadata or message.extensions or message.reference_task_ids:
            references = message.reference_task_ids
            more += members(metadata=message.metadata, extensions=message.extensions, referenceTaskIds=references)
        return f'{{"messageId":{quote(message.message_id)},"role":"{role}","parts":[{parts}]{more}}}'

    def read_artifact(self, value: Any, where: str) -> Artifact:
        return Artifact(**{"parts": [], **self._artifact.read(value, where)})

    def write_artifact(self, artifact: Artifact) -> JSONText:
        parts, more = elements(self.write_part, artifact.parts), ""
        if artifact.name or artifact.description or artifact.metadata or artifact.extensions:
            more = members(name=artifact.name, description=artifact.description)
            more += members(metadata=artifact.metadata, extensions=artifact.extensions)
        return f'{{"artifactId":{quote(artifact.artifact_id)},"parts":[{parts}]{more}}}'

    def read_status(self, value: Any, where: str) -> Status:
        return Status(**self._status.read(value, where))

    def write_status(self, status: Status) -> JSONText:
        message = f',"message":{self.write_message(status.message)}' if status.message else ""
        timestamp = "" if status.timestamp is None else f',"timestamp":"{write_time(status.timestamp)}"'
        return f'{{"state":"{self.states[status.state]}"{message}{timestamp}}}'

    def read_task(self, value: Any, where: str) -> Task:
        return Task(**{"context_id": "", **self._task.read(value, where)})

    def write_task(self, task: Task) -> JSONText:
        status = self.write_status(task.status)
        artifacts = f',"artifacts":[{elements(self.write_artifact, task.artifacts)}]' if task.artifacts else ""
        history = f',"history":[{elements(self.write_message, task.history)}]' if task.history else ""
        metadata = members(metadata=task.metadata) if task.metadata else ""
        return (
            f'{{"id":{quote(task.id)},"contextId":{quote(task.context_id)},"status":{status}'
            f"{artifacts}{history}{metadata}}}"
        )

    def write_update(self, head: Head, event: Event, last: bool) -> JSONText | None:
        ids = f'"taskId":{quote(head.id)},"contextId":{quote(head.context_id)}'
        if type(event) is Status:
            body = f'{{{ids},"status":{self.write_status(event)}{members(metadata=event.metadata)}}}'
            return self.tagged("status-update", self.status_update(body, last))
        if isinstance(event, Turn | SavedState):
            return None
        artifact = event.as_artifact() if type(event) is Chunk else event
        assert type(artifact) is Artifact
        flags = f'"append":{dumps(artifact.append)},"lastChunk":{dumps(artifact.last_chunk)}'
        return self.tagged("artifact-update", f'{{{ids},"artifact":{self.write_artifact(artifact)},{flags}}}')

    def status_update(self, body: JSONText, last: bool) -> JSONText:
        return body

    def read_send(self, call: Call) -> Send:
        params: Any = call.params
        fields = self._send.read(params, "")
        others = None if params.keys() <= _OWN_PARAMS else {k: v for k, v in params.items() if k not in _OWN_PARAMS}
        turn = Turn((fields["message"],), others, fields.get("metadata"))
        send = Send(turn, fields.get("skill") or None)
        if options := fields.get("configuration"):
            turn.output_modes = options.get("accepted_output_modes", ())
            send.wait = options.get("blocking", True) and not options.get("return_immediately")
            send.history_length = options.get("history_length")
            send.webhook = options.get("task_push_notification_config") or options.get("push_notification_config")
        return send

    def read_task_query(self, params: Any) -> tuple[str, int | None]:
        fields = self._task_query.read(params, "")
        return fields["id"], fields.get("history_length")

    def sent(self, record: Record, send: Send, bare: bool) -> JSONText:
        if bare:
            return self._bare_message(record)
        task = callers.adapt_task(self._needs, record.task(send.history_length))
        return self.tagged("task", self.write_task(task))

    def got(self, record: Record, history_length: int | None) -> JSONText:
        return self.write_task(record.task(history_length))

    def opening_frame(self, call: Call, record: Record, history_length: int | None, bare: bool) -> Frame | None:
        return None if bare else (self.success(call, self.tagged("task", self.got(record, history_length))), None)

    def event_frames(self, call: Call, feed: Feed, event: Event, seq: int, last: bool, bare: bool) -> list[Frame]:
        if not bare:
            if last and type(event) is Status:
                events = callers.adapt_ending(self._needs, feed.record(seq), event)
            else:
                events = [callers.adapt_event(self._needs, event)]
            updates = [self.write_update(feed.head, shown, last) for shown in events]
            return [(self.success(call, update), None) for update in updates if update]
        try:
            return [(self.success(call, self._bare_message(feed.record())), None)] if last else []
        except A2AError as error:
            return [self.error_frame(call, error)]

    def _bare_message(self, record: Record) -> JSONText:
        message = callers.adapt_message(self._needs, as_message(record.task()))
        return self.tagged("message", self.write_message(message))
