"""Calling in the official versions."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

from ...events import Event
from ...model import JSONObject, Task, Webhook
from ...service import Send
from ...stores.base import Query
from ..base import Operation
from ..fields import present, write_time
from ..official import Official
from ..rest import PATHS
from ..v03 import V03
from ..v1 import V1
from .wire import Item, TaskPage, Wire, mention

_REST = {operation: (verb, path) for path, verbs in PATHS.items() for verb, operation in verbs.items()}


class OfficialWire(Wire):
    dialect: Official

    def __init__(self, url: str, dialect: Official) -> None:
        super().__init__(url)
        self.dialect = dialect
        self.methods = {operation: method for method, operation in dialect.methods.items()}

    def read_task(self, result: Any) -> Task:
        return self.dialect.read_task(result, "task")

    def _send_params(self, send: Send, configuration: JSONObject) -> JSONObject:
        turn = send.turn
        metadata = {**(turn.metadata or {}), **present(skill=send.skill)}
        configuration |= present(acceptedOutputModes=turn.output_modes)
        message = json.loads(self.dialect.write_message(turn.messages[-1]))
        return {**(turn.params or {}), "message": message, "configuration": configuration, **present(metadata=metadata)}

    def _read_item(self, kind: str, body: JSONObject) -> list[Item]:
        if kind == "task":
            return [self.read_task(body)]
        if kind == "message":
            return [self.dialect.read_message(body, kind)]
        event: Event
        if kind in ("status-update", "statusUpdate"):
            event = replace(
                self.dialect.read_status(body["status"], "status"), metadata=dict(body.get("metadata") or {})
            )
        else:
            event = self.dialect.read_artifact(body["artifact"], "artifact")
            event.append, event.last_chunk = bool(body.get("append")), bool(body.get("lastChunk"))
        return [mention(body["taskId"], body.get("contextId")), event]

    @abstractmethod
    def webhook_params(self, task_id: str, webhook_id: str | None) -> JSONObject: ...

    @abstractmethod
    def read_webhook(self, result: Any) -> Webhook: ...

    @abstractmethod
    def read_webhooks(self, result: Any) -> list[Webhook]: ...


class Wire03(OfficialWire):
    name = "0.3"

    def __init__(self, url: str) -> None:
        super().__init__(url, V03(strict=False))

    def send_params(self, send: Send) -> JSONObject:
        config = send.webhook and self.dialect.write_webhook("", send.webhook)["pushNotificationConfig"]
        return self._send_params(send, {"blocking": send.wait, **present(pushNotificationConfig=config)})

    def read_items(self, result: Any) -> list[Item]:
        return self._read_item(result.get("kind") or ("task" if "status" in result else "message"), result)

    def webhook_params(self, task_id: str, webhook_id: str | None) -> JSONObject:
        return present(id=task_id, pushNotificationConfigId=webhook_id)

    def read_webhook(self, result: Any) -> Webhook:
        return self.dialect.read_set_webhook(result)[1]

    def read_webhooks(self, result: Any) -> list[Webhook]:
        return [self.read_webhook(entry) for entry in result]


class Wire1(OfficialWire):
    name = "1.0"
    headers = {"A2A-Version": "1.0"}

    def __init__(self, url: str, tenant: str | None) -> None:
        super().__init__(url, V1(strict=False))
        self._tenant = tenant

    def request(self, operation: Operation, params: JSONObject) -> tuple[str, str, JSONObject | None]:
        return super().request(operation, params | present(tenant=self._tenant))

    def send_params(self, send: Send) -> JSONObject:
        config = send.webhook and self.dialect.write_webhook("", send.webhook)
        return self._send_params(send, present(returnImmediately=not send.wait, taskPushNotificationConfig=config))

    def read_items(self, result: Any) -> list[Item]:
        kinds = [kind for kind in ("task", "message", "statusUpdate", "artifactUpdate") if result.get(kind)]
        return self._read_item(kinds[0], result[kinds[0]]) if kinds else []

    def list_params(self, query: Query, token: str | None, history_length: int | None, artifacts: bool) -> JSONObject:
        state = query.states and self.dialect.states[next(iter(query.states))]
        since = query.updated_since and write_time(query.updated_since)
        params = present(contextId=query.context_id, status=state, statusTimestampAfter=since, pageToken=token)
        params |= {"pageSize": query.limit, "includeArtifacts": artifacts}
        return params | ({} if history_length is None else {"historyLength": history_length})

    def read_page(self, result: Any) -> TaskPage:
        tasks = [self.read_task(task) for task in result.get("tasks") or ()]
        return TaskPage(tasks, int(result.get("totalSize") or 0), result.get("nextPageToken") or None)

    def webhook_params(self, task_id: str, webhook_id: str | None) -> JSONObject:
        return present(taskId=task_id, id=webhook_id)

    def read_webhook(self, result: Any) -> Webhook:
        return self.dialect.read_webhook(result, "config")

    def read_webhooks(self, result: Any) -> list[Webhook]:
        return [self.read_webhook(entry) for entry in result.get("configs") or ()]


class RestWire(Wire1):
    name = "1.0-rest"

    def request(self, operation: Operation, params: JSONObject) -> tuple[str, str, JSONObject | None]:
        verb, path = _REST[operation]
        rest = dict(params)
        path = re.sub(r"\{(\w+)\}", lambda name: quote(rest.pop(name[1], ""), ""), path)
        url = self.url.rstrip("/") + (f"/{quote(self._tenant, '')}" if self._tenant else "") + path
        if verb == "POST":
            return verb, url, rest
        query = urlencode(
            {name: value if isinstance(value, str) else json.dumps(value) for name, value in rest.items()}
        )
        return verb, f"{url}?{query}" if query else url, None

    def result(self, reply: JSONObject) -> Any:
        return reply
