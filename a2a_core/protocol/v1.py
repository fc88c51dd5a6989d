"""The official A2A 1.0: protobuf's JSON."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..errors import A2AError, invalid
from ..jsonrpc import Call, details
from ..model import JSONObject, Part, TaskState, Webhook
from ..model.events import Head
from ..model.requests import Page
from ..stores.base import Query
from ..support.jsontext import dumps
from .dialect import Frame, Operation
from .fields import (
    Shape,
    anything,
    count,
    identifier,
    one_of,
    present,
    read_bytes,
    read_time,
    write_bytes,
)
from .official import Official

_PART = Shape(
    text=str, raw=read_bytes, url=str, data=anything, filename=str, media_type=str, metadata=dict
)
_CONTENTS = frozenset({"text", "raw", "url", "data"})
_WRAPPERS = {
    "task": "task",
    "message": "message",
    "status-update": "statusUpdate",
    "artifact-update": "artifactUpdate",
}
_STATES = {state: f"TASK_STATE_{state.name}" for state in TaskState}
STATE_NUMBERS = {
    1: TaskState.SUBMITTED,
    2: TaskState.WORKING,
    3: TaskState.COMPLETED,
    4: TaskState.FAILED,
    5: TaskState.CANCELED,
    6: TaskState.INPUT_REQUIRED,
    7: TaskState.REJECTED,
    8: TaskState.AUTH_REQUIRED,
}
_STATE_FILTERS: dict[Any, list[TaskState] | None] = {
    # In a query, a number is text.
    **{
        spelling: [state]
        for number, state in STATE_NUMBERS.items()
        for spelling in (_STATES[state], number, str(number))
    },
    # For no filter, the JavaScript SDK sends UNRECOGNIZED.
    **dict.fromkeys(["TASK_STATE_UNSPECIFIED", "UNRECOGNIZED", "", 0, "0"]),
}
_LIST = Shape(
    context_id=identifier,
    status=one_of(_STATE_FILTERS, "a state such as TASK_STATE_WORKING"),
    page_size=count,
    page_token=str,
    history_length=count,
    status_timestamp_after=read_time,
    include_artifacts=bool,
)
_WEBHOOK_QUERY = Shape("task_id", task_id=identifier, id=identifier)
_WEBHOOKS = "/tasks/{taskId}/pushNotificationConfigs"
# The specification's text subscribes with POST, and its proto file with GET.
# A client uses the later entry.
PATHS: dict[str, dict[str, Operation]] = {
    "/message:send": {"POST": "send"},
    "/message:stream": {"POST": "stream"},
    "/tasks": {"GET": "list"},
    "/tasks/{id}:cancel": {"POST": "cancel"},
    "/tasks/{id}:subscribe": {"GET": "subscribe", "POST": "subscribe"},
    "/tasks/{id}": {"GET": "get"},
    _WEBHOOKS: {"GET": "list_webhooks", "POST": "set_webhook"},
    _WEBHOOKS + "/{id}": {"GET": "get_webhook", "DELETE": "delete_webhook"},
    "/extendedAgentCard": {"GET": "extended_card"},
}
_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
_PRECONDITIONS = frozenset({-32002, -32003, -32004, -32007, -32008, -32009})


class V1(Official):
    """Version 1.0 over JSON-RPC."""

    name = "1.0"
    methods = {
        "SendMessage": "send",
        "SendStreamingMessage": "stream",
        "GetTask": "get",
        "CancelTask": "cancel",
        "SubscribeToTask": "subscribe",
        "ListTasks": "list",
        "CreateTaskPushNotificationConfig": "set_webhook",
        "GetTaskPushNotificationConfig": "get_webhook",
        "ListTaskPushNotificationConfigs": "list_webhooks",
        "DeleteTaskPushNotificationConfig": "delete_webhook",
        "GetExtendedAgentCard": "extended_card",
    }
    follows_across_turns = True
    webhook_id_field = "id"
    user_role = "ROLE_USER"
    agent_role = "ROLE_AGENT"
    states = _STATES

    def read_part(self, value: Any, where: str) -> Part:
        fields = _PART.read(value, where)
        contents = len(_CONTENTS.intersection(fields))
        is_null_data = contents == 0 and "data" in value  # null is a JSON value like any other
        if contents != 1 and not is_null_data:
            raise invalid(where, "must have exactly one of text, raw, url and data")
        return Part(**fields)

    def write_part(self, part: Part) -> JSONObject:
        body: JSONObject
        if part.text is not None:
            body = {"text": part.text}
        elif part.raw is not None:
            body = {"raw": write_bytes(part.raw)}
        elif part.url is not None:
            body = {"url": part.url}
        else:
            body = {"data": part.data}
        if part.filename:
            body["filename"] = part.filename
        if part.media_type:
            body["mediaType"] = part.media_type
        if part.metadata:
            body["metadata"] = part.metadata
        return body

    def tagged(self, kind: str, body: JSONObject) -> JSONObject:
        return {_WRAPPERS[kind]: body}

    def tenant(self, params: Any) -> str | None:
        if type(params) is not dict or params.get("tenant") is None:
            return None
        return identifier(params["tenant"], "tenant")

    def read_list(self, params: Any, owner: str | None) -> tuple[Query, int | None, bool]:
        """The query, the length of history, and whether to include artifacts."""
        fields = _LIST.read({} if params is None else params, "")
        size = fields.get("page_size", 50)
        if not 1 <= size <= 100:
            raise invalid("pageSize", "must be from 1 to 100")
        query = Query(
            owner,
            context_id=fields.get("context_id"),
            states=fields.get("status"),
            updated_since=fields.get("status_timestamp_after"),
            before=_read_page_token(fields.get("page_token")),
            limit=size,
        )
        return query, fields.get("history_length"), fields.get("include_artifacts", False)

    def list_result(
        self, page: Page, query: Query, history_length: int | None, artifacts: bool
    ) -> JSONObject:
        """The result of a list. With `artifacts`, each task has that field, even if it is empty."""
        tasks = []
        for record in page.records:
            task = record.view(history_length)
            if not artifacts:
                task.artifacts = []
            body = self.write_task(task)
            if artifacts:
                body.setdefault("artifacts", [])
            tasks.append(body)
        token = ""
        if page.more and page.records:
            token = _write_page_token(page.records[-1].head)
        return {
            "tasks": tasks,
            "nextPageToken": token,
            "pageSize": query.limit,
            "totalSize": page.total,
        }

    def read_set_webhook(self, params: Any) -> tuple[str, Webhook]:
        task_id, _ = self.read_webhook_query(params)
        return task_id, self.read_webhook(params, "")

    def read_webhook_query(self, params: Any) -> tuple[str, str | None]:
        fields = _WEBHOOK_QUERY.read(params, "")
        return fields["task_id"], fields.get("id")

    def write_webhook(self, task_id: str, webhook: Webhook) -> JSONObject:
        secret = present(scheme=next(iter(webhook.schemes), None), credentials=webhook.credentials)
        return present(
            taskId=task_id,
            id=webhook.id,
            url=webhook.url,
            token=webhook.token,
            authentication=secret,
        )

    def write_webhooks(self, task_id: str, webhooks: Sequence[Webhook]) -> Any:
        configs = [self.write_webhook(task_id, webhook) for webhook in webhooks]
        return {"configs": configs, "nextPageToken": ""}


def _write_page_token(last: Head) -> str:
    return base64.urlsafe_b64encode(f"{last.updated!r} {last.id}".encode()).decode()


def _read_page_token(token: str | None) -> tuple[float, str] | None:
    if not token:
        return None
    with suppress(ValueError):
        updated, task_id = base64.urlsafe_b64decode(token).decode().split(" ")
        if math.isfinite(float(updated)):
            return float(updated), task_id
    raise invalid("pageToken", "is not a token that this agent gave out")


METHOD_NAMES = {operation: method for method, operation in V1.methods.items()}


class Rest(V1):
    """Version 1.0 without the JSON-RPC envelope."""

    def success(self, call: Call, result: Any) -> str:
        return dumps({} if result is None else result)

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        by_code = "FAILED_PRECONDITION" if error.code in _PRECONDITIONS else "INVALID_ARGUMENT"
        body = {
            "code": error.status,
            "status": _STATUS_NAMES.get(error.status, by_code),
            "message": error.message,
            "details": details(error),
        }
        return error.status, dumps({"error": body})

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        _, body = self.refusal(call, error)
        return Frame(body, "error")
