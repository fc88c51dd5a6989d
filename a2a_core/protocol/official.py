"""What the official versions 0.3 and 1.0 have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from ..errors import A2AError, invalid
from ..jsonrpc import Call
from ..model import Artifact, JSONObject, Message, Part, Status, Task, TaskState, Webhook, new_id
from ..model.events import Chunk, Event, Head, Turn
from ..model.requests import Send, as_message
from ..model.snapshots import Record
from ..support.clocks import write_time
from ..tasks.feeds import Feed
from . import quirks
from .dialect import Dialect, Frame
from .fields import (
    MAX_ITEMS,
    Shape,
    count,
    each,
    field_path,
    header_text,
    identifier,
    one_of,
    present,
    strings,
)

_ROLES = {
    **dict.fromkeys(["user", "ROLE_USER", 1], "user"),
    **dict.fromkeys(["agent", "ROLE_AGENT", 2], "agent"),
}
_PROTOCOL_PARAMS = frozenset({"message", "configuration", "metadata", "tenant"})
_TASK_QUERY = Shape("id", id=identifier, history_length=count, metadata=dict)
_AUTHENTICATION = Shape(
    scheme=header_text, schemes=each(header_text, most=8), credentials=header_text
)
_WEBHOOK = Shape(
    "url", url=header_text, id=identifier, token=header_text, authentication=_AUTHENTICATION.read
)


class Official(Dialect):
    """Reads and writes the protocol's objects. A subclass adds its parts, names and wrappers."""

    webhook_id_field: str
    user_role: str
    agent_role: str
    states: Mapping[TaskState, str]
    _needs = quirks.NOTHING

    def __init__(self) -> None:
        self._message = Shape(
            "message_id",
            "role",
            "parts",
            message_id=identifier,
            role=one_of(_ROLES, f'"{self.user_role}" or "{self.agent_role}"'),
            parts=each(self.read_part, at_least_one=True, most=MAX_ITEMS),
            task_id=identifier,
            context_id=identifier,
            metadata=dict,
            extensions=strings,
            reference_task_ids=strings,
        )
        configuration = Shape(
            accepted_output_modes=strings,
            history_length=count,
            blocking=bool,
            return_immediately=bool,
            push_notification_config=self.read_webhook,
            task_push_notification_config=self.read_webhook,
        )
        self._send = Shape(
            "message",
            message=self.read_message,
            configuration=configuration.read,
            metadata=dict,
            skill=str,
        )

    # What differs between the versions

    @abstractmethod
    def read_part(self, value: Any, where: str) -> Part:
        """A part. Here and below, `where` is the value's path in the request, for errors."""

    @abstractmethod
    def write_part(self, part: Part) -> JSONObject:
        """A part, as JSON."""

    @abstractmethod
    def tagged(self, kind: str, body: JSONObject) -> JSONObject:
        """`body`, marked as a task, message, status-update or artifact-update."""

    @abstractmethod
    def read_set_webhook(self, params: Any) -> tuple[str, Webhook]:
        """A task's id, and the push config to give it."""

    @abstractmethod
    def read_webhook_query(self, params: Any) -> tuple[str, str | None]:
        """The ids of a task and of one of its push configs."""

    @abstractmethod
    def write_webhook(self, task_id: str, webhook: Webhook) -> JSONObject:
        """A push config, as JSON."""

    @abstractmethod
    def write_webhooks(self, task_id: str, webhooks: Sequence[Webhook]) -> Any:
        """The result of listing push configs."""

    # Reading

    def read_send(self, call: Call) -> Send:
        params: Any = call.params
        fields = self._send.read(params, "")
        turn = Turn((fields["message"],), None, fields.get("metadata"))
        if not _PROTOCOL_PARAMS.issuperset(params):
            turn.params = {name: params[name] for name in params if name not in _PROTOCOL_PARAMS}
        turn.lacks_configuration = "configuration" not in fields
        send = Send(turn, fields.get("skill") or None)
        if options := fields.get("configuration"):
            turn.output_modes = options.get("accepted_output_modes", ())
            send.wait = options.get("blocking", True) and not options.get("return_immediately")
            send.history_length = options.get("history_length")
            send.webhook = options.get("task_push_notification_config")
            send.webhook = send.webhook or options.get("push_notification_config")
        return send

    def read_task_query(self, params: Any) -> tuple[str, int | None]:
        fields = _TASK_QUERY.read(params, "")
        return fields["id"], fields.get("history_length")

    def read_webhook(self, value: Any, where: str) -> Webhook:
        """A push config. One without an id is given one."""
        fields = _WEBHOOK.read(value, where)
        secret = fields.pop("authentication", {})
        schemes = tuple(filter(None, secret.get("schemes") or [secret.get("scheme")]))
        if "credentials" in secret and not schemes:
            raise invalid(field_path(where, "authentication"), "has credentials but no scheme")
        if " " in fields["url"]:
            raise invalid(field_path(where, "url"), "cannot hold a space")
        # 0.3 callers read a config back without an id, or by this one.
        fields.setdefault("id", "default" if self.name == "0.3" else new_id())
        credentials = secret.get("credentials")
        return Webhook(schemes=schemes, credentials=credentials, dialect=self.name, **fields)

    def read_message(self, value: Any, where: str) -> Message:
        """A message."""
        return Message(**self._message.read(value, where))

    # Writing. A field that is empty is left out.

    def write_message(self, message: Message) -> JSONObject:
        """A message, as JSON."""
        body: JSONObject = {
            "messageId": message.message_id,
            "role": self.agent_role if message.role == "agent" else self.user_role,
            "parts": list(map(self.write_part, message.parts)),
        }
        if message.task_id:
            body["taskId"] = message.task_id
        if message.context_id:
            body["contextId"] = message.context_id
        if message.metadata:
            body["metadata"] = message.metadata
        if message.extensions:
            body["extensions"] = list(message.extensions)
        if message.reference_task_ids:
            body["referenceTaskIds"] = list(message.reference_task_ids)
        return body

    def write_artifact(self, artifact: Artifact) -> JSONObject:
        """An artifact, as JSON."""
        body: JSONObject = {
            "artifactId": artifact.artifact_id,
            "parts": list(map(self.write_part, artifact.parts)),
        }
        if artifact.name:
            body["name"] = artifact.name
        if artifact.description:
            body["description"] = artifact.description
        if artifact.metadata:
            body["metadata"] = artifact.metadata
        if artifact.extensions:
            body["extensions"] = list(artifact.extensions)
        return body

    def write_status(self, status: Status) -> JSONObject:
        """A task's status, as JSON."""
        body: JSONObject = {"state": self.states[status.state]}
        if status.message:
            body["message"] = self.write_message(status.message)
        if status.timestamp is not None:
            body["timestamp"] = write_time(status.timestamp)
        return body

    def write_task(self, task: Task) -> JSONObject:
        """A task, as JSON."""
        body: JSONObject = {
            "id": task.id,
            "contextId": task.context_id,
            "status": self.write_status(task.status),
        }
        if task.artifacts:
            body["artifacts"] = list(map(self.write_artifact, task.artifacts))
        if task.history:
            body["history"] = list(map(self.write_message, task.history))
        if task.metadata:
            body["metadata"] = task.metadata
        return body

    def write_update(self, head: Head | Task, event: Event, last: bool) -> JSONObject | None:
        """An event as an update, or None if callers don't see it. `last` means it ends a stream."""
        if type(event) is Chunk:
            event = event.as_artifact()
        if type(event) is Status:
            return self.tagged("status-update", self._status_update(head, event, last))
        if type(event) is not Artifact:
            return None
        body = {
            "taskId": head.id,
            "contextId": head.context_id,
            "artifact": self.write_artifact(event),
            "append": event.append,
            "lastChunk": event.last_chunk,
        }
        return self.tagged("artifact-update", body)

    def _status_update(self, head: Head | Task, status: Status, last: bool) -> JSONObject:
        return {
            "taskId": head.id,
            "contextId": head.context_id,
            "status": self.write_status(status),
            **present(metadata=status.metadata),
        }

    # Results and streams

    def for_caller(self, user_agent: str, turns: Iterable[Turn]) -> Dialect:
        needs = quirks.identify(user_agent, turns, self.name)
        if needs is self._needs:
            return self
        adapted = copy(self)
        adapted._needs = needs
        return adapted

    def send_result(self, record: Record, send: Send) -> JSONObject:
        if record.taskless:
            return self._taskless_message(record)
        task = quirks.adapt_task(self._needs, record.view(send.history_length))
        return self.tagged("task", self.write_task(task))

    def get_result(self, record: Record, history_length: int | None) -> JSONObject:
        return self.write_task(record.view(history_length))

    def opening_frame(self, call: Call, record: Record, history_length: int | None) -> Frame | None:
        if record.taskless:
            return None
        task = self.write_task(record.view(history_length))
        return self._frame(call, self.tagged("task", task))

    def event_frames(
        self, call: Call, feed: Feed, event: Event, seq: int, last: bool
    ) -> list[Frame]:
        if feed.taskless:
            return [self._taskless_frame(call, feed)] if last else []
        if last and type(event) is Status:
            events = quirks.adapt_ending(self._needs, feed.record(seq), event)
        else:
            events = [quirks.adapt_event(self._needs, event)]
        updates = [self.write_update(feed.head, shown, last) for shown in events]
        return [self._frame(call, update) for update in updates if update]

    def _frame(self, call: Call, result: JSONObject) -> Frame:
        return Frame(self.success(call, result))

    def _taskless_frame(self, call: Call, feed: Feed) -> Frame:
        try:
            return self._frame(call, self._taskless_message(feed.record()))
        except A2AError as error:
            return self.error_frame(call, error)

    def _taskless_message(self, record: Record) -> JSONObject:
        message = quirks.adapt_message(self._needs, as_message(record.view()))
        return self.tagged("message", self.write_message(message))
