"""The official A2A 0.3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import invalid
from ..model import JSONObject, Message, Part, Task, TaskState, Webhook
from ..support.jsontext import JSONText, dumps, extended
from .fields import Shape, anything, identifier, one_of, present, read_bytes, write_bytes
from .official import Official

_FILE = Shape(bytes=read_bytes, uri=str, name=str, mime_type=str)
_KINDS = ("text", "file", "data")
_KIND = one_of({kind: kind for kind in _KINDS}, '"text", "file" or "data"')
_PART = Shape(kind=_KIND, text=str, file=_FILE.read, data=anything, metadata=dict)
_SET_WEBHOOK = Shape("task_id", "push_notification_config", task_id=identifier, push_notification_config=dict)
_WEBHOOK_QUERY = Shape("id", id=identifier, push_notification_config_id=identifier)
# 0.3 data must be an object. Other values travel as {"value": ...} with this mark, which the official SDK also uses.
_WRAPPED = "data_part_compat"


class V03(Official):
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
    user_role, agent_role = "user", "agent"
    states = {state: state.value for state in TaskState}

    def read_part(self, value: Any, where: str) -> Part:
        fields = _PART.read(value, where)
        metadata = fields.pop("metadata", None)
        # The content shows the kind. Some callers leave it out, and older ones call it `type`.
        declared = fields.pop("kind", value.get("type"))
        if declared in _KINDS and declared not in fields:
            raise invalid(f"{where}.{declared}", "is required")
        if len(fields) != 1:
            raise invalid(where, "must have exactly one of text, file and data")
        kind, content = fields.popitem()
        if kind == "text":
            return Part(content, metadata=metadata)
        if kind == "file":
            if ("bytes" in content) == ("uri" in content):
                raise invalid(f"{where}.file", "must have exactly one of bytes and uri")
            raw, url, name, media_type = map(content.get, ("bytes", "uri", "name", "mime_type"))
            return Part(raw=raw, url=url, filename=name, media_type=media_type, metadata=metadata)
        if type(content) is not dict:
            raise invalid(f"{where}.data", "must be an object")
        if metadata and metadata.get(_WRAPPED) is True and content.keys() == {"value"}:
            content, metadata = content["value"], {k: v for k, v in metadata.items() if k != _WRAPPED} or None
        return Part(data=content, metadata=metadata)

    def write_part(self, part: Part) -> JSONText:
        kind, metadata = part.kind, part.metadata
        content: Any = part.text
        if kind == "file":
            content = write_file(part)
        elif kind == "data":
            content = part.data
            if not isinstance(content, dict):
                content, metadata = {"value": content}, {**(metadata or {}), _WRAPPED: True}
        return dumps({"kind": kind, kind: content, **present(metadata=metadata)})

    def write_message(self, message: Message) -> JSONText:
        return extended(super().write_message(message), "kind", "message")

    def write_task(self, task: Task) -> JSONText:
        return extended(super().write_task(task), "kind", "task")

    def status_update(self, body: JSONText, last: bool) -> JSONText:
        return extended(body, "final", last)

    def tagged(self, kind: str, body: JSONText) -> JSONText:
        # These two carry their kind wherever they stand.
        return body if kind in ("task", "message") else extended(body, "kind", kind)

    def read_set_webhook(self, params: Any) -> tuple[str, Webhook]:
        fields = _SET_WEBHOOK.read(params, "")
        return fields["task_id"], self.read_webhook(fields["push_notification_config"], "pushNotificationConfig")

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
    content = {"uri": part.url} if part.raw is None else {"bytes": write_bytes(part.raw)}
    return content | present(name=part.filename, mimeType=part.media_type)
