"""The official A2A 0.3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import invalid
from ..model import JSONObject, Message, Part, Status, Task, TaskState, Webhook
from ..model.events import Head
from .fields import Shape, anything, identifier, one_of, present, read_bytes, write_bytes
from .official import Official

_FILE = Shape(bytes=read_bytes, uri=str, name=str, mime_type=str)
_KINDS = ("text", "file", "data")
_KIND = one_of({kind: kind for kind in _KINDS}, '"text", "file" or "data"')
_PART = Shape(kind=_KIND, text=str, file=_FILE.read, data=anything, metadata=dict)
_SET_WEBHOOK = Shape(
    "task_id", "push_notification_config", task_id=identifier, push_notification_config=dict
)
_WEBHOOK_QUERY = Shape("id", id=identifier, push_notification_config_id=identifier)
# 0.3 data must be an object. Other values travel as {"value": ...} with this mark in the part's
# metadata, as in the official SDK.
_WRAPPED = "data_part_compat"


class V03(Official):
    """Version 0.3 over JSON-RPC."""

    name = "0.3"
    methods = {
        "message/send": "send",
        "message/stream": "stream",
        "tasks/get": "get",
        "tasks/cancel": "cancel",
        "tasks/resubscribe": "subscribe",
        "tasks/pushNotificationConfig/set": "set_webhook",
        "tasks/pushNotificationConfig/get": "get_webhook",
        "tasks/pushNotificationConfig/list": "list_webhooks",
        "tasks/pushNotificationConfig/delete": "delete_webhook",
        "agent/getAuthenticatedExtendedCard": "extended_card",
    }
    streams_errors = True
    flat_errors = True
    webhook_id_field = "pushNotificationConfigId"
    user_role = "user"
    agent_role = "agent"
    states = {state: state.value for state in TaskState}

    def read_part(self, value: Any, where: str) -> Part:
        fields = _PART.read(value, where)
        metadata = fields.pop("metadata", None)
        # The content shows the kind. Some callers leave it out, and older ones call it `type`.
        declared = fields.pop("kind", None)
        if declared is None and value.get("type") is not None:
            declared = _KIND(value["type"], f"{where}.type")
        if declared and declared not in fields:
            raise invalid(f"{where}.{declared}", "is required")
        if len(fields) != 1:
            raise invalid(where, "must have exactly one of text, file and data")
        if "text" in fields:
            return Part(fields["text"], metadata=metadata)
        if "file" in fields:
            return _file_part(fields["file"], metadata, f"{where}.file")
        return _data_part(fields["data"], metadata, f"{where}.data")

    def write_part(self, part: Part) -> JSONObject:
        body: JSONObject = {"kind": part.kind}
        metadata = part.metadata
        if part.kind == "text":
            body["text"] = part.text
        elif part.kind == "file":
            body["file"] = write_file(part)
        elif isinstance(part.data, dict):
            body["data"] = part.data
        else:
            body["data"] = {"value": part.data}
            metadata = {**(metadata or {}), _WRAPPED: True}
        if metadata:
            body["metadata"] = metadata
        return body

    def write_message(self, message: Message) -> JSONObject:
        return super().write_message(message) | {"kind": "message"}

    def write_task(self, task: Task) -> JSONObject:
        return super().write_task(task) | {"kind": "task"}

    def _status_update(self, head: Head | Task, status: Status, last: bool) -> JSONObject:
        return super()._status_update(head, status, last) | {"final": last}

    def tagged(self, kind: str, body: JSONObject) -> JSONObject:
        return body | {"kind": kind}

    def read_set_webhook(self, params: Any) -> tuple[str, Webhook]:
        fields = _SET_WEBHOOK.read(params, "")
        webhook = self.read_webhook(fields["push_notification_config"], "pushNotificationConfig")
        return fields["task_id"], webhook

    def read_webhook_query(self, params: Any) -> tuple[str, str | None]:
        fields = _WEBHOOK_QUERY.read(params, "")
        return fields["id"], fields.get("push_notification_config_id")

    def write_webhook(self, task_id: str, webhook: Webhook) -> JSONObject:
        secret = present(schemes=webhook.schemes, credentials=webhook.credentials)
        config = present(id=webhook.id, url=webhook.url, token=webhook.token, authentication=secret)
        return {"taskId": task_id, "pushNotificationConfig": config}

    def write_webhooks(self, task_id: str, webhooks: Sequence[Webhook]) -> Any:
        return [self.write_webhook(task_id, webhook) for webhook in webhooks]


def write_file(part: Part) -> JSONObject:
    """The `file` object of a file part."""
    content = {"uri": part.url} if part.raw is None else {"bytes": write_bytes(part.raw)}
    return content | present(name=part.filename, mimeType=part.media_type)


def _file_part(file: JSONObject, metadata: JSONObject | None, where: str) -> Part:
    if ("bytes" in file) == ("uri" in file):
        raise invalid(where, "must have exactly one of bytes and uri")
    return Part(
        raw=file.get("bytes"),
        url=file.get("uri"),
        filename=file.get("name"),
        media_type=file.get("mime_type"),
        metadata=metadata,
    )


def _data_part(data: Any, metadata: JSONObject | None, where: str) -> Part:
    if type(data) is not dict:
        raise invalid(where, "must be an object")
    if metadata and metadata.get(_WRAPPED) is True and data.keys() == {"value"}:
        unmarked = {name: value for name, value in metadata.items() if name != _WRAPPED}
        return Part(data=data["value"], metadata=unmarked or None)
    return Part(data=data, metadata=metadata)
