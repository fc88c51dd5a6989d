"""Calling in the official versions."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from ...model import JSONObject, Task, Webhook
from ...model.requests import Send
from ...protocol.dialect import Operation
from ...protocol.fields import present
from ...protocol.official import Official
from ...protocol.v03 import V03
from ...protocol.v1 import PATHS, V1
from ...stores.base import Query
from ...support.clocks import write_time
from . import reading
from .calls import Item, TaskPage, Wire, WireRequest

_ROUTES = {
    operation: (verb, path) for path, verbs in PATHS.items() for verb, operation in verbs.items()
}


class OfficialWire(Wire):
    """What 0.3 and 1.0 have in common."""

    dialect: Official

    def __init__(self, url: str, tenant: str | None) -> None:
        super().__init__(url, tenant)
        self.methods = {operation: method for method, operation in self.dialect.methods.items()}

    def read_items(self, result: Any) -> list[Item]:
        return reading.read_items(result)

    def read_task(self, result: Any) -> Task:
        return reading.read_task(result)

    def _send_params(self, send: Send, configuration: JSONObject) -> JSONObject:
        turn = send.turn
        metadata = (turn.metadata or {}) | present(skill=send.skill)
        return {
            **(turn.params or {}),
            "message": self.dialect.write_message(turn.messages[-1]),
            "configuration": configuration | present(acceptedOutputModes=turn.output_modes),
            **present(metadata=metadata),
        }

    @abstractmethod
    def webhook_params(self, task_id: str, webhook_id: str | None) -> JSONObject:
        """The params that name one push config, or all of a task's."""

    @abstractmethod
    def read_webhook(self, result: Any) -> Webhook:
        """One push config."""

    def read_webhooks(self, result: Any) -> tuple[list[Webhook], str | None]:
        """A page of a task's push configs, and the token for the next if there is one."""
        page = result if isinstance(result, dict) else {"configs": result}  # a bare array, or null
        configs = [self.read_webhook(entry) for entry in page.get("configs") or ()]
        return configs, page.get("nextPageToken")


class Wire03(OfficialWire):
    """0.3 over JSON-RPC."""

    name = "0.3"
    dialect = V03()

    def send_params(self, send: Send) -> JSONObject:
        configuration: JSONObject = {"blocking": send.wait}
        if send.webhook:
            written = self.dialect.write_webhook("", send.webhook)
            configuration["pushNotificationConfig"] = written["pushNotificationConfig"]
        return self._send_params(send, configuration)

    def webhook_params(self, task_id: str, webhook_id: str | None) -> JSONObject:
        return present(id=task_id, pushNotificationConfigId=webhook_id)

    def read_webhook(self, result: Any) -> Webhook:
        return self.dialect.read_set_webhook(result)[1]


class Wire1(OfficialWire):
    """1.0 over JSON-RPC."""

    name = "1.0"
    dialect = V1()
    headers = {"A2A-Version": "1.0"}
    subscribes_with_snapshot = True

    def request(self, operation: Operation, params: JSONObject) -> WireRequest:
        return super().request(operation, params | present(tenant=self.tenant))

    def send_params(self, send: Send) -> JSONObject:
        configuration = present(returnImmediately=not send.wait)
        if send.webhook:
            written = self.dialect.write_webhook("", send.webhook)
            configuration["taskPushNotificationConfig"] = written
        return self._send_params(send, configuration)

    def list_params(
        self, query: Query, token: str | None, history_length: int | None, artifacts: bool
    ) -> JSONObject:
        params = present(contextId=query.context_id, pageToken=token)
        params |= {"pageSize": query.limit, "includeArtifacts": artifacts}
        if query.states:
            params["status"] = self.dialect.states[next(iter(query.states))]
        if query.updated_since:
            params["statusTimestampAfter"] = write_time(query.updated_since)
        if history_length is not None:
            params["historyLength"] = history_length
        return params

    def read_page(self, result: Any) -> TaskPage:
        tasks = [self.read_task(task) for task in result.get("tasks") or ()]
        total = int(result.get("totalSize") or 0)
        return TaskPage(tasks, total, result.get("nextPageToken") or None)

    def webhook_params(self, task_id: str, webhook_id: str | None) -> JSONObject:
        return present(taskId=task_id, id=webhook_id)

    def read_webhook(self, result: Any) -> Webhook:
        return self.dialect.read_webhook(result, "config")


class RestWire(Wire1):
    """1.0 over HTTP+JSON."""

    name = "1.0-rest"

    def request(self, operation: Operation, params: JSONObject) -> WireRequest:
        verb, route = _ROUTES[operation]
        others = dict(params)
        route = re.sub(r"\{(\w+)\}", lambda name: quote(others.pop(name[1], ""), ""), route)
        if self.tenant:
            route = f"/{quote(self.tenant, '')}{route}"
        url = urlsplit(self.url)
        url = url._replace(path=url.path.rstrip("/") + route)
        if verb == "POST":
            return WireRequest(verb, url.geturl(), others)
        query = urlencode({name: _query_text(value) for name, value in others.items()})
        url = url._replace(query="&".join(filter(None, (url.query, query))))
        return WireRequest(verb, url.geturl())

    def result(self, reply: JSONObject) -> Any:
        return reply


def _query_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
